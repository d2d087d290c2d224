"""Makes a value of any message type with every field set, so that new types and fields are covered unasked."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from msgspec import inspect


def sample(kind):
    return _fill(inspect.type_info(kind))


def _struct(info):
    """A field is left at its default where the struct's own rules refuse the sample."""
    values = {field.name: _fill(field.type) for field in info.fields if field.required}
    for field in info.fields:
        more = values | {field.name: _fill(field.type)}
        with suppress(ValueError):
            info.cls(**more)
            values = more
    return info.cls(**values)


def _fill(info):
    match info:
        case inspect.StructType():
            return _struct(info)
        case inspect.UnionType():
            # A quantity is text or a number, but not just any text.
            if any(isinstance(member, inspect.IntType) for member in info.types):
                return 3
            return _fill(next(member for member in info.types if not isinstance(member, inspect.NoneType)))
        case inspect.LiteralType():
            return info.values[-1]
        case inspect.DictType():
            return {_fill(info.key_type): _fill(info.value_type)}
        case inspect.VarTupleType():
            return (_fill(info.item_type),)
        case inspect.TupleType():
            return tuple(_fill(item) for item in info.item_types)
        case inspect.IntType() if info.le is not None:
            return info.le
        case inspect.StrType() if info.pattern:
            return next((text for text in ("a", "1") if re.search(info.pattern, text)), "a")
    return {
        inspect.AnyType: {"any": [1]},
        inspect.StrType: 'a/"é"\n船',
        inspect.BytesType: b"\x00\xff",
        inspect.IntType: 2**62 + 1,
        inspect.FloatType: 0.1,
        inspect.BoolType: True,
        inspect.DateTimeType: datetime(2026, 1, 2, tzinfo=UTC),
    }[type(info)]
