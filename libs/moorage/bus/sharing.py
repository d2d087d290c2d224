"""Which scorer a request goes to."""

from zlib import crc32

from msgspec.structs import replace

from moorage.events.work import Batch, Request, Work


def share(batch: Batch, ways: int) -> dict[int, Batch]:
    """Splits a batch by a hash of each request's owner that every process agrees on. Other work is share 0."""
    if ways == 1:
        return {0: batch}
    shares: dict[int, list[Work]] = {}
    for item in batch.items:
        index = crc32(item.owner.encode()) % ways if isinstance(item, Request) else 0
        shares.setdefault(index, []).append(item)
    return {index: replace(batch, items=tuple(items)) for index, items in shares.items()}
