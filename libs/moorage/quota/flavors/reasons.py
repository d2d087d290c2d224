"""How a refusal says what each flavor lacks, and how much hope that leaves."""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum

from moorage.model.quantity import format_amount
from moorage.quota.cohort_tree import Queue, Usage
from moorage.quota.flavors.eligibility import NEVER, Need

# A flavor, and why the workload cannot have it. A reason that holds for the whole queue names no flavor.
Reasons = tuple[tuple[str, str], ...]

_INSUFFICIENT = "insufficient unused quota for "
# The one figure in a refusal by quota that follows usage.
_MORE_NEEDED = re.compile(r", \w+ more needed\)")


class Prospect(IntEnum):
    """What it would take for a workload to get a flavor that it was refused, most hopeful first."""

    # It has the quota, and lacks room on nodes.
    ROOM = 0
    RELEASED_QUOTA = 1
    # Waiting will not help. The queue needs more quota, or the flavor more or larger nodes.
    MORE_CAPACITY = 2
    # Its pods, or a policy, rule the flavor out.
    ANOTHER_SPEC = 3


def prospect_of(reason: str) -> Prospect:
    """For a reason that quota gave."""
    if reason.startswith(_INSUFFICIENT):
        return Prospect.RELEASED_QUOTA
    return Prospect.MORE_CAPACITY if reason.startswith(NEVER) else Prospect.ANOTHER_SPEC


def by_flavor(reasons: Iterable[tuple[str, str]]) -> str:
    """Joins `Reasons` into one message."""
    return "; ".join(f"flavor {name}: {reason}" if name else reason for name, reason in reasons).replace(".; ", "; ")


def says_the_same(message: str, other: str) -> bool:
    """True if two messages differ at most in how much more quota is needed.

    That figure moves with every admission and release, so a change in it alone is never worth a write.
    """
    return message == other or _MORE_NEEDED.sub("", message) == _MORE_NEEDED.sub("", other)


def shortage(queue: Queue, needs: Sequence[Need], counts: Sequence[int], flavor: str, asker: str) -> str:
    """What the flavor lacks to meet all these needs of one resource group, or "". `counts` are by pod set."""
    each = [need.usage(flavor, counts[need.pod_set]) for need in needs]
    total: Usage = {key: sum(usage.get(key, 0) for usage in each) for some in each for key in some}
    pools = queue.pools

    def is_hopeless(resource: str) -> bool:
        # Pod sets may take different flavors, so a total that is too large for this one is not always the end.
        usable = {other.name for need in needs for other in need.flavors}
        key = flavor, resource
        alone = max(usage.get(key, 0) for usage in each)
        return alone > pools[key].potential or total[key] > sum(pools[name, resource].potential for name in usable)

    short = queue.short_of(total)
    if hopeless := [key for key in short if is_hopeless(key[1])]:
        never = (_beyond(queue, key[1], total[key], pools[key].potential) for key in hopeless)
        rest = _insufficient(queue, {key: total[key] for key in short if key not in hopeless})
        return f"{NEVER}{asker} asks for {', and for '.join(never)}{rest and f', and there is {rest}'}"
    return _insufficient(queue, {key: total[key] for key in short})


def _beyond(queue: Queue, resource: str, asked: int, most: int) -> str:
    limit = format_amount(resource, most)
    limit = f"the {limit} that its queue can have or borrow" if queue.parent else f"the whole quota of {limit}"
    return f"{format_amount(resource, asked)} {resource}, more than {limit}"


def _insufficient(queue: Queue, usage: Usage) -> str:
    parts = []
    for (flavor, resource), asked in usage.items():
        more = asked - queue.pools[flavor, resource].available()
        parts.append(
            f"{resource} ({format_amount(resource, asked)} asked, {format_amount(resource, more)} more needed)"
        )
    return _INSUFFICIENT + ", ".join(parts) if parts else ""
