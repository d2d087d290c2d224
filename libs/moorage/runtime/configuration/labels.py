"""Checks of label keys and node selectors. The API server makes them for a pod, but never sees a configuration."""

import re

from moorage.model.affinity import NodeAffinity
from moorage.model.selectors import NodeSelectorTerm, Requirement
from moorage.runtime.configuration.fields import Place, quoted

_NAME = r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_KEY = re.compile(rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_NAME}")
_VALUE = re.compile(f"({_NAME})?")


def check_key(key: str, place: Place) -> None:
    if not _KEY.fullmatch(key):
        raise place.error(f"{quoted(key)} is not a qualified name such as example.com/name")


def check_node_affinity(affinity: NodeAffinity, place: Place) -> None:
    required = place / "requiredDuringSchedulingIgnoredDuringExecution" / "nodeSelectorTerms"
    for index, term in enumerate(affinity.required.node_selector_terms if affinity.required else ()):
        _check_term(term, required / index)
    for index, preferred in enumerate(affinity.preferred):
        _check_term(
            preferred.preference, place / "preferredDuringSchedulingIgnoredDuringExecution" / index / "preference"
        )


def _check_term(term: NodeSelectorTerm, place: Place) -> None:
    for index, requirement in enumerate(term.match_expressions):
        _check_expression(requirement, place / "matchExpressions" / index)
    for index, requirement in enumerate(term.match_fields):
        if requirement.operator not in ("In", "NotIn") or len(requirement.values) != 1:
            raise (place / "matchFields" / index).error("must be In or NotIn with one value")


def _check_expression(requirement: Requirement, place: Place) -> None:
    check_key(requirement.key, place / "key")
    operator, values = requirement.operator, requirement.values
    for index, value in enumerate(values):
        if not _VALUE.fullmatch(value):
            raise (place / "values" / index).error(f"{quoted(value)} is not a label value")
    match operator:
        case "In" | "NotIn" if not values:
            raise (place / "values").error(f"{operator} needs at least one value")
        case "Exists" | "DoesNotExist" if values:
            raise (place / "values").error(f"{operator} takes no values")
        case "Gt" | "Lt" if len(values) != 1 or not values[0].isdigit() or int(values[0]) >= 2**63:
            raise (place / "values").error(f"{operator} needs one value, an integer")
