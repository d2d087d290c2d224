"""A pod as filters and scores see it. What holds for one pod holds for all the pods of its shape."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, Literal

from msgspec import field, json
from msgspec.structs import force_setattr, replace

from moorage.events.devices import ResourceClaimUse
from moorage.events.storage import Claim
from moorage.model.affinity import NodeAffinity, TopologySpreadConstraint
from moorage.model.meta import Struct
from moorage.model.quantity import Amounts
from moorage.model.resource_quotas import Footprint
from moorage.model.selectors import Selector, having
from moorage.model.taints import Toleration
from moorage.model.topology import TopologyRequest

_canonical = json.Encoder(order="deterministic").encode
# As a HostPort's number, this stands for all the ports of its protocol. Only a shape that was cut down has it.
EVERY_PORT = 0


class HostPort(Struct, frozen=True):
    protocol: str
    port: int
    # Empty for every address.
    address: str = ""


class Spread(Struct, frozen=True):
    """A topology spread constraint, with `matchLabelKeys` already in its selector."""

    key: str
    max_skew: int
    selector: Selector | None
    hard: bool = False
    min_domains: int = 1
    honor_affinity: bool = True
    honor_taints: bool = False


class Peers(Struct, frozen=True):
    """Some pods: those that match `selector`, in a namespace that is listed or matches `namespace_selector`."""

    selector: Selector | None
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None

    @property
    def only_namespace(self) -> str:
        """The one namespace that they can be in, or "" if there may be several."""
        return self.namespaces[0] if len(self.namespaces) == 1 and self.namespace_selector is None else ""


class PeerTerm(Struct, frozen=True):
    """A pod affinity or anti-affinity term."""

    key: str
    peers: Peers
    kind: Literal["affinity", "antiAffinity", "preference"]
    # Of a preference; negative for anti-affinity.
    weight: int = 0


class ClaimRequest(Struct, frozen=True):
    """What a volume claim asks for. The fields mean the same as in the fact Claim."""

    size: int
    storage_class: str = ""
    attributes_class: str = ""
    access_modes: tuple[str, ...] = ()
    block: bool = False
    selector: Selector = ()
    volume: str = ""

    @classmethod
    def of(cls, claim: Claim) -> "ClaimRequest":
        return cls(*(getattr(claim, name) for name in cls.__struct_fields__))


class ClaimUse(Struct, frozen=True):
    name: str
    # The uid of the pod that must own the volume claim, for a generic ephemeral volume.
    owner: str = ""
    # Set for a generic ephemeral volume of a pod that has yet to be made. Each such pod will get a new volume claim,
    # so `name` has "*" in place of the pod's name, and names no object.
    template: ClaimRequest | None = None


class InlineDisk(Struct, frozen=True):
    """An in-tree disk named in the pod itself."""

    source: str
    name: str
    read_only: bool = False


class Shape(Struct, frozen=True, weakref=True, gc=True):
    namespace: str
    requests: Amounts
    # CPU and memory for the NodeResourcesFit score, while the pod is scored and once it is placed.
    scored: tuple[int, int]
    scored_placed: tuple[int, int]
    # Empty for a pod of another scheduler.
    profile: str = ""
    # Those that its annotations name. Those that select it by its labels are found when it is placed.
    placement_profiles: tuple[str, ...] = ()
    local_queue: str = ""
    # For a pod in a queue: what it costs in quota, and a name that the pods of one pod set share.
    charge: Amounts = {}
    pod_set_name: str = field(default="", name="role")
    priority: int = 0
    preempts: bool = True
    terminating: bool = False
    labels: dict[str, str] = {}
    # KIND/NAMESPACE/NAME of its controller.
    owner: str = ""
    node_selector: Selector = ()
    node_affinity: NodeAffinity = NodeAffinity()
    tolerations: tuple[Toleration, ...] = ()
    ports: tuple[HostPort, ...] = ()
    spread: tuple[Spread, ...] = ()
    peer_terms: tuple[PeerTerm, ...] = ()
    images: tuple[str, ...] = ()
    volume_claims: tuple[ClaimUse, ...] = field(default=(), name="claims")
    disks: tuple[InlineDisk, ...] = ()
    resource_claims: tuple[ResourceClaimUse, ...] = ()
    # What its node must declare.
    node_features: tuple[str, ...] = ()
    footprint: Footprint = Footprint()
    # What its annotations ask for. It has a meaning only for a pod in a queue.
    topology: TopologyRequest | None = None
    # Why Moorage refuses it outright.
    unsupported: str = ""
    # A hash of all the other fields, which only `derive` works out. Two shapes are equal if their keys are.
    key: str = field(default="", name="digest")


def hash_of(value: object, size: int = 16) -> str:
    """The same in every process, whatever the order in which a mapping was filled."""
    return blake2b(_canonical(value), digest_size=size).hexdigest()


def size_of(value: object) -> int:
    """How many bytes it takes on the log."""
    return len(json.encode(value))


def derive(shape: Shape, **changes: Any) -> Shape:
    """A copy of the shape with these changes, and the key that its fields then have."""
    derived = replace(shape, key="", **changes)
    force_setattr(derived, "key", hash_of(derived))
    return derived


def spread_of(constraint: TopologySpreadConstraint, selector: Selector | None, labels: Mapping[str, str]) -> Spread:
    own = having({key: labels[key] for key in constraint.match_label_keys if key in labels})
    return Spread(
        key=constraint.topology_key,
        max_skew=constraint.max_skew,
        selector=None if selector is None else tuple(dict.fromkeys(selector + own)),
        hard=constraint.when_unsatisfiable == "DoNotSchedule",
        min_domains=constraint.min_domains or 1,
        honor_affinity=constraint.node_affinity_policy == "Honor",
        honor_taints=constraint.node_taints_policy == "Honor",
    )
