"""Strict decoding, and messages that say which field of which file."""

import logging
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, inspect

from moorage.model.duration import parse_duration
from moorage.model.errors import BadInput
from moorage.rules.errors import split_error
from moorage.rules.spelling import near_miss

T = TypeVar("T")

Percentage = Annotated[int, Meta(ge=0, le=100)]

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Place:
    """A field of a document. `place / "profiles" / 0` is a field within it."""

    source: str
    path: str = ""
    # Whether a warning is an error.
    strict: bool = False

    def __truediv__(self, step: str | int) -> "Place":
        path = f"{self.path}[{step}]" if isinstance(step, int) else f"{self.path}.{step}"
        return Place(self.source, path.removeprefix("."), self.strict)

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.source, self.path)))

    def error(self, problem: str) -> BadInput:
        return BadInput(f"{self}: {problem}")

    def warn(self, problem: str) -> None:
        if self.strict:
            raise self.error(problem)
        _log.warning("%s: %s", self, problem)


def quoted(value: object) -> str:
    """The user's text, short and with its control characters escaped."""
    return f"{value!r:.100}"


def suggestion(name: str, known: Collection[str]) -> str:
    return f" (did you mean {meant}?)" if (meant := near_miss(name, known)) else ""


def decode(content: object, kind: type[T], place: Place) -> T:
    """As Go decodes strictly: an unknown field is an error, null is the same as absent, and 2.0 is an integer."""
    try:
        return msgspec.convert(_known(content, inspect.type_info(kind), place), kind)
    except msgspec.ValidationError as error:
        problem, path = split_error(error)
        raise (place / path if path else place).error(problem) from None


def _known(content: object, kind: inspect.Type, place: Place) -> Any:
    # msgspec's own forbid_unknown_fields cannot reach the model's structs, which must accept any pod.
    match kind, content:
        case inspect.UnionType(types=(optional, _)), _:
            return _known(content, optional, place)
        case inspect.VarTupleType(item_type=item_kind), list(items):
            return [_known(item, item_kind, place / index) for index, item in enumerate(items)]
        case inspect.StructType(fields=fields), dict(values):
            kinds = {field.encode_name: field.type for field in fields}
            for name in values:
                if name not in kinds:
                    raise place.error(f"unknown field {quoted(name)}{suggestion(str(name), kinds)}")
            return {
                name: _known(value, kinds[name], place / name) for name, value in values.items() if value is not None
            }
        case inspect.IntType(), float(number) if number.is_integer():
            return int(number)
    return content


def seconds(duration: str, place: Place) -> float:
    try:
        return parse_duration(duration)
    except ValueError as error:
        raise place.error(str(error)) from None


def positive_seconds(duration: str | None, default: float, place: Place) -> float:
    if not (value := default if duration is None else seconds(duration, place)):
        raise place.error("must be longer than 0")
    return value


def refuse_repeats(keys: Iterable[Hashable], place: Place) -> None:
    """`place` is the list that the keys come from."""
    seen = set()
    for index, key in enumerate(keys):
        if key in seen:
            raise (place / index).error(f"{quoted(key)} is listed twice")
        seen.add(key)
