"""Label selectors and node selectors."""

import re
from collections.abc import Mapping
from typing import Literal

from moorage.model.meta import Struct

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Requirement(Struct, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """`value` is None where the label is missing."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        have, bound = int64(value), int64(self.values[0] if len(self.values) == 1 else None)
        if have is None or bound is None:
            return False
        return have > bound if self.operator == "Gt" else have < bound


def int64(text: str | None) -> int | None:
    return int(text) if text and _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


# All must hold, so an empty selector matches everything. Hashable, unlike a LabelSelector.
Selector = tuple[Requirement, ...]


def weight_of(selector: Selector | None) -> int:
    """How many keys and values it has, which is what it costs to test."""
    return sum(1 + len(requirement.values) for requirement in selector or ())


def having(labels: Mapping[str, str]) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items())) if labels else ()


def matches(selector: Selector | None, labels: Mapping[str, str]) -> bool:
    """No selector at all matches nothing."""
    return selector is not None and all(requirement.accepts(labels.get(requirement.key)) for requirement in selector)


# Stands in an index of labels for selectors that insist on none.
ANY_LABEL = ("", "")


def anchors(selector: Selector) -> list[tuple[str, str]]:
    """Labels to index a selector under: whatever it matches has one of them."""
    for requirement in selector:
        if requirement.operator == "In":
            return [(requirement.key, value) for value in dict.fromkeys(requirement.values)]
    return [ANY_LABEL]


class LabelSelector(Struct, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


def flatten(selector: LabelSelector | None) -> Selector | None:
    return None if selector is None else having(selector.match_labels) + selector.match_expressions


class NodeSelectorTerm(Struct, frozen=True):
    match_expressions: Selector = ()
    match_fields: Selector = ()


class NodeSelector(Struct, frozen=True):
    """Any one term must hold. An empty term matches nothing."""

    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()

    def accepts(self, name: str, labels: Mapping[str, str]) -> bool:
        return any(
            (term.match_expressions or term.match_fields)
            and matches(term.match_expressions, labels)
            and all(requirement.accepts(name) for requirement in term.match_fields)
            for term in self.node_selector_terms
        )
