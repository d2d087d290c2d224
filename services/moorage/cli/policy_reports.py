"""The result of `moorage policies`."""

import inspect
from collections.abc import Iterator

import msgspec
from msgspec import inspect as types

from moorage.cli.output import table
from moorage.model.extension_points import QUEUE_POINTS
from moorage.model.policies import Policy, Registry
from moorage.placement.points import NodeFilter, NodeScore

_POINTS = QUEUE_POINTS | {"nodeFilter": NodeFilter, "nodeScore": NodeScore}
_NAMES = {"Str": "string", "Int": "integer", "Float": "number", "Bool": "boolean", "None": "null"}


class ArgumentReport(msgspec.Struct, frozen=True):
    name: str
    type: str
    required: bool
    default: object


class PolicyReport(msgspec.Struct, frozen=True):
    name: str
    points: list[str]
    summary: str
    module: str
    args: list[ArgumentReport]


def reports(registry: Registry) -> list[PolicyReport]:
    order = [*_POINTS, ""]
    found = map(_report, registry.policies.values())
    return sorted(found, key=lambda each: (order.index(next(iter(each.points), "")), each.name))


def sections(policies: list[PolicyReport]) -> Iterator[str]:
    yield table(
        ("POLICY", "POINT", "SUMMARY"),
        ((each.name, ", ".join(each.points) or "none", each.summary) for each in policies),
    )
    yield table(
        ("POLICY", "ARGUMENT", "DEFAULT", "TYPE"),
        (
            (each.name, arg.name, "required" if arg.required else msgspec.json.encode(arg.default).decode(), arg.type)
            for each in policies
            for arg in each.args
        ),
    )


def _report(policy: type[Policy]) -> PolicyReport:
    points = [name for name, point in _POINTS.items() if issubclass(policy, point)]
    summary = " ".join(inspect.cleandoc(policy.__doc__ or "").partition("\n\n")[0].split())
    try:
        info = types.type_info(policy)
    except (NameError, TypeError) as error:
        return PolicyReport(policy.__name__, points, f"Its fields cannot be read: {error}", policy.__module__, [])
    assert isinstance(info, types.StructType)
    args = [ArgumentReport(f.encode_name, _described(f.type, (policy,)), f.required, _default(f)) for f in info.fields]
    return PolicyReport(policy.__name__, points, summary, policy.__module__, args)


def _default(field: types.Field) -> object:
    if field.required:
        return None
    value = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
    return msgspec.to_builtins(value, enc_hook=repr)


def _described(info: types.Type, within: tuple[type, ...]) -> str:
    match info:
        case types.Metadata():
            return _described(info.type, within)
        case types.UnionType():
            return " or ".join(_described(each, within) for each in info.types)
        case types.LiteralType():
            return "|".join(map(str, info.values))
        case types.CollectionType():
            return f"[{_described(info.item_type, within)}]"
        case types.DictType():
            return f"map of {_described(info.value_type, within)}"
        case types.StructType() if info.cls not in within:
            fields = (f"{each.encode_name}: {_described(each.type, (*within, info.cls))}" for each in info.fields)
            return f"{{{', '.join(fields)}}}"
    name = type(info).__name__.removesuffix("Type")
    return _NAMES.get(name, name.lower())
