"""CustomResourceDefinitions, generated from the structs that read their objects."""

import inspect
from copy import deepcopy
from typing import NamedTuple

import msgspec
from msgspec import inspect as types

from moorage.model.meta import Json, Object
from moorage.model.names import GROUP
from moorage.model.profiles import PlacementProfile
from moorage.model.quantity import PATTERN, Quantity
from moorage.model.queue_status import CohortStatus, LocalQueueStatus, QueueStatus
from moorage.model.queues import ClusterQueue, Cohort, LocalQueue, ResourceFlavor, WorkloadPriorityClass
from moorage.model.topology import Topology
from moorage.rules.crd_rules import KEYWORDS, RULES

_QUANTITY = types.type_info(Quantity)


class _Column(NamedTuple):
    name: str
    path: str
    type: str = "string"
    # Shown only with -o wide.
    wide: bool = False


class _Kind(NamedTuple):
    struct: type[Object]
    # Kueue's, or the kind's initials, after an "m", so that both can be installed.
    short_name: str
    columns: tuple[_Column, ...]
    status: type | None = None


_QUEUE_COLUMNS = (
    _Column("Active", '.status.conditions[?(@.type=="Active")].status'),
    _Column("Pending", ".status.pendingWorkloads", "integer"),
    _Column("Admitted", ".status.admittedWorkloads", "integer"),
    _Column("Stop Policy", ".spec.stopPolicy", wide=True),
)
_SHARE = _Column("Share", ".status.fairSharing.weightedShare", "integer", wide=True)
_AGE = _Column("Age", ".metadata.creationTimestamp", "date")
_KINDS = (
    _Kind(
        ResourceFlavor,
        "mrf",
        (_Column("Node Labels", ".spec.nodeLabels"), _Column("Autoscaled", ".spec.autoscaled", "boolean")),
    ),
    _Kind(Topology, "mtopo", (_Column("Levels", ".spec.levels"),)),
    _Kind(
        ClusterQueue,
        "mcq",
        (_Column("Cohort", ".spec.cohortName"), _Column("Strategy", ".spec.queueingStrategy"), *_QUEUE_COLUMNS, _SHARE),
        QueueStatus,
    ),
    _Kind(LocalQueue, "mlq", (_Column("ClusterQueue", ".spec.clusterQueue"), *_QUEUE_COLUMNS), LocalQueueStatus),
    _Kind(Cohort, "mco", (_Column("Parent", ".spec.parentName"), _SHARE), CohortStatus),
    _Kind(WorkloadPriorityClass, "mwpc", (_Column("Value", ".value", "integer"),)),
    _Kind(
        PlacementProfile,
        "mpp",
        (_Column("Pods", ".spec.podSelector"), _Column("Namespaces", ".spec.namespaceSelector", wide=True)),
    ),
)


def crds() -> list[Json]:
    return [_crd(kind) for kind in _KINDS]


def _crd(kind: _Kind) -> Json:
    struct = kind.struct
    schema = _schema(types.type_info(struct))
    # The server knows these three, and a CRD may say no more of them.
    own = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"}}
    schema["properties"] |= own
    if kind.status:
        schema["properties"]["status"] = _schema(types.type_info(kind.status))
    columns = [
        _given(name=column.name, type=column.type, jsonPath=column.path, priority=1 if column.wide else None)
        for column in (*kind.columns, _AGE)
    ]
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
                    "additionalPrinterColumns": columns,
                    **({"subresources": {"status": {}}} if kind.status else {}),
                    "schema": {"openAPIV3Schema": schema},
                }
            ],
        },
    }


def _schema(info: types.Type) -> Json:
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
        case types.DateTimeType():
            return {"type": "string", "format": "date-time"}
    raise TypeError(f"a CRD cannot hold {info}")


def _struct(info: types.StructType) -> Json:
    properties = {}
    for field in info.fields:
        if issubclass(info.cls, Object) and field.name == "metadata":
            continue
        schema = properties[field.encode_name] = _schema(field.type) | deepcopy(
            KEYWORDS.get((info.cls, field.name), {})
        )
        # The server fills these in, so that `kubectl get` shows what is in force.
        if isinstance(field.default, str | int) and field.default:
            schema["default"] = field.default
        elif issubclass(info.cls, Object) and isinstance(field.default, msgspec.Struct):
            schema["default"] = {}
    required = [field.encode_name for field in info.fields if field.required and field.encode_name in properties]
    description = inspect.cleandoc(info.cls.__doc__) if info.cls.__doc__ else None
    rules = [{"rule": rule, "message": message} for message, rule in RULES.get(info.cls, {}).items()]
    whole = _given(description=description, type="object", required=required or None, properties=properties)
    return whole | {"x-kubernetes-validations": rules} if rules else whole


def _union(info: types.UnionType) -> Json:
    # The server drops a null, which comes to the same as None.
    members = tuple(member for member in info.types if not isinstance(member, types.NoneType))
    if types.UnionType(members) == _QUANTITY:
        return _quantity()
    if len(members) > 1:
        raise TypeError(f"a CRD cannot hold {info}")
    return _schema(members[0])


def _quantity() -> Json:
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


def _given(**keywords: object) -> Json:
    return {name: value for name, value in keywords.items() if value is not None}
