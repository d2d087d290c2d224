"""Tells what happened in a simulation, in sentences. It reads the events that the auditor would have published."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping

from moorage.auditor.translation import Fold, Translator
from moorage.events import audit
from moorage.events.usage import Position
from moorage.model.duration import format_duration
from moorage.model.meta import typed_name
from moorage.model.policies import Registry
from moorage.model.quantity import format_amount
from moorage.model.requests import gpus_in
from moorage.quota.flavors.reasons import ROOM_IS_RESERVED
from moorage.simulator.results.summary import Run

_ENDINGS = {"Succeeded": "finishes", "Failed": "fails", "Deleted": "is deleted"}
_NO_QUOTA = re.compile(r"insufficient unused quota for (\S+)")


def story(run: Run, policies: Registry) -> Iterator[tuple[float, str]]:
    """Each sentence, after its time in seconds from the start. The run must have kept its log."""
    translator, narrator = Translator(Fold(policies), Position(log="", audit="", era=0)), _Narrator(run)
    for offset, (seconds, record) in enumerate(run.log):
        for event in translator.read(offset, narrator.start + seconds, record):
            if sentence := narrator.sentence(event, seconds):
                yield seconds, sentence


class _Narrator:
    def __init__(self, run: Run) -> None:
        self.start = run.history.start.timestamp()
        # All are by the uid of a workload, or of a pod in no queue.
        self._waits_since: dict[str, float] = {}
        self._queues: dict[str, str] = {}
        self._borrowers: set[str] = set()
        self._has_run: set[str] = set()
        self._reasons: dict[str, str] = {}
        # By the uid of a reservation's holder, its name and its ClusterQueue.
        self._holders: dict[str, tuple[str, str]] = {}

    def sentence(self, event: audit.AnyEvent, now: float) -> str:
        data = event.data
        # A workload speaks for its pods.
        if not isinstance(data, audit.About) or (data.local_queue and data.pod not in (None, data.workload)):
            return ""
        who = data.workload if data.local_queue else data.pod or data.workload
        if data.cluster_queue:
            self._queues[who.uid] = data.cluster_queue
        return (words := self._words(event, who, now)) and f"{_name(who)} {words}."

    def _words(self, event: audit.AnyEvent, who: audit.Name, now: float) -> str:
        match event:
            case audit.Submitted():
                self._waits_since[who.uid] = now
                return f"arrives and asks for {_asked(event.data.request)}"
            case audit.Admitted():
                return self._start(event.data, who.uid, now)
            case audit.Placed() if not event.data.local_queue:
                return f"is given the node {event.data.node}"
            case audit.Refused():
                reason, last = _reason(event.data.message), self._reasons.get(who.uid)
                self._reasons[who.uid] = reason
                return "" if reason == last else f"waits: {reason}"
            case audit.Promised():
                self._holders[who.uid] = _name(who), event.data.cluster_queue
                by = event.data.starts_by
                when = f", and will start by {format_duration(round(by.timestamp() - self.start))}" if by else ""
                return f"gets a reservation{when}"
            case audit.Unpromised():
                self._holders.pop(who.uid, None)
                return "gives its reservation up"
            case audit.Evicted():
                self._waits_since[who.uid] = now
                if not event.data.by:
                    return f"is stopped: {event.data.message}"
                is_reclaimed = self._queues.get(event.data.by.uid) not in (None, event.data.cluster_queue)
                why = "give what it borrowed to" if is_reclaimed and who.uid in self._borrowers else "make room for"
                return f"is stopped, to {why} {_name(event.data.by)}"
            case audit.Finished():
                self._holders.pop(who.uid, None)
                return _ENDINGS[event.data.outcome]
        return ""

    def _start(self, admission: audit.Admission, uid: str, now: float) -> str:
        shares, waited = admission.quota.shares, round(now - self._waits_since.get(uid, now))
        words = "is running" if admission.adopted else "starts again" if uid in self._has_run else "starts"
        words += f" after waiting {format_duration(waited)}" if waited else ""
        self._has_run.add(uid)
        self._borrowers.discard(uid)
        self._reasons.pop(uid, None)
        self._holders.pop(uid, None)
        borrowed = Counter[str]()
        for share in shares:
            borrowed[share.resource] += share.borrowed
        if +borrowed:
            self._borrowers.add(uid)
            words += f", borrowing {_amounts(borrowed)} that other queues are not using"
        if passed := [name for name, queue in self._holders.values() if queue == admission.cluster_queue]:
            words += f", ahead of {passed[0]}"
        return words


def _name(name: audit.Name) -> str:
    own = typed_name(name.kind, name.name)
    return own if name.namespace == "default" else f"{name.namespace}'s {own}"


def _asked(request: audit.Request) -> str:
    parts = [(each.pods, each.shape) for each in request.pod_sets] or [(request.pods, request.shape)]
    total = Counter[str]()
    for pods, shape in parts:
        total.update({resource: pods * amount for resource, amount in (shape.requests | shape.charge).items()})
    limit = request.terms.max_seconds or request.terms.deadline_seconds
    return _amounts(total) + (f", for at most {format_duration(limit)}" if limit else "")


def _amounts(amounts: Mapping[str, int]) -> str:
    """GPUs are what is scarce, so work that has any is described by them alone."""
    if gpus := gpus_in(amounts):
        return f"{gpus} GPU{'s' * (gpus != 1)}"
    parts = (f"{format_amount(name, amount)} of {name}" for name, amount in amounts.items() if amount)
    return " and ".join(parts) or "no resources"


def _reason(message: str) -> str:
    """The commonest refusals in short. `explain` has them whole."""
    if short := _NO_QUOTA.search(message):
        return f"its queue has too little unused quota of {short[1]}"
    if ROOM_IS_RESERVED in message:
        return "the free room is reserved, and it might not end in time"
    if message.startswith("0/"):
        return f"no node can take it ({message.partition(': ')[2].partition('. preemption: ')[0].rstrip('.')})"
    return message.rstrip(".")
