"""The five scheduling services on a simulated Kubernetes, run on a virtual clock."""

import asyncio
import gc
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

from msgspec.structs import replace

from moorage.binder.core import Binder
from moorage.config.settings import Settings
from moorage.events.records import Record
from moorage.flavor_assigner.core import FlavorAssigner
from moorage.manifests import Manifest
from moorage.model.adapters import OperatorObject
from moorage.model.controllers import Job
from moorage.model.pods import Pod
from moorage.query.snapshot import Snapshot
from moorage.queue_manager.core import QueueManager
from moorage.runtime.runner import Runner
from moorage.scorer.core import Scorer
from moorage.simulator.assembly import Cluster
from moorage.simulator.clock import VirtualLoop
from moorage.simulator.cluster.api import SimulatedKubernetes
from moorage.simulator.cluster.autoscaler import Autoscaler
from moorage.simulator.cluster.kubelet import Kubelet
from moorage.simulator.results.forecasts import Forecaster
from moorage.simulator.results.history import History, TappedBus
from moorage.simulator.results.recording import Recording
from moorage.simulator.results.summary import Run, run_of
from moorage.watcher.core import Watcher


class Progress(NamedTuple):
    judged: int
    # The number of pods so far, which grows as controllers create more.
    pods: int
    seconds: float


class _Unopposed:
    """An elector that grants leadership at once, since a simulation has one replica of each service."""

    def lead(self, services: Sequence[str]) -> AbstractAsyncContextManager[None]:
        return nullcontext()


class Simulation:
    """One simulation, which can be run only once. Times are in seconds."""

    def __init__(
        self,
        manifests: Sequence[Manifest],
        settings: Settings,
        *,
        seed: int,
        until: float | None,
        default_runtime: float | None,
        record: bool = False,
        forecasts: bool = False,
        keep_log: bool = False,
    ) -> None:
        self._settings = settings
        self._log: list[tuple[float, Record]] | None = [] if keep_log else None
        self._until = until
        self._loop = loop = VirtualLoop()
        self._cluster = Cluster(manifests, loop.time, settings, repeat_cron_jobs=until is not None)
        store, agenda = self._cluster.store, self._cluster.agenda
        self._history = History(store, agenda)
        self._recording = Recording(store, agenda, self._history) if record else None
        Kubelet(store, agenda, default_runtime)
        Autoscaler(store, agenda, settings)
        start = agenda.start.timestamp()
        self._runner = Runner(
            [Watcher, QueueManager, FlavorAssigner, Scorer, Binder],
            settings=replace(settings, observed=False),
            bus=TappedBus(self._committed),
            kubernetes=SimulatedKubernetes(store, agenda),
            elector=_Unopposed(),
            clock=lambda: start + loop.time(),
            seed=seed,
        )
        self._forecaster = Forecaster(self._runner.state, settings, loop, start) if forecasts else None
        self._input_pods = sum(isinstance(manifest.object, Pod) for manifest in manifests)

    def progress(self) -> Progress:
        """Safe to call from another thread."""
        return Progress(self._history.judged, max(len(self._history.pods), self._input_pods), self._loop.time())

    def run(self) -> Run:
        with _rare_collections(), asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            at_rest = runner.run(self._until_rest())
        store = self._cluster.store
        seconds = store.changed_at if at_rest else self._loop.time()
        run = run_of(store, self._history, self._runner.state, self._cluster.quotas, seconds=seconds, at_rest=at_rest)
        run = self._forecaster.added_to(run) if self._forecaster else run
        return run._replace(recording=self._recording, log=self._log or ())

    def snapshot(self, namespace: str | None) -> Snapshot:
        """The cluster as the services know it at `until`, once `run` has returned."""
        controllers = [each.ref for each in self._cluster.store.everything() if isinstance(each, Job | OperatorObject)]
        now = self._history.start.timestamp() + (self._until or 0.0)
        return Snapshot(self._runner.state, controllers, self._settings, namespace, now, whole=True)

    def _committed(self, records: Sequence[Record]) -> None:
        self._history.committed(records)
        if self._log is not None:
            self._log += ((self._loop.time(), record) for record in records)
        if self._recording:
            self._recording.committed(records)
        if self._forecaster:
            self._forecaster.committed()

    async def _until_rest(self) -> bool:
        self._cluster.submit()
        rested = self._loop.rest(self._until)
        tasks: list[asyncio.Future[Any]] = [
            asyncio.create_task(self._runner.run()),
            asyncio.create_task(self._cluster.agenda.run()),
        ]
        try:
            # The two tasks end only if they fail, and the error is then raised here.
            done, _ = await asyncio.wait([rested, *tasks], return_when=asyncio.FIRST_COMPLETED)
            return bool(next((task for task in tasks if task in done), rested).result())
        finally:
            for task in tasks:
                task.cancel()


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Runs the garbage collector rarely. Nearly every object in a simulation stays alive, so it finds little."""
    usual = gc.get_threshold()
    gc.set_threshold(1_000_000, 100, 100)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
