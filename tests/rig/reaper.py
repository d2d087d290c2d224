"""Cleans up after a run however it ends, SIGKILL included.

This file also runs as a small process of its own. It reads from a pipe which children are running, and the pipe closes
when the run dies. It then kills those children and removes the run's scratch directories.
"""

import atexit
import contextlib
import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path


def watch(pid: int) -> None:
    _tell("watch", pid)


def forget(pid: int) -> None:
    """Call once a child has been waited for, because its pid may then go to a stranger."""
    _tell("forget", pid)


def scratch_directory(*, in_memory: bool = False) -> Path:
    """A new directory that lasts no longer than the run."""
    parent = "/dev/shm" if in_memory and os.access("/dev/shm", os.W_OK) else None
    directory = tempfile.mkdtemp(prefix="moorage-rig-", dir=parent)
    _tell("remove", directory)
    return Path(directory)


def _tell(verb: str, subject: int | str) -> None:
    _reaper().stdin.write(json.dumps([verb, subject]).encode() + b"\n")


@functools.cache
def _reaper() -> subprocess.Popen:
    # In a process group of its own, so that Ctrl-C does not end it along with the run.
    reaper = subprocess.Popen([sys.executable, "-I", __file__], stdin=subprocess.PIPE, bufsize=0, process_group=0)
    atexit.register(reaper.communicate)
    return reaper


def _reap() -> None:
    pids, directories = set(), set()
    actions = {"watch": pids.add, "forget": pids.discard, "remove": directories.add}
    for line in sys.stdin:
        verb, subject = json.loads(line)
        actions[verb](subject)
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    for directory in directories:
        shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    _reap()
