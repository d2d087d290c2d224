"""Quota and nodes, given together: on the log as an Admission, and on the workload itself as a Stamp."""

from collections.abc import Iterable
from itertools import pairwise

import msgspec
from msgspec.structs import replace

from moorage.events.decisions import VolumeChoice
from moorage.events.devices import ClaimChoice, cost_in
from moorage.events.records import Fact
from moorage.events.shape import Shape
from moorage.model.meta import LONGEST_NAME, Struct, read_json
from moorage.model.prices import PRICE
from moorage.model.quantity import LARGEST, Amounts
from moorage.model.taints import Toleration
from moorage.model.topology import MOST_LEVELS, TopologyRequest
from moorage.rules.unsupported import LARGEST_GANG

# Three reasons for an eviction. After each, the workload stays on hold until its owner removes the annotation.
RAN_TOO_LONG, RETRIED_TOO_OFTEN = "MaximumExecutionTimeExceeded", "RequeuingLimitExceeded"
CAPACITY_REVOKED = "CapacityRevoked"
# The reason for an eviction that takes back the quota but leaves the pods, so that their gates can be removed.
PODS_GATED = "PodsGated"
# The reason when a preemptor gives up waiting.
VICTIMS_DID_NOT_LEAVE = "VictimsDidNotLeave"
# The reasons when the API server denies the write that starts a workload, and when it denies its pods.
START_DENIED, PODS_DENIED = "StartDenied", "PodsDenied"

# No count comes near this, nor any time in seconds. An annotation that passes it is not believed.
LARGEST_COUNT = 2**37


class TopologyGrant(Struct, frozen=True):
    """The topology that a pod set is placed by, and what it asked of it, both as they were at admission."""

    name: str
    levels: tuple[str, ...]
    # Its pods' ranks are those from `first_rank` up, and this many.
    size: int
    request: TopologyRequest = TopologyRequest()
    first_rank: int = 0


class Grant(Struct, frozen=True):
    """The quota of one pod set. `count` falls as its pods finish for good."""

    pod_set_name: str = msgspec.field(name="role")
    count: int
    # By resource: its flavor, and the amount for each pod.
    flavors: dict[str, str]
    charge: Amounts
    # The flavors' own, as they were then, so that a change to a flavor leaves admitted work alone.
    node_labels: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()
    # By resource, as a decimal number. One that costs nothing has none.
    prices: dict[str, str] = {}
    # By resource, what its real pods hold in all beyond `count` times `charge`, as when one has been resized.
    extra: Amounts = {}
    # How many pods' quota has been given back, though pods may yet come and ask for it again. That is so for pods that
    # are stranded, and for the finished pods of a kind that may restart them.
    given_back: int = 0
    # The name and the class of the ProvisioningRequest that asks for its nodes, if one does.
    request: str = ""
    provisioning_class: str = ""
    topology: TopologyGrant | None = None
    # By name, what each resource claim that its pods share costs. It is charged once, for as long as any pod is.
    shared: dict[str, Amounts] = {}

    def total(self, resource: str) -> int:
        """For all its pods together, without `extra`."""
        once = cost_in(self.shared, resource) if self.shared and self.count else 0
        return self.charge.get(resource, 0) * self.count + once

    @property
    def is_tied(self) -> bool:
        """Whether some of its pods must share a topology domain."""
        return self.topology is not None and self.topology.request.is_strict


class SlotVolumes(Struct, frozen=True):
    """The storage that is kept for one slot, beside what is kept for its whole pod set."""

    # A choice that names no volume claim is for one that will be made with the pod.
    chosen: tuple[VolumeChoice, ...] = ()
    # The names of the volume claims that its pod has and the pod set's shape lacks.
    claims: tuple[str, ...] = ()


