"""The changelog as a reader may use it: the writes of one event all together, or none of them."""

from collections.abc import Callable, Iterable

from moorage.accountant.billing import decode_row, foreign, partition_of
from moorage.bus.kafka.history import Message
from moorage.events.usage import AnyRow, Mark
from moorage.model.errors import Unavailable


class WholeChanges:
    def __init__(self, topic: str, warn: Callable[[str], None]) -> None:
        # By partition, the first offset of `audit` that has not been counted.
        self.counted: dict[int, int] = {}
        self._topic = topic
        self._warn = warn
        # Rows wait here for the mark that ends their event's writes. Using only some would count work twice.
        self._partial: dict[int, dict[bytes, AnyRow | None]] = {}

    def take(self, messages: Iterable[Message]) -> dict[bytes, AnyRow | None]:
        """The rows that these messages complete, by key. None stands for one that is deleted."""
        whole: dict[bytes, AnyRow | None] = {}
        for partition, offset, key, value in messages:
            if not key or partition_of(key) != partition:
                self._warn(foreign(offset, partition, self._topic))
                continue
            try:
                row = self._partial.setdefault(partition, {})[key] = decode_row(value) if value else None
            except ValueError as error:
                where = f"offset {offset} in partition {partition} of {self._topic}"
                raise Unavailable(f"cannot read {where}: {error}") from None
            if isinstance(row, Mark):
                whole |= self._partial.pop(partition)
                self.counted[partition] = row.next_offset
        return whole
