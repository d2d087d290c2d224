"""CustomResourceDefinitions, generated from the structs that read their objects."""

import inspect
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect as types

from moorage.model.meta import Object
from moorage.model.names import GROUP
from moorage.model.quantity import PATTERN, Quantity
from moorage.model.queues import ClusterQueue, LocalQueue, ResourceFlavor

_Schema = dict[str, Any]

_QUANTITY = types.type_info(Quantity)


class _Kind(NamedTuple):
    struct: type[Object]
    # Kueue's, after an "m", so that both can be installed.
    short_name: str
    # JSONPaths, by heading.
    columns: dict[str, str]


_KINDS = (
    _Kind(ResourceFlavor, "mrf", {"Node Labels": ".spec.nodeLabels"}),
    _Kind(
        ClusterQueue,
        "mcq",
        {"Cohort": ".spec.cohortName", "Strategy": ".spec.queueingStrategy", "Stop Policy": ".spec.stopPolicy"},
    ),
    _Kind(LocalQueue, "mlq", {"ClusterQueue": ".spec.clusterQueue", "Stop Policy": ".spec.stopPolicy"}),
)


def crds() -> list[dict[str, Any]]:
    return [_crd(kind) for kind in _KINDS]


def _crd(kind: _Kind) -> dict[str, Any]:
    struct = kind.struct
    schema = _schema(types.type_info(struct))
    # The server knows these three, and a CRD may say no more of them.
    own = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"}}
    schema["properties"] |= own
    columns = [{"name": name, "type": "string", "jsonPath": path} for name, path in kind.columns.items()]
    age = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{struct.plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced" if struct.namespaced else "Cluster",
            "names": {
                "kind": struct.__name__,
                "singular": struct.__name__.lower(),
                "plural": struct.plural,
                "shortNames": [kind.short_name],
                "categories": ["moorage"],
            },
            "versions": [
                {
                    "name": struct.api_version.partition("/")[2],
                    "served": True,
                    "storage": True,
                    "additionalPrinterColumns": [*columns, age],
                    "schema": {"openAPIV3Schema": schema},
                }
            ],
        },
    }


def _schema(info: types.Type) -> _Schema:
    """A structural schema, which msgspec's own JSON Schema is not."""
    match info:
        case types.StructType():
            return _struct(info)
        case types.UnionType():
            return _union(info)
        case types.DictType(value_type=types.AnyType()):
            return {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        case types.DictType():
            values = _schema(info.value_type)
            return _given(
                type="object", minProperties=info.min_length, maxProperties=info.max_length, additionalProperties=values
            )
        case types.VarTupleType():
            items = _schema(info.item_type)
            return _given(type="array", minItems=info.min_length, maxItems=info.max_length, items=items)
        case types.LiteralType():
            return {"type": "string", "enum": list(info.values)}
        case types.StrType():
            return _given(type="string", minLength=info.min_length, maxLength=info.max_length, pattern=info.pattern)
        case types.IntType():
            return _given(type="integer", format="int64", minimum=info.ge, maximum=info.le)
        case types.BoolType():
            return {"type": "boolean"}
    raise TypeError(f"a CRD cannot hold {info}")


def _struct(info: types.StructType) -> _Schema:
    properties = {}
    for field in info.fields:
        if issubclass(info.cls, Object) and field.name == "metadata":
            continue
        schema = properties[field.encode_name] = _schema(field.type)
        # The server fills these in, so that `kubectl get` shows what is in force.
        if isinstance(field.default, str | int) and field.default:
            schema["default"] = field.default
        elif issubclass(info.cls, Object) and isinstance(field.default, msgspec.Struct):
            schema["default"] = {}
    required = [field.encode_name for field in info.fields if field.required and field.encode_name in properties]
    description = inspect.cleandoc(info.cls.__doc__) if info.cls.__doc__ else None
    return _given(description=description, type="object", required=required or None, properties=properties)


def _union(info: types.UnionType) -> _Schema:
    # The server drops a null, which comes to the same as None.
    members = tuple(member for member in info.types if not isinstance(member, types.NoneType))
    if types.UnionType(members) == _QUANTITY:
        return _quantity()
    if len(members) > 1:
        raise TypeError(f"a CRD cannot hold {info}")
    return _schema(members[0])


def _quantity() -> _Schema:
    """int-or-string would refuse a bare 0.5. So this has no type, and each rule holds for the type it is about."""
    return {
        "description": "A quantity that is not negative, such as 2, 0.5, 500m or 1.5Gi.",
        "x-kubernetes-preserve-unknown-fields": True,
        "pattern": PATTERN.replace("[+-]?", "[+]?", 1),
        "minimum": 0,
        "maxItems": 0,
        "maxProperties": 0,
        "not": {"enum": [True, False, [], {}]},
    }


def _given(**keywords: object) -> _Schema:
    return {name: value for name, value in keywords.items() if value is not None}
