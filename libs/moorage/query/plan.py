"""What is to come: when running work will have ended, and when pending work will start."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from math import inf

from moorage.model.meta import Struct
from moorage.query.amounts import Numbers, numbers
from moorage.query.catalog import Entry, requested
from moorage.query.estimates.estimate import Estimate, whole_second
from moorage.query.snapshot import Snapshot
from moorage.state.fold import State
from moorage.state.limits import Departures, lasts


class Planned(Struct, frozen=True):
    namespace: str
    kind: str
    name: str
    cluster_queue: str
    requests: Numbers


class Ending(Planned, frozen=True):
    admitted_at: datetime | None
    # None if it has no limit on its run time.
    ends_by: datetime | None


class Starting(Planned, frozen=True):
    estimated_start: datetime | None
    latest_start: datetime | None
    # The most seconds that it may take to run and stop. None if it has no limit.
    lasts_seconds: float | None
    # Whether room is being kept for it.
    reserved: bool


class Plan(Struct, frozen=True):
    now: datetime | None
    # Each is one page, the soonest first.
    running: list[Ending]
    starting: list[Starting]
    total_running: int
    total_starting: int
    # Work that waits and has no start time.
    total_unknown: int


def plan(
    snapshot: Snapshot, departures: Departures, estimates: Mapping[str, Estimate], entries: Sequence[Entry], page: slice
) -> Plan:
    state = snapshot.state
    running = sorted((departures.of(each.id), each.age, each.id) for each in entries if each.stage == "running")
    waiting = [(estimates.get(each.id), each) for each in entries if each.stage == "waiting"]
    starting = sorted(
        (made.likely, made.latest, each.age, each.id) for made, each in waiting if made and made.likely is not None
    )
    return Plan(
        whole_second(snapshot.now),
        [_ending(state, id, end) for end, _, id in running[page]],
        [_starting(state, id, likely, latest) for likely, latest, _, id in starting[page]],
        len(running),
        len(starting),
        len(waiting) - len(starting),
    )


def _heading(state: State, id: str) -> tuple[str, str, str, str, Numbers]:
    workload = state.workloads[id]
    item, kind, queue = workload.object, workload.kind, workload.admission or state.pending.get(id)
    names = item.shape.namespace, kind.name, kind.name_of(item), queue.cluster_queue if queue else ""
    return *names, numbers(requested(state, workload))


def _ending(state: State, id: str, end: float) -> Ending:
    return Ending(*_heading(state, id), whole_second(state.admissions[id].at), whole_second(_finite(end)))


def _starting(state: State, id: str, likely: float, latest: float | None) -> Starting:
    workload, limited = state.workloads[id], state.admissions.get(id) or state.pending.get(id)
    seconds = _finite(lasts(state, workload, limited.default_seconds if limited else 0))
    reserved = id in state.reservations or id in state.admissions
    return Starting(*_heading(state, id), whole_second(likely), whole_second(latest), seconds, reserved)


def _finite(seconds: float) -> float | None:
    return None if seconds == inf else seconds