class Slots(Struct, frozen=True):
    """Room for one pod set. A slot counts as a pod of this shape, until a real one takes it."""

    shape: Shape
    # One for each pod, in rank order. There are fewer while nodes are being provisioned, and after nodes have failed.
    nodes: tuple[str, ...]
    # These two count until the first pods are placed. The first has an entry for each slot on a node, if it has the
    # node at all. The second is what was chosen for the unbound volume claims that all the pods share.
    volumes: dict[str, tuple[SlotVolumes, ...]] = {}
    shared_volumes: tuple[VolumeChoice, ...] = ()
    # The pods of a pod group's pod set may differ in their labels, by which other pods select them. This has an entry
    # for each slot on a node, if it has the node at all: the labels that differ from the shape's, with None for absent.
    labels: dict[str, tuple[dict[str, str | None], ...]] = {}
    # The rank of each slot, unless they are 0, 1, 2 and so on.
    ranks: tuple[int, ...] = ()
    # How many of its pods must have come before any is bound. None means all. The slots after those are *late*.
    early: int | None = None
    # For each slot on a node, the position of its devices in `device_sets`. There a pool that is named after the node
    # has no name, so that the slots of a large gang share a few sets. See `state.slot_devices`.
    devices: dict[str, tuple[int, ...]] = {}
    device_sets: tuple[tuple[ClaimChoice, ...], ...] = ()
    # A bit for each of `nodes`, from the lowest of the first byte, which is set if that slot has been given up. Only a
    # large pod set that is running has any. See `state.dropped_slots`.
    dropped: bytes = b""


class Apart(Struct, frozen=True):
    """What an admission's record leaves to its parts. See `state.admission_parts`."""

    # The `dropped` of each pod set's slots. The rest of them is in the part WORKLOAD#slots.
    dropped: tuple[bytes, ...] = ()
    # The first of its `succeeded` are in this many parts: WORKLOAD#0, WORKLOAD#1 and so on.
    pages: int = 0


class AdmissionPart(Fact, frozen=True, kw_only=True, tag="admission-part"):
    """A piece of a large admission that stays the same while its pods end."""

    slots: tuple[Slots, ...] = ()
    succeeded: tuple[str, ...] = ()


class Evicted(Struct, frozen=True):
    # Such as Preempted, PodsReadyTimeout, ClusterQueueStopped or Deactivated.
    reason: str
    message: str
    at: float
    # The id of the preemptor.
    by: str = ""

    @property
    def puts_on_hold(self) -> bool:
        return self.reason in (RAN_TOO_LONG, RETRIED_TOO_OFTEN, CAPACITY_REVOKED)


class Admission(Fact, frozen=True, kw_only=True, tag="admission"):
    """The workload `id` has quota, until its pods have left their nodes. `state.lifecycle` says what phase it is in.

    `id` is the uid of a Job or a pod, or group/NAMESPACE/NAME.
    """

    attempt: int
    namespace: str
    local_queue: str
    cluster_queue: str
    # What preemption compares: its priority in the queue, when it joined the queue, and when it was admitted.
    priority: int
    queued_at: float
    at: float
    grants: tuple[Grant, ...]
    # One for each grant, or none for work that another scheduler places.
    slots: tuple[Slots, ...] = ()
    # The positions of all the slots in an order in which each pod passes its filters, if that is not their own order.
    order: tuple[int, ...] = ()
    # The uids of pods that do not fit their slots, or have none, and for which a scorer is to find nodes. The list may
    # be cut short. Until the first pods are placed, any of them stands for all.
    unplaced: tuple[str, ...] = ()
    # While either is set it is a reservation. They are the workloads, with their attempts, and the pods that must go.
    waits_for_workloads: dict[str, int] = {}
    waits_for_pods: tuple[str, ...] = ()
    # The longest grace period among their pods, in seconds. It is kept here because those pods leave before they do.
    victims_grace: int = 0
    # How many of their pods were not being deleted yet at `active_since`.
    victims_running: int = 0
    # A limit on its run time that is not in its labels: its queue's, or one that holds it to its deadline.
    default_seconds: int = 0
    # Until its ProvisioningRequests are provisioned: one that it waits for, and the latest word on it.
    waits_for_request: str = ""
    # How often it had been preempted before, and the lowest priority of its pods. They end circles of evictions.
    preemptions: int = 0
    pod_priority: int = 0
    # Deadlines run from here: when it stopped being a reservation, or was adopted.
    active_since: float = 0.0
    # Members of a pod group that have succeeded, and whose quota has been given back.
    succeeded: tuple[str, ...] = ()
    # Whether its first pods have been placed, all together.
    placed: bool = False
    # Whether its pods have all been ready, and since when they no longer are.
    was_ready: bool = False
    unready_at: float | None = None
    # By the uid of a terminating pod, the uid of the pod that has taken over its slot.
    successors: dict[str, str] = {}
    # Why it is running with fewer pods than it should have.
    waiting: str = ""
    evicted: Evicted | None = None
    # It is evicted, and all the pods that it has left are overdue on working nodes. No preemptor counts on its quota.
    stuck: bool = False
    # Only a record on the log has this. An admission in a State is whole.
    apart: Apart | None = None
    # The rest is for history. An admission outlasts a workload that is deleted, so it bears the name.
    kind: str = "Pod"
    name: str = ""
    # By flavor: how much lay beyond its queue's nominal quota when it was decided.
    borrowed: dict[str, Amounts] = {}
    # Each plan or flavor that it did not get, and why.
    passed_over: tuple[tuple[str, str], ...] = ()
    adopted: bool = False

    @property
    def flavors(self) -> list[str]:
        return list(dict.fromkeys(flavor for grant in self.grants for flavor in grant.flavors.values()))

    @property
    def requests(self) -> list[str]:
        """The names of its ProvisioningRequests."""
        return list(dict.fromkeys(grant.request for grant in self.grants if grant.request))

    @property
    def count(self) -> int:
        """How many pods it has quota for."""
        return sum(grant.count for grant in self.grants)


