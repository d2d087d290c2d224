"""How a workload lies in its topology, as `explain`, the audit stream and `simulate` report it."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from moorage.events.admissions import Admission, Grant
from moorage.model.topology import Spanned
from moorage.state.dropped_slots import kept_nodes

# Gives the labels of a node, or none if it has gone.
Labels = Callable[[str], Mapping[str, str]]


def spanned(labels_of: Labels, grants: Sequence[Grant], nodes: Iterable[Iterable[str]]) -> tuple[Spanned, ...]:
    """One entry for each pod set that has a topology and nodes. `nodes` are given by pod set."""
    found = []
    for grant, names in zip(grants, nodes, strict=False):
        if (topology := grant.topology) and (known := [*filter(None, map(labels_of, set(names)))]):
            levels = topology.levels
            paths = [tuple(labels.get(level, "") for level in levels) for labels in known]
            domains = {level: len({path[:depth] for path in paths}) for depth, level in enumerate(levels, 1)}
            within = {level: value for level, value in zip(levels, paths[0], strict=True) if domains[level] == 1}
            found.append(Spanned(grant.pod_set_name, topology.name, domains, within))
    return tuple(found)


def spanned_by(labels_of: Labels, admission: Admission) -> tuple[Spanned, ...]:
    return spanned(labels_of, admission.grants, map(kept_nodes, admission.slots))
