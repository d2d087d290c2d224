"""Changes a resource claim in Kubernetes' protobuf encoding, which leaves every other byte of it as it is.

The API server compares its opaque parameters as bytes, and encodes them afresh for any write that comes as JSON.
So if a client has stored them with spaces, every such write seems to change an immutable field, and is refused.
"""

from collections.abc import Callable, Iterable, Iterator

from moorage.events.writes import PatchClaim, ReserveClaim

PROTOBUF = "application/vnd.kubernetes.protobuf"

_MAGIC = b"k8s\0"
# The numbers of fields: of the envelope, of the claim, of its metadata, of its status, and of a reservation.
_OBJECT = 2
_METADATA, _STATUS = 1, 3
_VERSION, _ANNOTATIONS, _FINALIZERS = 6, 12, 14
_RESERVED_FOR = 2
_RESOURCE, _NAME, _UID = 3, 4, 5
# The wire type of a string or a message. The only other that these messages use is that of an integer.
_DELIMITED = 2


def patched(stored: bytes, write: PatchClaim | ReserveClaim) -> bytes:
    """The body of a PUT that does what `write` does. `stored` is the claim as the server has sent it."""

    def change(claim: bytes) -> bytes:
        claim = _within(claim, _METADATA, lambda metadata: _set(metadata, _VERSION, [write.version.encode()]))
        if isinstance(write, PatchClaim):
            return _within(claim, _METADATA, lambda metadata: _patched_metadata(metadata, write))
        return _within(claim, _STATUS, lambda status: _patched_status(status, write))

    return _MAGIC + _within(stored.removeprefix(_MAGIC), _OBJECT, change)


def _patched_metadata(metadata: bytes, write: PatchClaim) -> bytes:
    # Of two entries of a map that have one key, the later counts.
    entries = (_field(_ANNOTATIONS, _strings({1: key, 2: value})) for key, value in write.annotations.items())
    return _set(metadata, _FINALIZERS, (each.encode() for each in write.finalizers)) + b"".join(entries)


def _patched_status(status: bytes, write: ReserveClaim) -> bytes:
    removed = {uid.encode() for uid in write.removed}
    kept = (each for each in _values(status, _RESERVED_FOR) if removed.isdisjoint(_values(each, _UID)))
    added = (_strings({_RESOURCE: each.resource, _NAME: each.name, _UID: each.uid}) for each in write.added)
    return _set(status, _RESERVED_FOR, (*kept, *added))


def _values(message: bytes, number: int) -> list[bytes]:
    return [value for own, value, _ in _fields(message) if own == number]


def _within(message: bytes, number: int, change: Callable[[bytes], bytes]) -> bytes:
    return b"".join(_field(own, change(value)) if own == number else whole for own, value, whole in _fields(message))


def _set(message: bytes, number: int, values: Iterable[bytes]) -> bytes:
    others = (whole for own, _, whole in _fields(message) if own != number)
    return b"".join((*others, *(_field(number, value) for value in values)))


def _strings(by_number: dict[int, str]) -> bytes:
    return b"".join(_field(number, text.encode()) for number, text in by_number.items())


def _field(number: int, value: bytes) -> bytes:
    return _varint(number << 3 | _DELIMITED) + _varint(len(value)) + value


def _fields(message: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each field's number, its value unless that is an integer, and its whole encoding."""
    end = 0
    while (start := end) < len(message):
        tag, end = _read_varint(message, start)
        size, value_at = _read_varint(message, end)
        end = value_at + (size if tag & 7 == _DELIMITED else 0)
        yield tag >> 3, message[value_at:end], message[start:end]


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _read_varint(data: bytes, start: int) -> tuple[int, int]:
    """The number, and where it ends."""
    end = next(index for index in range(start, len(data)) if data[index] < 0x80) + 1
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(data[start:end])), end
