"""A child process with its log in a file, and the means to wait for it."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

from tests.rig import reaper

T = TypeVar("T")

_ports_given: set[int] = set()


def free_port() -> int:
    """A port on 127.0.0.1 that is free now and that this run has not been given before."""
    while True:
        # Below the ephemeral range, so no outgoing connection takes it while its server is down.
        # SystemRandom, because concurrent runs may seed the shared generator alike.
        port = random.SystemRandom().randrange(12_000, 30_000)
        if port not in _ports_given:
            with socket.socket() as probe, contextlib.suppress(OSError):
                probe.bind(("127.0.0.1", port))
                _ports_given.add(port)
                return port


def wait_for(
    condition: Callable[[], T | None], timeout: float = 30, what: str = "the condition", pause: float = 0.05
) -> T:
    """Poll until the condition returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout
    while True:
        began = time.monotonic()
        if value := condition():
            return value
        if (now := time.monotonic()) > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        # A costly look, such as a list of every pod, would otherwise take the CPU from what it waits for.
        time.sleep(max(pause, min(4 * (now - began), 1.5)))


class ProcessError(RuntimeError):
    """A program failed. The message ends with its own output."""


class Process:
    """One program, which can be started again after it ends. `with` starts and stops it.

    `ready` is text that the program logs once it is ready, or a condition to poll. `env` adds to this process's
    environment. The log goes to `log_dir`, or else to a directory that is removed when the run ends.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        *,
        ready: str | Callable[[], object] | None = None,
        timeout: float = 90,
        env: Mapping[str, str] | None = None,
        log_dir: Path | None = None,
    ) -> None:
        self.name = name
        self.command = command
        self.log_path = (log_dir or reaper.scratch_directory()) / f"{name}.log"
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        self.log_path.write_text("")
        self._ready = ready
        self._timeout = timeout
        self._env = env or {}
        self._child: subprocess.Popen | None = None

    def __enter__(self) -> Self:
        return self if self.alive else self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def returncode(self) -> int | None:
        """The exit status, or None while the program runs and before it first starts."""
        if self._child is None:
            return None
        if self._child.returncode is None and self._child.poll() is not None:
            reaper.forget(self.pid)
        return self._child.returncode

    @property
    def alive(self) -> bool:
        return self._child is not None and self.returncode is None

    @property
    def log(self) -> str:
        """Standard output and error so far, over every start."""
        return self.log_path.read_text(errors="replace")

    def start(self) -> Self:
        """Start the program and return once it is ready."""
        if self.alive:
            raise ProcessError(f"{self.name} is already running")
        earlier = len(self.log)
        with self.log_path.open("ab") as log:
            self._child = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env={**os.environ, **self._env}
            )
        reaper.watch(self.pid)
        try:
            if isinstance(self._ready, str):
                self.wait_until(lambda: self._ready in self.log[earlier:], self._timeout)
            elif self._ready:
                self.wait_until(self._ready, self._timeout)
        except BaseException:
            self.kill()
            raise
        return self

    def wait_until(self, condition: Callable[[], T | None], timeout: float = 30, what: str = "it to be ready") -> T:
        """Like `wait_for`, but gives up as soon as the program exits, and raises with the log's tail."""

        def check() -> T | None:
            # Read before the condition, which the program may meet just as it exits.
            status = self.returncode
            value = condition()
            if not value and status is not None:
                raise self._error(f"exited with status {status} while waiting for {what}")
            return value

        try:
            return wait_for(check, timeout, what)
        except TimeoutError as error:
            raise self._error(str(error)) from None

    def wait(self, timeout: float = 30) -> int:
        """Wait for the program to exit, and return its status."""
        self.wait_until(lambda: not self.alive, timeout, "it to exit")
        return self.returncode

    def send_signal(self, number: int) -> None:
        if self.alive:
            os.kill(self.pid, number)

    def stop(self, timeout: float = 10) -> None:
        """SIGTERM, then SIGKILL if the program outlasts the timeout."""
        stop_all([self], timeout)

    def kill(self) -> None:
        """SIGKILL. Returns once the program is gone."""
        if self.alive:
            self.send_signal(signal.SIGKILL)
            self.wait()

    def _error(self, problem: str) -> ProcessError:
        tail = "\n".join(line[:500] for line in self.log.splitlines()[-40:])
        return ProcessError(f"{self.name}: {problem}. The end of {self.log_path}:\n{tail}")


def stop_all(processes: Sequence[Process], timeout: float = 10) -> None:
    """SIGTERM to all at once, then SIGKILL to those that outlast the timeout."""
    for process in processes:
        process.send_signal(signal.SIGTERM)
        # A paused program acts on SIGTERM only once it runs again.
        process.send_signal(signal.SIGCONT)
    with contextlib.suppress(TimeoutError):
        wait_for(lambda: not any(process.alive for process in processes), timeout)
    for process in processes:
        process.kill()


def run(command: Sequence[str | Path], *, input: str | None = None, env: Mapping[str, str] | None = None) -> str:
    """Run a program to its end and return its standard output."""
    done = subprocess.run(command, input=input or "", capture_output=True, text=True, env={**os.environ, **(env or {})})
    if done.returncode:
        name = Path(command[0]).name
        raise ProcessError(f"{name} exited with status {done.returncode}:\n{done.stdout[-4000:]}{done.stderr[-4000:]}")
    return done.stdout