def usage_of(grants: Iterable[Grant]) -> dict[tuple[str, str], int]:
    """By flavor and resource."""
    usage: dict[tuple[str, str], int] = {}
    for grant in grants:
        for resource in grant.charge:
            key = grant.flavors[resource], resource
            usage[key] = usage.get(key, 0) + grant.total(resource) + grant.extra.get(resource, 0)
    return usage


class Template(Struct, frozen=True):
    """The fields of a Job that an admission changes."""

    parallelism: int
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class Stamp(Struct, frozen=True):
    """The JSON in the annotation moorage.dev/admission, from which an admission can be rebuilt without the log."""

    # Of the Job or pod that bears it, so that a copy of the object is not taken for admitted.
    uid: str
    attempt: int
    cluster_queue: str
    at: float
    grants: tuple[Grant, ...]
    # A Job's own values, to put back when it is evicted.
    restore: Template | None = None
    # The rest is for a pod, which can be changed or lose its owner while it runs. This says where it belongs.
    workload: str = ""
    local_queue: str = ""
    pod_set_name: str = msgspec.field(default="", name="role")
    # As in an Admission.
    default_seconds: int = 0


def stamp_text(admission: Admission, uid: str, restore: Template | None = None, pod_set_name: str = "") -> str:
    """A pod's stamp gives the name of its pod set, and a controller's gives what to restore."""
    stamp = Stamp(uid, admission.attempt, admission.cluster_queue, admission.at, admission.grants, restore)
    stamp = replace(stamp, default_seconds=admission.default_seconds)
    if pod_set_name:
        stamp = replace(stamp, workload=admission.id, local_queue=admission.local_queue, pod_set_name=pod_set_name)
    return msgspec.json.encode(stamp).decode()


def read_stamp(text: str | None, uid: str) -> Stamp | None:
    """None if the stamp is unreadable or was copied from another object, as Moorage did not write it for this one."""
    try:
        stamp = read_json(text, Stamp) if text else None
    except ValueError:
        return None
    if not (stamp and stamp.uid == uid and stamp.grants and all(map(_is_sound, stamp.grants))):
        return None
    names = stamp.cluster_queue, stamp.local_queue, stamp.pod_set_name, *stamp.workload.split("/", 2)
    in_range = all(0 <= each < LARGEST_COUNT for each in (stamp.attempt, stamp.at, stamp.default_seconds))
    return stamp if in_range and max(map(len, names)) <= LONGEST_NAME else None


def _is_sound(grant: Grant) -> bool:
    amounts = grant.count, grant.given_back, *grant.charge.values(), *grant.extra.values()
    amounts += tuple(amount for each in grant.shared.values() for amount in each.values())
    return (
        grant.charge.keys() == grant.flavors.keys()
        and all(0 <= amount <= LARGEST for amount in amounts)
        and all(map(PRICE.fullmatch, grant.prices.values()))
        and (grant.topology is None or _can_be_placed_by(grant.topology, grant.count))
    )


def _can_be_placed_by(topology: TopologyGrant, count: int) -> bool:
    levels, request = topology.levels, topology.request
    sizes = [each.size for each in request.slices]
    return (
        0 < len(levels) == len(set(levels)) <= MOST_LEVELS
        and count <= topology.size <= LARGEST_GANG
        and topology.first_rank >= 0
        and not request.misfit(topology.name, levels)
        and not (request.group and sizes)
        and all(size > 0 for size in sizes)
        and all(outer % inner == 0 for outer, inner in pairwise(sizes))
    )
