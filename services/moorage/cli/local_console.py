"""Assembles `moorage console`, and runs it until a signal."""

import asyncio
import io
import secrets
import signal
import sys
import threading
import time
import webbrowser
from contextlib import redirect_stderr, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

import typer
import uvloop

from moorage.bus.kafka.history import find
from moorage.bus.port import UnreadableRecord
from moorage.cli.bus import kafka_cluster
from moorage.cli.snapshot import settings_for, take
from moorage.cli.sources import Source
from moorage.config.settings import Settings
from moorage.console.access import OwnKey
from moorage.console.errors import first_of
from moorage.console.following import follow_log
from moorage.console.history.archive import Archive
from moorage.console.server import Server
from moorage.console.view import View
from moorage.model.errors import BadInput, Unavailable
from moorage.query.snapshot import Snapshot

# A cluster is listed again after this many seconds, or after ten times as long as the last listing took.
_LEAST_PAUSE, _PAUSE_FACTOR = 2.0, 10
_LAUNCHER = """<!doctype html><title>Moorage</title>
<form method="post" action="{url}"><input type="hidden" name="key" value="{key}"></form>
<script>document.forms[0].submit()</script>
"""


def serve_locally(source: Source, port: int, *, browser: bool) -> None:
    settings = settings_for(source)
    try:
        with redirect_stderr(_EachLineOnce(sys.stderr)), suppress(asyncio.CancelledError):
            first = None if source.bus is not None else _taken(source, settings)
            uvloop.run(_serve(source, settings, first, port, browser=browser))
    except* (BadInput, Unavailable, UnreadableRecord) as errors:
        error = first_of(errors)
        raise (BadInput if isinstance(error, BadInput) else Unavailable)(str(error)) from None


async def _serve(source: Source, settings: Settings, first: Snapshot | None, port: int, *, browser: bool) -> None:
    task, view, archive, key = asyncio.current_task(), View(), None, secrets.token_urlsafe(24)
    assert task
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    async with asyncio.TaskGroup() as tasks:
        if first is None:
            cluster, archive = kafka_cluster(source.bus, settings), Archive()
            async with cluster.admin() as admin:
                await find(cluster, admin, "state")
            tasks.create_task(follow_log(view, cluster, settings))
            tasks.create_task(archive.follow(cluster))
        else:
            view.show(first, None if source.files else time.time)
            if not source.files:
                tasks.create_task(_keep_listing(view, source, settings))
        access = OwnKey(key, first.namespace if first else None)
        server = Server(view, archive, access, "From files" if source.files else "Live")
        async with server.listening("127.0.0.1", port) as url:
            typer.echo(f"The console is at {url}\nIts key is {key}\nPress Ctrl-C to stop it.")
            # Only its owner can open the folder. Any local user could read a URL from the browser's command line.
            with TemporaryDirectory() as folder:
                if browser:
                    (launcher := Path(folder, "console.html")).write_text(_LAUNCHER.format(url=url, key=key))
                    threading.Thread(target=webbrowser.open, args=[launcher.as_uri()], daemon=True).start()
                await view.run()


def _taken(source: Source, settings: Settings) -> Snapshot:
    """All namespaces, or the caller's own if that is all that they may list."""
    snapshot = take(source, settings)
    if snapshot.whole:
        snapshot.namespace = None
    return snapshot


async def _keep_listing(view: View, source: Source, settings: Settings) -> None:
    """It rests while no page is open."""
    took = 0.0
    while True:
        await asyncio.sleep(max(_LEAST_PAUSE, _PAUSE_FACTOR * took))
        await view.until_asked()
        started = time.monotonic()
        try:
            view.show(await asyncio.to_thread(_taken, source, settings), time.time)
            took = time.monotonic() - started
        except Unavailable as error:
            view.trouble = f"{error}. This is the cluster as it was last listed"


class _EachLineOnce(io.StringIO):
    """Each listing of the cluster would give the same warnings again."""

    def __init__(self, target: TextIO) -> None:
        super().__init__()
        self._target, self._begun, self._said = target, "", set[str]()

    def write(self, text: str) -> int:
        *lines, self._begun = (self._begun + text).split("\n")
        for line in lines:
            if line not in self._said:
                print(line, file=self._target, flush=True)
            self._said.add(line)
        return len(text)
