"""A progress bar for work that turns out to be long."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

_PATIENCE_SECONDS = 1.0
_REFRESH_SECONDS = 0.2


class Done(NamedTuple):
    done: int = 0
    # None while it is unknown.
    total: int | None = None
    note: str = ""


@contextmanager
def progress_bar(title: str, progress: Callable[[], Done] = Done) -> Iterator[None]:
    """Draws a bar on standard error, if that is a terminal. Another thread calls `progress`, so no work waits."""
    if not sys.stderr.isatty():
        yield
        return
    ended = threading.Event()
    thread = threading.Thread(target=_draw, args=(title, progress, ended), daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _draw(title: str, progress: Callable[[], Done], ended: threading.Event) -> None:
    if ended.wait(_PATIENCE_SECONDS):
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = (TextColumn(title), BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False))
    console = Console(stderr=True)
    with Progress(*columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        while True:
            done, total, note = progress()
            bar.update(task, completed=done, total=total, description=note, refresh=True)
            if ended.wait(_REFRESH_SECONDS):
                return
