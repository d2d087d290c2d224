"""Builds masks of the nodes that fail a selector, or whose taints repel a pod.

A mask is a column that is nonzero for the nodes that it marks, which here are the nodes that fail. So `nowhere` refuses
no node, and `everywhere` refuses all. Python tests each distinct label value or set of taints once, and the kernel
copies the result to the nodes that have it.
"""

from array import array
from bisect import bisect
from collections.abc import Iterable
from functools import reduce
from math import inf

from moorage.events.facts import Node
from moorage.model.selectors import NodeSelector, NodeSelectorTerm, Requirement, Selector, int64
from moorage.model.taints import Taint, Toleration, repels
from moorage.placement.index.node_table import Attribute, Ints, NodeTable
from moorage.placement.kernel import kernel


def nowhere(table: NodeTable) -> Ints:
    return table.remember("nowhere", lambda: table.ints(0))


def everywhere(table: NodeTable) -> Ints:
    return table.remember("everywhere", lambda: table.ints(1))


def any_of(table: NodeTable, masks: Iterable[Ints]) -> Ints:
    rest = iter(masks)
    return nowhere(table) if (first := next(rest, None)) is None else reduce(kernel.either, rest, first)


def names(table: NodeTable) -> Attribute:
    return table.attribute("name", lambda node: node.id)


def taints(table: NodeTable) -> Attribute:
    return table.attribute("taints", _taints)


def cordons(table: NodeTable) -> Attribute:
    return table.attribute("cordoned", _cordoned)


def unreadable(table: NodeTable) -> Ints:
    return table.attribute("unreadable", lambda node: node.unreadable or None).ids


def undeclared(table: NodeTable, features: tuple[str, ...]) -> Ints:
    """Nodes that do not declare all these features."""
    declared = table.attribute("features", lambda node: node.features or None)
    return kernel.lookup(declared.ids, array("i", [not set(features).issubset(each or ()) for each in declared.values]))


def _taints(node: Node) -> tuple[Taint, ...] | None:
    return node.taints or None


def _cordoned(node: Node) -> bool | None:
    return node.cordoned or None


def failing(attribute: Attribute, requirement: Requirement) -> Ints:
    if requirement.operator in ("Gt", "Lt"):
        verdicts = array("i", [1]) * len(attribute.values)
        if len(requirement.values) == 1 and (bound := int64(requirement.values[0])) is not None:
            numbers = attribute.numbers()
            above, below = numbers[bisect(numbers, (bound, inf)) :], numbers[: bisect(numbers, (bound, -1))]
            for _, id in above if requirement.operator == "Gt" else below:
                verdicts[id] = 0
    else:
        # A label may have a different value on every node. All values that the requirement does not list get the same
        # verdict, so only the listed ones and a missing label need to be tested.
        verdicts = array("i", [requirement.operator in ("In", "DoesNotExist")]) * len(attribute.values)
        verdicts[0] = not requirement.accepts(None)
        for value in requirement.values if requirement.operator in ("In", "NotIn") else ():
            if value in attribute.values:
                verdicts[attribute.values[value]] = requirement.operator == "NotIn"
    return kernel.lookup(attribute.ids, verdicts)


def not_named(table: NodeTable, *node_names: str) -> Ints:
    return failing(names(table), Requirement("metadata.name", "In", node_names))


def some_label_fails(table: NodeTable, selector: Selector) -> Ints:
    return any_of(table, (failing(table.label(requirement.key), requirement) for requirement in selector))


def failing_term(table: NodeTable, term: NodeSelectorTerm) -> Ints:
    if not (term.match_expressions or term.match_fields):
        return everywhere(table)
    by_name = (failing(names(table), requirement) for requirement in term.match_fields)
    return any_of(table, (some_label_fails(table, term.match_expressions), *by_name))


def no_term_holds(table: NodeTable, selector: NodeSelector) -> Ints:
    return reduce(kernel.both, (failing_term(table, term) for term in selector.node_selector_terms), everywhere(table))


# The masks below are cached until a node changes, because many pods ask for the same ones.


def failing_labels(table: NodeTable, selector: Selector) -> Ints:
    return table.remember(selector, lambda: some_label_fails(table, selector))


def lacking(table: NodeTable, *keys: str) -> Ints:
    """Nodes that lack at least one of these labels."""
    return table.remember(("lacking", keys), lambda: any_of(table, (kernel.below(table.label(k).ids, 1) for k in keys)))


def failing_terms(table: NodeTable, selector: NodeSelector | None) -> Ints:
    return nowhere(table) if selector is None else table.remember(selector, lambda: no_term_holds(table, selector))


def unmatched(table: NodeTable, selector: Selector, affinity: NodeSelector | None) -> Ints:
    """Nodes that fail a pod's nodeSelector or its required node affinity."""
    if affinity is None:
        return failing_labels(table, selector)
    return table.remember(
        ("unmatched", selector, affinity),
        lambda: kernel.either(failing_labels(table, selector), failing_terms(table, affinity)),
    )


def repelling(table: NodeTable, tolerations: tuple[Toleration, ...]) -> Ints:
    """Nodes with a taint that keeps off a pod with these tolerations."""

    def mask() -> Ints:
        verdicts = array("i", [repels(each or (), tolerations) is not None for each in taints(table).values])
        return kernel.lookup(taints(table).ids, verdicts) if any(verdicts) else nowhere(table)

    return table.remember(("repelling", tolerations), mask)
