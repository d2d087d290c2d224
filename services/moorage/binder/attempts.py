"""Sends a workload round again."""

from msgspec.structs import replace

from moorage.binder.transaction import Draft
from moorage.config.settings import Settings
from moorage.events.admissions import Admission
from moorage.events.decisions import Eviction, Placement

# So many conflicts are no longer bad luck: the scorers may be configured differently from the binder.
_PATIENCE = 10


def doubled(base: float, times: int, limit: float) -> float:
    return float(min(base * 2 ** min(times, 62), limit))


def try_again(draft: Draft, settings: Settings, id: str, now: float, *, failed: bool) -> None:
    """Raises its attempt, which voids all earlier work, and gives up whatever a single pod held."""
    last = draft.attempt(id)
    attempt = replace(last, number=last.number + 1, conflicts=0 if failed else last.conflicts + 1)
    if failed or last.conflicts >= _PATIENCE:
        pause = doubled(settings.initial_backoff, last.failures, settings.max_backoff)
        attempt = replace(attempt, failures=last.failures + 1, not_before=now + pause)
    draft.put(attempt)
    draft.delete(Placement, id)
    draft.delete(Eviction, id)
    draft.delete(Admission, id)
