"""How a pod asks for nodes, and for company."""

from typing import Annotated, Literal

from msgspec import Meta, field

from moorage.model.meta import Struct
from moorage.model.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement

REQUIRED_FIELD = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED_FIELD = "preferredDuringSchedulingIgnoredDuringExecution"

Weight = Annotated[int, Meta(ge=1, le=100)]
Positive = Annotated[int, Meta(ge=1, le=2**31 - 1)]


class PreferredNodes(Struct, frozen=True):
    weight: Weight
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinity(Struct, frozen=True):
    required: NodeSelector | None = field(default=None, name=REQUIRED_FIELD)
    preferred: tuple[PreferredNodes, ...] = field(default=(), name=PREFERRED_FIELD)

    def on_node(self, name: str) -> "NodeAffinity":
        """The same affinity, which only the node with this name can meet."""
        named = Requirement("metadata.name", "In", (name,))
        terms = self.required.node_selector_terms if self.required else (NodeSelectorTerm((), (named,)),)
        # An empty term matches no node, so it must stay empty.
        narrowed = (
            NodeSelectorTerm(term.match_expressions, tuple(dict.fromkeys((*term.match_fields, named))))
            if term.match_expressions or term.match_fields
            else term
            for term in terms
        )
        return NodeAffinity(NodeSelector(tuple(narrowed)), self.preferred)


class PodAffinityTerm(Struct, frozen=True):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PreferredPods(Struct, frozen=True):
    weight: Weight
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Struct, frozen=True):
    required: tuple[PodAffinityTerm, ...] = field(default=(), name=REQUIRED_FIELD)
    preferred: tuple[PreferredPods, ...] = field(default=(), name=PREFERRED_FIELD)


class Affinity(Struct, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()

    @property
    def pod_terms(self) -> list[PodAffinityTerm]:
        """Of affinity and anti-affinity, both required and preferred."""
        return [
            term
            for terms in (self.pod_affinity, self.pod_anti_affinity)
            for term in (*terms.required, *(each.pod_affinity_term for each in terms.preferred))
        ]


class TopologySpreadConstraint(Struct, frozen=True):
    max_skew: Positive
    topology_key: str
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    label_selector: LabelSelector | None = None
    min_domains: Positive | None = None
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"
    match_label_keys: tuple[str, ...] = ()
