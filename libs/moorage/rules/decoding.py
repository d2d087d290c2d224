"""From a raw mapping to a struct, part by part, so that a fault is named by its exact path.

Each type gets a function, made once. Structs are built from the leaves up, and each is checked and given its defaults
as it is built. Parts that repeat are decoded once and shared.
"""

import re
from collections.abc import Callable
from datetime import datetime
from functools import cache, lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from moorage.model.affinity import Affinity
from moorage.model.meta import Object, ObjectMeta, Struct
from moorage.model.names import API_VERSION
from moorage.model.pods import Container, PodSpec, Resources
from moorage.model.profiles import ProfileSpec
from moorage.model.taints import Toleration
from moorage.rules.errors import FieldError, UnknownValue, described, split_error
from moorage.rules.field_validation import RULES, check_quantity
from moorage.rules.spelling import mistake
from moorage.rules.struct_defaults import completed

Decode = Callable[[Any], Any]
T = TypeVar("T", bound=Struct)

_SHARED = (PodSpec, Container, Resources, Affinity, Toleration)
# In bytes. The webhook decodes what any tenant sends, and must not keep large parts after their objects have gone.
_LARGEST_SHARED = 16 * 1024
_ENVELOPE = ("apiVersion", "kind", "status")
_QUANTITY = {inspect.StrType, inspect.IntType, inspect.FloatType}


def decode(content: dict[str, Any], kind: type[T]) -> T:
    """Decodes a whole object, or a part of one such as a PodSpec. Raises FieldError."""
    # Moorage declares every field of its own kinds, so in those any unknown field is a mistake.
    decoded: T = _struct(kind, issubclass(kind, Object) and kind.api_version == API_VERSION)(content)
    return decoded


def _decoder(info: inspect.Type, closed: bool) -> Decode | None:
    """None where msgspec's own check is enough."""
    match info:
        case inspect.StructType(cls=cls):
            return _struct(cls, closed and cls is not ObjectMeta)
        case inspect.UnionType(types=types):
            if {type(option) for option in types} >= _QUANTITY:
                return check_quantity
            options = [option for option in types if not isinstance(option, inspect.NoneType)]
            return _decoder(options[0], closed) if len(options) == 1 else None
        case inspect.VarTupleType(item_type=item):
            return _sequence(_decoder(item, closed) or _unchanged)
        case inspect.DictType(value_type=value):
            return _mapping(_decoder(value, closed) or _unchanged)
        case inspect.LiteralType(values=values):
            return _choice(values)
        case inspect.StrType():
            return _text
        case inspect.IntType():
            return _integer
        case inspect.DateTimeType():
            return _time
    return None


@cache
def _struct(cls: type, closed: bool) -> Decode:
    info = inspect.type_info(cls)
    assert isinstance(info, inspect.StructType)
    fields = {field.encode_name: _decoder(field.type, closed) for field in info.fields}
    if cls is ProfileSpec:
        # It is a patch, whose nulls must stay.
        fields["podSpec"] = None
    # To Kubernetes, an empty choice is one not made.
    choices = {field.encode_name for field in info.fields if isinstance(field.type, inspect.LiteralType)}
    rule = RULES.get(cls)

    @lru_cache(maxsize=1024)
    def fault(key: str) -> str:
        return "" if issubclass(cls, Object) and key in _ENVELOPE else mistake(cls, key, fields, closed=closed)

    def build(raw: Any) -> Any:
        if type(raw) is not dict:
            raise FieldError(f"expected a mapping, got {described(raw)}")
        parts = {}
        try:
            for key, value in raw.items():
                if value is None:
                    continue
                if key not in fields:
                    if fault(key):
                        raise FieldError(fault(key))
                elif value != "" or key not in choices:
                    part = fields[key]
                    parts[key] = part(value) if part else value
        except FieldError as error:
            raise error.under(key) from None
        try:
            struct: object = msgspec.convert(parts, cls)
        except msgspec.ValidationError as error:
            raise _reworded(*split_error(error), parts) from None
        if rule:
            rule(struct)
        return completed(struct)

    return _shared(build) if cls in _SHARED else build


def _shared(build: Decode) -> Decode:
    recent: dict[bytes, Any] = {}

    def share(raw: Any) -> Any:
        key = msgspec.json.encode(raw)
        if len(key) > _LARGEST_SHARED:
            return build(raw)
        if key not in recent:
            if len(recent) >= 4096:
                recent.clear()
            recent[key] = build(raw)
        return recent[key]

    return share


def _reworded(problem: str, field: str, parts: dict[str, Any]) -> FieldError:
    if not field:
        missing = re.fullmatch(r"Object missing required field `(.*)`", problem)
        return FieldError("is required", missing[1]) if missing else FieldError(problem)
    problem = problem.replace("`", "").replace(" | null", "").replace("Expected", "expected")
    if ", got " in problem and field in parts:
        problem = f"{problem.partition(', got ')[0]}, got {described(parts[field])}"
    return FieldError(problem, field)


def _sequence(item: Decode) -> Decode:
    def build(raw: Any) -> list[Any]:
        if type(raw) is not list:
            raise FieldError(f"expected a list, got {described(raw)}")
        items: list[Any] = []
        try:
            for value in raw:
                items.append(item(value))
        except FieldError as error:
            raise error.under(len(items)) from None
        return items

    return build


def _mapping(item: Decode) -> Decode:
    def build(raw: Any) -> dict[str, Any]:
        if type(raw) is not dict:
            raise FieldError(f"expected a mapping, got {described(raw)}")
        items = {}
        try:
            for key, value in raw.items():
                if value is not None:
                    items[key] = item(value)
                elif item is _text:
                    # A label with nothing after its colon is there, and empty.
                    items[key] = ""
        except FieldError as error:
            raise error.under(key) from None
        return items

    return build


def _choice(values: tuple[Any, ...]) -> Decode:
    def check(raw: Any) -> Any:
        if raw not in values:
            raise UnknownValue(f"expected one of {', '.join(sorted(filter(None, values)))}, got {described(raw)}")
        return raw

    return check


def _text(raw: Any) -> str:
    if type(raw) is not str:
        hint = "; put it in quotes" if isinstance(raw, int | float) else ""
        raise FieldError(f"expected text, got {described(raw)}{hint}")
    return raw


def _integer(raw: Any) -> int:
    # Helm and data tools write 80.0 and 1e+06, and kubectl takes them.
    if type(raw) is int or (type(raw) is float and raw.is_integer()):
        return int(raw)
    raise FieldError(f"expected a whole number, got {described(raw)}")


def _time(raw: Any) -> datetime:
    try:
        time = msgspec.convert(raw, datetime)
        if time.tzinfo:
            return time
    except msgspec.ValidationError:
        pass
    raise FieldError(f"expected a time such as 2026-01-31T09:00:00Z, got {described(raw)}")


def _unchanged(raw: Any) -> Any:
    return raw
