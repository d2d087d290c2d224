"""How a refusal says what each flavor lacks, and how much hope that leaves."""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum

from moorage.model.quantity import amount, format_amount
from moorage.quota.cohort_tree import Key, Queue, Usage
from moorage.quota.flavors.eligibility import NEVER, beyond_reach, total_of
from moorage.quota.steps import RAN_OUT
from moorage.state.needs import Need

# A flavor, and why the workload cannot have it. A reason that holds for the whole queue names no flavor.
Reasons = tuple[tuple[str, str], ...]

KEPT_FOR_HEAD = "the cohort's unused quota is held for the head of StrictFIFO ClusterQueue"
ROOM_IS_RESERVED = "the room that it could have is reserved for the first blocked workload of ClusterQueue"
HAS_RESERVATION = "room is reserved for it"
NO_COMBINATION = "no combination of flavors has both matching node labels and enough unused quota"
_INSUFFICIENT = "insufficient unused quota for "
# These match what `by_flavor` and `_short` write. How much more is needed is the only figure that follows usage.
_ONE_FLAVOR = re.compile(rf"(?:^|; )flavor ([^\s:;]+): [^;]*{_INSUFFICIENT}[^;]*")
_SHORT = re.compile(r"(?<!\S)(\S+) \((\d{1,22}(?:m|[KMGTPE]i)?) asked, \w+ more needed\)")
_SHORT_LIST = re.compile(rf"{_SHORT.pattern}(?:, )?")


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


def is_for_want_of_capacity(message: str) -> bool:
    """True for a refusal by quota or nodes, as opposed to one by a rule."""
    return message.startswith(("flavor ", KEPT_FOR_HEAD, ROOM_IS_RESERVED, NO_COMBINATION, RAN_OUT[1]))


def still_holds(written: str, message: str) -> bool:
    """True if a new message differs from the written one at most in its amounts, and in naming more short resources.

    Those move with every admission and release, so a change in them alone is never worth a write.
    """
    if written == message or _INSUFFICIENT not in written:
        return written == message
    (before, named), (after, short) = map(_without_shortages, (written, message))
    return before == after and named <= short


def with_amounts_now(message: str, queue: Queue) -> str:
    """A refusal answers for workloads that come long after it. This gives each the figures of the time it is told."""

    def of_flavor(part: re.Match[str]) -> str:
        def of_resource(short: re.Match[str]) -> str:
            key = part[1], short[1]
            return _short(queue, key, amount(key[1], short[2])) if key in queue.quota else short[0]

        return _SHORT.sub(of_resource, part[0])

    if _INSUFFICIENT not in message:
        return message
    with queue.tree.settled():
        return _ONE_FLAVOR.sub(of_flavor, message)


def shortage(queue: Queue, needs: Sequence[Need], counts: Sequence[int], flavor: str, asker: str) -> str:
    """What the flavor lacks to meet these needs of one resource group, or "". `counts` are by pod set."""
    usages, pools = [need.usage(flavor, counts[need.pod_set]) for need in needs], queue.pools
    total = total_of(usages)
    if not (beyond := beyond_reach(queue, total)):
        return _insufficient(queue, total)
    # Each pod set may take another flavor, so this one may still be of use to some of them.
    usable = {each.name for need in needs for each in need.flavors}
    if all(total[key] <= sum(pools[name, key[1]].potential for name in usable) for key in beyond) and (
        possible := [usage for usage in usages if not beyond_reach(queue, usage)]
    ):
        return next(filter(None, (_insufficient(queue, usage) for usage in possible)), "")
    never = ", and for ".join(_beyond(queue, key[1], total[key], pools[key].potential) for key in beyond)
    rest = _insufficient(queue, {key: value for key, value in total.items() if key not in beyond})
    return f"{NEVER}{asker} asks for {never}{rest and f', and there is {rest}'}"


def _beyond(queue: Queue, resource: str, asked: int, most: int) -> str:
    limit = format_amount(resource, most)
    limit = f"the {limit} that its queue can have or borrow" if queue.parent else f"the whole quota of {limit}"
    return f"{format_amount(resource, asked)} {resource}, more than {limit}"


def _insufficient(queue: Queue, usage: Usage) -> str:
    parts = [_short(queue, key, usage[key]) for key in queue.short_of(usage)]
    return _INSUFFICIENT + ", ".join(parts) if parts else ""


def _short(queue: Queue, key: Key, asked: int) -> str:
    resource, more = key[1], max(asked - queue.pools[key].available(), 0)
    return f"{resource} ({format_amount(resource, asked)} asked, {format_amount(resource, more)} more needed)"


def _without_shortages(message: str) -> tuple[str, set[tuple[str, ...]]]:
    """The message less its lists of short resources, and each of those with its flavor and the amount asked."""
    listed = {(part[1], *each) for part in _ONE_FLAVOR.finditer(message) for each in _SHORT.findall(part[0])}
    return _SHORT_LIST.sub("", message), listed
