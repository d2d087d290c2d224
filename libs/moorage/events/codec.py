"""Records and batches as the bytes on a topic. Whatever cannot be converted raises ValueError."""

from collections.abc import Sequence
from typing import Any, get_args

import msgspec

from moorage.events import (
    accounts,
    admissions,
    decisions,
    devices,
    facts,
    provisioning,
    records,
    reservations,
    storage,
    work,
)
from moorage.events.records import Fact, Record, Writer, tag
from moorage.events.work import Batch, Topic, Work
from moorage.model.notifications import PolicyFailed
from moorage.model.queue_status import PendingEntry

FORMAT = b"2"
# Format 2 only adds fields and kinds of fact to format 1, so the same structs read both.
_READABLE = (b"1", FORMAT)
FORMAT_HEADERS = (("format", FORMAT),)

# Every module that defines a fact.
_MODULES = (admissions, records, facts, storage, devices, provisioning, decisions, reservations, accounts)

FACTS: dict[str, type[Fact]] = {
    tag(kind): kind
    for module in _MODULES
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, Fact) and kind is not Fact
}


class Proposal(Work, frozen=True, kw_only=True):
    """A refusal, a deferral, an awaited request, failures of policies, estimates, or else a workload's nodes."""

    nodes: tuple[str, ...] = ()
    plan: work.Plan | None = None
    victims: tuple[str, ...] | None = None
    message: str = ""
    refusal: decisions.Refusal | None = None
    cluster_queue: str | None = None
    priority: int | None = None
    failures: tuple[PolicyFailed, ...] = ()
    passed_over: tuple[tuple[str, str], ...] = ()
    order: tuple[int, ...] = ()
    spares: tuple[str, ...] = ()
    reservation: reservations.Reservation | None = None
    local_queue: str = ""
    made_at: float = 0.0
    pending: dict[str, PendingEntry] = {}

    def as_sent(self) -> Work:
        """All that the binder is told share this struct on the wire. Only the fields that are set tell them apart."""
        kind: type[Work] = work.PolicyFailures if self.failures else work.Refused if self.refusal else work.Proposal
        kind = kind if self.cluster_queue is None else work.Deferred
        kind = kind if self.priority is None else work.Awaited
        kind = work.Estimates if self.local_queue else kind
        return kind(**{name: getattr(self, name) for name in kind.__struct_fields__})


def _batch_of(kind: type[Work]) -> type[Any]:
    items = ("items", tuple[kind, ...])  # type: ignore[valid-type]
    return msgspec.defstruct(f"{kind.__name__}Batch", [items], bases=(Batch,), kw_only=True, frozen=True)


# Work has no tag, because its topic gives its type.
_ITEMS: dict[Topic, type[Work]] = {"nominations": work.Nomination, "requests": work.Request, "proposals": Proposal}
BATCHES = {topic: _batch_of(kind) for topic, kind in _ITEMS.items()}

Headers = Sequence[tuple[str, bytes]]

_WRITERS: dict[bytes | None, Writer] = {name.encode(): name for name in get_args(Writer)}
_FACT_DECODERS = {name: msgspec.json.Decoder(kind) for name, kind in FACTS.items()}
_BATCH_DECODERS = {topic: msgspec.json.Decoder(kind) for topic, kind in BATCHES.items()}


def encode_headers(writer: Writer, epoch: str) -> Headers:
    return [*FORMAT_HEADERS, ("writer", writer.encode()), ("epoch", epoch.encode())]


def with_sequence(headers: Headers, sequence: int) -> Headers:
    return [*headers, ("sequence", b"%d" % sequence)]


def with_trace(headers: Headers, record: Record) -> Headers:
    return [*headers, ("traceparent", record.traceparent.encode())] if record.traceparent else headers


def check_format(headers: Headers) -> dict[str, bytes]:
    """Returns the headers by name."""
    named = dict(headers)
    if (version := named.get("format")) not in _READABLE:
        raise ValueError(f"unknown format version {version.decode()!r}" if version else "no format version")
    return named


def decode_headers(headers: Headers) -> tuple[Writer, str, int | None]:
    """Returns the writer, its epoch, and the record's place in that epoch's sequence."""
    named = check_format(headers)
    writer, epoch, sequence = _WRITERS.get(named.get("writer")), named.get("epoch"), named.get("sequence")
    if writer is None or epoch is None:
        raise ValueError("its headers do not name a known writer and an epoch")
    return writer, epoch.decode(), None if sequence is None else int(sequence)


def encode_record(record: Record) -> tuple[bytes, bytes | None]:
    """Returns the key and the value."""
    key = f"{record.tag}/{record.id}".encode()
    value = None if record.fact is None else msgspec.json.encode(record.fact)
    # Structs do not check their fields, and one unreadable record would stop every reader for good.
    decode_record(key, value)
    return key, value


def decode_record(key: bytes | None, value: bytes | None, headers: Headers = ()) -> Record:
    name, slash, id = (key or b"").decode().partition("/")
    if not slash:
        raise ValueError(f"the key {name!r} is not TAG/ID")
    if (decoder := _FACT_DECODERS.get(name)) is None:
        raise ValueError(f"unknown tag {name!r}")
    if value is None:
        return Record(name, id, None)
    fact = decoder.decode(value)
    if fact.id != id:
        raise ValueError(f"the key has the id {id!r}, but the value has {fact.id!r}")
    for header, text in headers:
        if header == "traceparent" and text:
            # A damaged one only ends a trace, so it must not stop the reader.
            return Record(name, id, fact, text.decode("latin-1"))
    return Record(name, id, fact)


def encode_batch(batch: Batch) -> bytes:
    return msgspec.json.encode(batch)


def decode_batch(topic: Topic, value: bytes | None) -> Batch:
    batch = _BATCH_DECODERS[topic].decode(value or b"")
    items = tuple(item.as_sent() if isinstance(item, Proposal) else item for item in batch.items)
    return Batch(epoch=batch.epoch, items=items, sent_at=batch.sent_at)
