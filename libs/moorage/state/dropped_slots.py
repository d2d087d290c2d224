"""The slots that a large pod set has given up.

A small pod set's slots are written anew when one goes. That would make a large one's end cost the square of its size.
So its `nodes` stay as they are, and one bit for each in `dropped` says that it is no slot any more.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import count

from msgspec.structs import replace

from moorage.events.admissions import Slots

# A pod set with more slots than this is large.
FEW = 32


def is_large(slots: Slots) -> bool:
    return len(slots.nodes) > FEW


def slot_count(slots: Slots) -> int:
    return len(slots.nodes) - _bits(slots).bit_count() if slots.dropped else len(slots.nodes)


def nodes_by_rank(slots: Slots) -> dict[int, str]:
    ranked = zip(slots.ranks or count(), slots.nodes, strict=False)
    return dict(each for at, each in enumerate(ranked) if is_kept(slots, at)) if slots.dropped else dict(ranked)


def kept_nodes(slots: Slots) -> Iterable[str]:
    """The node of each slot, in rank order."""
    return nodes_by_rank(slots).values() if slots.dropped else slots.nodes


def is_kept(slots: Slots, position: int) -> bool:
    byte, bit = divmod(position, 8)
    return byte >= len(slots.dropped) or not slots.dropped[byte] >> bit & 1


def rank_at(slots: Slots, position: int) -> int:
    return slots.ranks[position] if slots.ranks else position


def position_of(slots: Slots, rank: int) -> int | None:
    """None if the rank has no slot."""
    position = bisect_left(slots.ranks, rank) if slots.ranks else rank
    has_slot = 0 <= position < len(slots.nodes) and rank_at(slots, position) == rank and is_kept(slots, position)
    return position if has_slot else None


def last_rank(slots: Slots) -> int:
    """-1 if there is no slot."""
    position = (~_bits(slots) & (1 << len(slots.nodes)) - 1).bit_length() - 1
    return rank_at(slots, position) if position >= 0 else -1


def without_ranks(slots: Slots, ranks: Iterable[int]) -> Slots:
    bits = bytearray(slots.dropped.ljust(-(-len(slots.nodes) // 8), b"\0"))
    for position in (position_of(slots, rank) for rank in ranks):
        if position is not None:
            bits[position // 8] |= 1 << position % 8
    return replace(slots, dropped=bytes(bits).rstrip(b"\0"))


def has_only_dropped(old: Slots, new: Slots) -> bool:
    """Whether `new` is `old`, but for any slots that it has dropped since. It is quick if one was made of the other."""
    return old is new or (replace(old, dropped=new.dropped) == new and not _bits(old) & ~_bits(new))


def nodes_dropped(old: Slots, new: Slots) -> Iterator[str]:
    """The node of each slot that has been dropped between the two."""
    bits = (_bits(old) ^ _bits(new)) & (1 << len(new.nodes)) - 1
    while bits:
        position = bits.bit_length() - 1
        bits ^= 1 << position
        yield new.nodes[position]


def _bits(slots: Slots) -> int:
    return int.from_bytes(slots.dropped, "little")
