"""The cluster as the console now knows it, with the indexes that keep an answer quick."""

import asyncio
import secrets
from collections.abc import Callable, Hashable
from copy import copy
from typing import Any, TypeVar

from moorage.console.errors import Refused
from moorage.console.estimates import Estimates
from moorage.query.catalog import Catalog
from moorage.query.pods import jobs_by_their_pods
from moorage.query.snapshot import Snapshot
from moorage.query.workloads import Reporter
from moorage.state.limits import Departures

T = TypeVar("T")

# While the log stands still, what was worked out from it is used for this many seconds.
_FRESH_SECONDS = 1.0


class Scene:
    """One State, which may go on changing. Call `sync` before reading, and do not await in between."""

    def __init__(self, snapshot: Snapshot, clock: Callable[[], float] | None) -> None:
        """Without a clock, time stands still at the snapshot's."""
        self.snapshot, self.state = snapshot, snapshot.state
        self.catalog, self.departures, self.estimates = Catalog(self.state), Departures(self.state), Estimates(snapshot)
        # Every namespace that has been heard of, since a reason may still name work in one that has gone.
        self.namespaces: set[str] = set()
        self.id = secrets.token_hex(4)
        self._clock = clock
        self._namespaces = self.state.namespaces.follow()
        self._objects = self.state.pods.follow(), self.state.controllers.follow()
        self._offset: int | None = None
        self._reporter: Reporter | None = None
        self._kept: dict[Hashable, Any] = {}

    def sync(self) -> None:
        snapshot, state = self.snapshot, self.state
        now = self._clock() if self._clock else snapshot.now
        if state.offset == self._offset and now < snapshot.now + _FRESH_SECONDS:
            return
        if self._reporter:
            # The next Reporter takes over its placer.
            self._reporter.forecasts.room.clear()
        snapshot.now, self._offset, self._reporter, self._kept = now, state.offset, None, {}
        snapshot.ledger.sync(now)
        snapshot.placer.cluster.sync()
        self.catalog.sync()
        self.departures.sync()
        changed = (state.object(uid) for feed in self._objects for uid in feed.take())
        self.namespaces.update(self._namespaces.take(), (each.shape.namespace for each in changed if each))

    @property
    def reporter(self) -> Reporter:
        self._reporter = self._reporter or Reporter(self.snapshot, self.estimates.starts)
        return self._reporter

    def within(self, namespace: str) -> Snapshot:
        narrowed = copy(self.snapshot)
        narrowed.namespace = namespace
        narrowed.controllers = [*narrowed.controllers, *jobs_by_their_pods(self.state, namespace)]
        return narrowed

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives, which all callers share until the next change."""
        if key not in self._kept:
            self._kept[key] = make()
        value: T = self._kept[key]
        return value

    async def keep_estimating(self) -> None:
        """This also keeps the indexes up with the log while nobody asks."""
        while True:
            self.sync()
            await self.estimates.make({id for id, each in self.catalog.entries.items() if each.state != "Admitted"})
            await self.estimates.rest()


class View:
    def __init__(self) -> None:
        self._scene: Scene | None = None
        self._replaced, self._asked = asyncio.Event(), asyncio.Event()
        # Why what is shown may be out of date, or "".
        self.trouble = ""

    @property
    def ready(self) -> bool:
        return self._scene is not None

    @property
    def version(self) -> str:
        """It differs whenever an answer may."""
        scene = self._scene
        return f"{scene.id}.{scene.state.offset}.{scene.estimates.rounds}.{len(self.trouble)}" if scene else ""

    def show(self, snapshot: Snapshot, clock: Callable[[], float] | None) -> None:
        scene = Scene(snapshot, clock)
        scene.sync()
        if self._scene:
            scene.namespaces |= self._scene.namespaces
            # These stand in until the first round has ended.
            scene.estimates.made = self._scene.estimates.made
        self._scene, self.trouble = scene, ""
        self._replaced.set()

    def scene(self) -> Scene:
        if self._scene is None:
            raise Refused(503, "the console is still reading the log", retry_after=1)
        self._asked.set()
        self._scene.sync()
        return self._scene

    async def until_asked(self) -> None:
        """Returns once a request has been answered since this last returned."""
        await self._asked.wait()
        self._asked.clear()

    async def run(self) -> None:
        await self._replaced.wait()
        while True:
            self._replaced.clear()
            assert self._scene
            async with asyncio.TaskGroup() as tasks:
                estimating = tasks.create_task(self._scene.keep_estimating())
                await self._replaced.wait()
                estimating.cancel()
