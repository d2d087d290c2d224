"""The estimates in a workload's report: made afresh, or else read from its LocalQueue's status."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import NamedTuple

from moorage.query.estimates.estimate import Estimate, whole_second
from moorage.query.estimates.estimator import Estimator
from moorage.query.snapshot import Snapshot

NOT_LISTED = "its LocalQueue's status does not list it, and working it out needs rights on the whole cluster"


class Start(NamedTuple):
    estimated_start: datetime | None
    latest_start: datetime | None
    estimated_at: datetime | None
    why_no_estimate: str | None


Starts = Callable[[Snapshot, Mapping[str, str]], Mapping[str, Start]]


def starts_of(snapshot: Snapshot, messages: Mapping[str, str]) -> dict[str, Start]:
    """`messages` say, by id, why each workload waits. If it is not even pending, that is why it has no times."""
    if not snapshot.whole:
        return {id: _as_listed(snapshot, id, message) for id, message in messages.items()}
    made = Estimator(snapshot.state, snapshot.settings).estimates(snapshot.now, messages) if messages else {}
    now, starts = whole_second(snapshot.now), dict[Estimate, Start]()
    found = {id: made.get(id) or Estimate(why_none=message) for id, message in messages.items()}
    for each in set(found.values()):
        starts[each] = Start(whole_second(each.likely), whole_second(each.latest), now, each.why_none or None)
    return {id: starts[each] for id, each in found.items()}


def _as_listed(snapshot: Snapshot, id: str, message: str) -> Start:
    if id not in snapshot.state.pending:
        return Start(None, None, None, message or None)
    if (entry := snapshot.entry_of(snapshot.state.workloads[id])) is None:
        return Start(None, None, None, NOT_LISTED)
    made_at = snapshot.statuses[snapshot.state.pending[id].local_queue_id].estimated_at
    return Start(entry.estimated_start, entry.latest_start, made_at, entry.why_no_estimate or None)
