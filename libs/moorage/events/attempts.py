"""The annotation moorage.dev/attempt, which keeps a workload's time run and backoff when the log is lost."""

import msgspec
from msgspec.structs import replace

from moorage.events.admissions import LARGEST_COUNT
from moorage.events.decisions import Attempt
from moorage.model.meta import read_json

# Nothing that Moorage writes comes near this, and an annotation that passes it is not believed.
_MAX_CHARACTERS = 16384


def lasting(attempt: Attempt, uid: str) -> Attempt:
    """The part of an attempt that is worth an API write, as it is recorded on the object with this uid."""
    return replace(
        attempt, id=uid, failures=0, conflicts=0, observed=None, also_observed=(), observed_for="", refused_at=-1
    )


def is_recorded(attempt: Attempt, recorded: Attempt | None) -> bool:
    """True if the object says all that matters. A new number alone does not, nor does the end of a backoff."""
    known = recorded or Attempt(id="", number=0)
    not_before = attempt.not_before or known.not_before
    return replace(lasting(attempt, known.id), number=known.number, not_before=not_before) == known


def attempt_text(attempt: Attempt, uid: str) -> str:
    return msgspec.json.encode(lasting(attempt, uid)).decode()


def read_attempt(text: str | None, uid: str) -> Attempt | None:
    """None if the annotation is unreadable or was copied from another object."""
    try:
        found = read_json(text, Attempt) if text and len(text) <= _MAX_CHARACTERS else None
    except ValueError:
        return None
    if found is None or found.id != uid:
        return None
    counts = found.number, found.false_starts, found.preemptions, found.requeues, found.refusals, found.failed_requests
    times: tuple[float, ...] = found.not_before, found.queued_at or 0.0, found.ran_seconds, found.rests_until
    times += (found.denial.at, found.denial.times, found.denial.count) if found.denial else ()
    return lasting(found, uid) if all(0 <= each < LARGEST_COUNT for each in (*counts, found.gave_way, *times)) else None
