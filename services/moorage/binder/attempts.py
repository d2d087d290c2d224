"""Sends a workload round again."""

from moorage.events.decisions import Admission, Attempt, Placement
from moorage.events.records import Record, delete, put
from moorage.runtime.settings import Settings
from moorage.state.fold import State

# So many conflicts are no longer bad luck: the scorers may be configured differently from the binder.
_PATIENCE = 10


def try_again(state: State, settings: Settings, uid: str, now: float, *, failed: bool) -> list[Record]:
    """Raises its attempt, which voids all earlier work, and gives up whatever it held."""
    last = state.attempts.get(uid) or Attempt(id=uid, number=0)
    failures, not_before = last.failures, 0.0
    if failed or last.number >= _PATIENCE:
        not_before = now + min(settings.initial_backoff * 2 ** min(failures, 62), settings.max_backoff)
        failures += 1
    records = [put(Attempt(id=uid, number=last.number + 1, failures=failures, not_before=not_before))]
    if uid in state.placements:
        records.append(delete(Placement, uid))
    if uid in state.admissions:
        records.append(delete(Admission, uid))
    return records
