"""All that happened, for a report. Only a simulation that is asked for one records it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from moorage.events.admissions import Admission
from moorage.events.records import Record, tag
from moorage.model.cluster import Node
from moorage.model.pods import Pod
from moorage.model.quantity import Amounts, amounts
from moorage.model.queues import ClusterQueue
from moorage.model.requests import pod_requests
from moorage.simulator.cluster.agenda import Agenda
from moorage.simulator.cluster.pods import finished
from moorage.simulator.cluster.store import Store
from moorage.simulator.results.history import History
from moorage.state.lifecycle import is_reservation

_ADMISSION = tag(Admission)


@dataclass(slots=True)
class Stint:
    """One admission, until its quota is given back."""

    attempt: int
    flavors: str
    start: float
    end: float | None = None
    eviction: str = ""


@dataclass(slots=True)
class Presence:
    """What a node offers, or what a pod takes of it, for a time."""

    node: str
    amounts: Amounts
    start: float
    end: float | None = None


class Recording:
    """It must be told of each change after `history`, whose meters it reads."""

    def __init__(self, store: Store, agenda: Agenda, history: History) -> None:
        self._clock = agenda.clock
        self._history = history
        # By ClusterQueue, then by flavor and resource, then by time: the amount in use, and the nominal quota.
        self.levels: defaultdict[str, dict[tuple[str, str], dict[float, tuple[int, int]]]] = defaultdict(dict)
        # By workload.
        self.stints: defaultdict[str, list[Stint]] = defaultdict(list)
        self.nodes: list[Presence] = []
        self.pods: list[Presence] = []
        self._present: dict[str, Presence] = {}
        store.listen(ClusterQueue, self._queue_changed)
        store.listen(Node, self._node_changed)
        store.listen(Pod, self._pod_changed)

    def committed(self, records: Sequence[Record]) -> None:
        for record in records:
            if record.tag == _ADMISSION and (last := self._history.admissions[record.id].last):
                self._read_meter(last.cluster_queue)
                self._note(self.stints[record.id], record.fact if isinstance(record.fact, Admission) else None)

    def _note(self, stints: list[Stint], admission: Admission | None) -> None:
        current = stints[-1] if stints and stints[-1].end is None else None
        if current and not (admission and admission.attempt == current.attempt):
            current.end, current = self._clock(), None
        if admission is None or is_reservation(admission):
            return
        if current is None:
            stints.append(Stint(admission.attempt, ", ".join(admission.flavors), self._clock()))
        if admission.evicted:
            stints[-1].eviction = admission.evicted.message or admission.evicted.reason

    def _read_meter(self, queue: str) -> None:
        for key, gauge in self._history.meters[queue].gauges.items():
            steps, reading = self.levels[queue].setdefault(key, {}), (gauge.level, gauge.nominal)
            if not steps or next(reversed(steps.values())) != reading:
                steps[self._clock()] = reading

    def _queue_changed(self, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        if queue := new or old:
            self._read_meter(queue.metadata.name)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old:
            self._present.pop(old.metadata.uid).end = self._clock()
        if new:
            presence = Presence(new.metadata.name, amounts(new.status.allocatable), self._clock())
            self.nodes.append(self._present.setdefault(new.metadata.uid, presence))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.spec.node_name and not finished(new):
            if new.metadata.uid not in self._present:
                presence = Presence(new.spec.node_name, pod_requests(new) | {"pods": 1}, self._clock())
                self.pods.append(self._present.setdefault(new.metadata.uid, presence))
        elif old and old.metadata.uid in self._present:
            self._present.pop(old.metadata.uid).end = self._clock()
