"""Tells a mistake from a field that Moorage has no use for.

The structs declare only what bears on a decision, and newer clusters add fields, so an unknown key is not wrong in
itself. It is wrong if it nearly spells a declared field, or is a scheduling field at the wrong indentation.
"""

from collections.abc import Collection

from moorage.model.pods import Resources
from moorage.model.selectors import LabelSelector

# fmt: off
_OFTEN_MISPLACED = frozenset({
    "affinity", "allocatable", "annotations", "capacity", "containers", "cpu", "initContainers", "labels", "limits",
    "matchExpressions", "matchLabels", "memory", "namespace", "nodeAffinity", "nodeName", "nodeSelector",
    "nodeSelectorTerms", "parallelism", "podAffinity", "podAntiAffinity",
    "preferredDuringSchedulingIgnoredDuringExecution", "priorityClassName", "replicas", "requests",
    "requiredDuringSchedulingIgnoredDuringExecution", "resources", "schedulerName", "schedulingGates", "taints",
    "tolerations", "topologySpreadConstraints", "unschedulable", "volumes",
})
# fmt: on
# People write labels and amounts straight into these, where they would mean "everything" and "nothing".
_CLOSED = (LabelSelector, Resources)
# By struct, the fields of Kubernetes that would be taken for mistakes. A test holds this against the API's own list.
_GENUINE = {
    "Attribute": {"bools", "ints", "strings", "versions"},
    "Resources": {"claims"},
    "StorageRequest": {"limits"},
    "StorageStatus": {"capacity"},
    "Taint": {"timeAdded"},
}


def mistake(struct: type, key: str, declared: Collection[str], *, closed: bool) -> str:
    """What is wrong with a key that `struct` does not declare, or nothing. With `closed`, any key is wrong."""
    if key in _GENUINE.get(struct.__name__, ()):
        return ""
    if meant := near_miss(key, declared):
        return f"unknown field; did you mean {meant}?"
    if key in _OFTEN_MISPLACED:
        return "this field does not belong here; check its indentation"
    if closed or struct in _CLOSED:
        return f"unknown field; expected one of {', '.join(declared)}"
    return ""


def near_miss(word: str, names: Collection[str]) -> str:
    """The name that `word` spells but for case, separators and a slip, or two in a long name."""
    plain = _plain(word)
    for slips in range(3):
        for name in names:
            if len(name) >= (0, 3, 8)[slips] and _within(plain, _plain(name), slips):
                return name
    return ""


def _plain(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "")


def _within(one: str, other: str, slips: int) -> bool:
    """A slip adds, drops or changes a letter, or swaps two."""
    if one == other:
        return True
    if not slips or abs(len(one) - len(other)) > slips:
        return False
    while one[:1] == other[:1]:
        one, other = one[1:], other[1:]
    rests = [(one[1:], other), (one, other[1:]), (one[1:], other[1:])]
    if one[:2] == other[1::-1]:
        rests.append((one[2:], other[2:]))
    return any(_within(*rest, slips - 1) for rest in rests)
