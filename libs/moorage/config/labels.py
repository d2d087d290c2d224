"""Checks of label keys and node selectors. The API server makes them for a pod, but never sees a configuration."""

from moorage.config.fields import Place, quoted
from moorage.model.affinity import PREFERRED_FIELD, REQUIRED_FIELD, NodeAffinity
from moorage.model.selectors import LabelSelector, NodeSelectorTerm, Requirement
from moorage.rules.field_validation import LABEL_WORD, is_label_key, values_fault


def check_key(key: str, place: Place) -> None:
    if not is_label_key(key):
        raise place.error(f"{quoted(key)} is not a qualified name such as example.com/name")


def check_labels(labels: dict[str, str], place: Place) -> None:
    for key, value in labels.items():
        check_key(key, place)
        if value and not LABEL_WORD.fullmatch(value):
            raise (place / key).error(f"{quoted(value)} is not a label value")


def check_label_selector(selector: LabelSelector, place: Place) -> None:
    check_labels(selector.match_labels, place / "matchLabels")
    for index, requirement in enumerate(selector.match_expressions):
        here = place / "matchExpressions" / index
        if requirement.operator in ("Gt", "Lt"):
            raise (here / "operator").error(f"{requirement.operator} is for node affinity only")
        _check_expression(requirement, here)


def check_node_affinity(affinity: NodeAffinity, place: Place) -> None:
    required = place / REQUIRED_FIELD / "nodeSelectorTerms"
    for index, term in enumerate(affinity.required.node_selector_terms if affinity.required else ()):
        _check_term(term, required / index)
    for index, preferred in enumerate(affinity.preferred):
        _check_term(preferred.preference, place / PREFERRED_FIELD / index / "preference")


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
        if value and not LABEL_WORD.fullmatch(value):
            raise (place / "values" / index).error(f"{quoted(value)} is not a label value")
    if operator in ("Gt", "Lt") and (len(values) != 1 or not values[0].isdigit() or int(values[0]) >= 2**63):
        raise (place / "values").error(f"{operator} needs one value, an integer")
    if fault := values_fault(requirement):
        raise (place / "values").error(fault)
