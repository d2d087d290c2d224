"""The check for misspelt fields never refuses a field that Kubernetes has."""

import importlib
import pkgutil
import re

from kubernetes_asyncio import client
from msgspec import inspect

import moorage.model
from moorage.model import admission_control
from moorage.model.adapters import OperatorObject
from moorage.model.meta import Object
from moorage.model.provisioning_requests import REQUEST_KINDS
from moorage.rules.known_kinds import KINDS, struct_for
from moorage.rules.spelling import mistake


def structs_in(info):
    if isinstance(info, inspect.StructType):
        return [info]
    inner = getattr(info, "types", None) or ([info.item_type] if hasattr(info, "item_type") else [])
    return [struct for option in inner for struct in structs_in(option)]


def pairs(info, model):
    """Each of our structs, beside the client library's model of the same thing."""
    yield info, model
    types = {model.attribute_map[name]: text for name, text in model.openapi_types.items()}
    for field in info.fields:
        # The library has one version of Kubernetes, and `workloadRef` was in 1.35 alone.
        for struct in structs_in(field.type) if field.encode_name != "workloadRef" else ():
            yield from pairs(struct, getattr(client, re.search(r"V1\w+", types[field.encode_name])[0]))


def test_no_real_field_is_taken_for_a_mistake():
    refused, undeclared = set(), 0
    for name, kind in KINDS.items():
        if kind.api_version.startswith("moorage.dev"):
            continue
        for info, model in pairs(
            inspect.type_info(kind),
            getattr(client, "ResourceV1ResourceClaim" if name == "ResourceClaim" else f"V1{name}"),
        ):
            declared = [field.encode_name for field in info.fields]
            for key in set(model.attribute_map.values()) - set(declared):
                undeclared += 1
                if mistake(info.cls, key, declared, closed=False):
                    refused.add((info.cls.__name__, key))
    assert undeclared > 500
    assert not refused, sorted(refused)


def test_no_real_kind_is_taken_for_a_mistake():
    real = {
        name.removeprefix("V1") for name in dir(client) if "kind" in getattr(getattr(client, name), "attribute_map", ())
    }
    others = {name for name in real - KINDS.keys() if not name.endswith("List")}
    assert {"ConfigMap", "Role", "Lease"} <= others
    assert [name for name in others if struct_for("v1", name)] == []


def test_every_object_of_the_model_is_loaded():
    for module in pkgutil.iter_modules(moorage.model.__path__):
        importlib.import_module(f"moorage.model.{module.name}")
    modelled = {kind for kind in Object.__subclasses__() if kind.__module__.startswith("moorage.model.")}
    # Only a real API server denies pods, and an operator's kinds are known from the configuration.
    denying = {kind for kind in modelled if kind.__module__ == admission_control.__name__}
    # Moorage makes its own requests for nodes.
    assert set(KINDS.values()) == modelled - denying - {OperatorObject, *REQUEST_KINDS}
