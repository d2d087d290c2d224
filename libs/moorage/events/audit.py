"""The `audit` topic: CloudEvents 1.0 in structured JSON. It is a public contract, and docs/audit-events.md explains it.

Fields and types may be added under one `formatversion`. None is removed, renamed or given another meaning.
"""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta

from moorage.events.admissions import Template
from moorage.events.facts import Terms
from moorage.events.shape import Shape
from moorage.model.budgets import Period
from moorage.model.prices import PRICE

SOURCE = "moorage.dev/auditor"
TYPE_PREFIX = "dev.moorage."
HEADERS = (("content-type", b"application/cloudevents+json"),)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_LAST_SECOND = datetime(9999, 1, 1, tzinfo=UTC).timestamp()

Time = Annotated[datetime, Meta(tz=True)]
# Millicores for cpu, bytes for memory and storage, whole units for the rest.
Amount = Annotated[int, Meta(ge=0)]
# A decimal number, as text so that it stays exact: for an hour of a core, of a GiB, or else of a unit.
Price = Annotated[str, Meta(pattern=PRICE.pattern)]


class Data(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """Every field is written, even at its default."""


class Name(Data, frozen=True, kw_only=True):
    """A pod group has no uid of its own, so its `uid` is group/NAMESPACE/NAME."""

    # Job, PodGroup, Pod, or an operator's kind such as JobSet.
    kind: str
    namespace: str
    name: str
    uid: str

    @property
    def object_name(self) -> str:
        """One replica of an object has the name NAME-INDEX, and the uid UID/INDEX."""
        return self.name.rpartition("-")[0] if self.uid.count("/") == 1 else self.name


class About(Data, frozen=True, kw_only=True):
    """How the data of every event about work begins. `workload.uid` is the record's key."""

    workload: Name
    # Set if the event is about one pod, which may be the whole workload.
    pod: Name | None = None
    # Empty for work in no queue.
    local_queue: str = ""
    cluster_queue: str = ""


class PodSet(Data, frozen=True, kw_only=True):
    """Identical pods of an operator's object."""

    name: str
    pods: int
    # Of each pod.
    shape: Shape
    # Some of its pods are made only after others have been bound.
    late: bool = False
    # If not 0, its pods give their quota back in groups of this many, as a JobSet's do Job by Job. Those that have
    # succeeded are then not made again after an eviction.
    group_size: int = 0


class Device(Data, frozen=True, kw_only=True):
    """One device, or one share of it, that a pod is given."""

    # The name of the entry in the pod's `resourceClaims`. Empty for a device that serves an extended resource.
    claim: str
    # REQUEST, or REQUEST/ALTERNATIVE.
    request: str
    device_class: str = ""
    driver: str
    pool: str
    device: str
    admin_access: bool = False
    # Of a share: the quantity that it takes of each capacity.
    consumed_capacity: dict[str, str] = {}


class Request(Data, frozen=True, kw_only=True):
    """What a Job, an operator's object or a pod asks for."""

    created_at: Time
    # Orders those created within one second.
    arrival: int = 0
    # Of the pod, or of each pod of the Job.
    shape: Shape
    # How many pods can run at once.
    pods: int = 1
    terms: Terms = Terms()
    # A Job's own parallelism, node selector and tolerations.
    template: Template | None = None
    # Of an operator's object: its pod sets. `shape` is then that of the first, and `pods` counts them all.
    pod_sets: tuple[PodSet, ...] = ()
    # A Job's own.
    labels: dict[str, str] = {}
    # The uid of a pod's controller.
    controller: str = ""
    # Of a pod that is bound already.
    node: str = ""
    devices: tuple[Device, ...] = ()
    grace_seconds: int = 30
    held: bool = False
    gated: bool = False
    other_scheduler: bool = False
    # A Job's `podReplacementPolicy` is Failed, so a pod is replaced only once it has left.
    replaces_late: bool = False


class Share(Data, frozen=True, kw_only=True):
    """The quota of one resource in one flavor, for all of a workload's pods."""

    flavor: str
    resource: str
    amount: Amount
    # How much of it lay beyond the ClusterQueue's nominal quota, and the flavor's price, both as at admission.
    borrowed: Amount = 0
    price: Price = "0"


class PassedOver(Data, frozen=True, kw_only=True):
    # A flavor, or several joined by +.
    plan: str
    reason: str


class Domains(Data, frozen=True, kw_only=True):
    """Where one pod set lies in its Topology."""

    pod_set: str
    topology: str
    # By each level's label: how many of its domains the pods are in, and which one if that is one.
    domains: dict[str, int]
    within: dict[str, str]


class Quota(Data, frozen=True, kw_only=True):
    """What an admission holds."""

    admitted_at: Time
    attempt: int
    priority: int
    pods: int
    shares: tuple[Share, ...]


class Submission(About, frozen=True, kw_only=True):
    request: Request


class Standing(About, frozen=True, kw_only=True):
    # None for a pod group, whose pods have their own, and for a workload that is gone but for its quota.
    request: Request | None = None
    # None unless it is admitted. It is given in the workload's own event, and not in those of its pods.
    quota: Quota | None = None


class Refusal(About, frozen=True, kw_only=True):
    # Unschedulable, WaitingForQuota or Unsupported.
    reason: str
    message: str


class Holding(About, frozen=True, kw_only=True):
    quota: Quota


class Admission(Holding, frozen=True, kw_only=True):
    passed_over: tuple[PassedOver, ...] = ()
    # The names of the ProvisioningRequests that ask for its nodes.
    provisioning_requests: tuple[str, ...] = ()
    # It was found running, since `quota.admittedAt`, and the log did not know.
    adopted: bool = False
    topology: tuple[Domains, ...] = ()


class Placement(About, frozen=True, kw_only=True):
    node: str
    # Why it preempts, or why the placement is withdrawn.
    message: str = ""
    # For a pod of an operator's object: its pod set, and its rank in that, which is -1 if it has none.
    pod_set: str = ""
    rank: int = -1
    devices: tuple[Device, ...] = ()


class Eviction(About, frozen=True, kw_only=True):
    # Such as Preempted, PodsReadyTimeout, ClusterQueueStopped or Deactivated.
    reason: str
    message: str
    by: Name | None = None


class Lateness(About, frozen=True, kw_only=True):
    node: str
    # Whether that node is unreachable, not ready or gone.
    stranded: bool
    message: str


class Promise(About, frozen=True, kw_only=True):
    # When the limits of running work make room for it. None if it waits for work that has no limit.
    starts_by: Time | None
    flavors: tuple[str, ...]
    nodes: tuple[str, ...]


class Ending(About, frozen=True, kw_only=True):
    outcome: Literal["Succeeded", "Failed", "Deleted"]
    # Of a pod that had a node, and that its kubelet had started.
    node: str = ""
    started_at: Time | None = None


class Object(Data, frozen=True, kw_only=True):
    """A Node, a Namespace, a ResourceQuota, a ResourceSlice, a DeviceClass, or one of Moorage's own kinds."""

    kind: str
    namespace: str = ""
    name: str
    # With only the fields that bear on scheduling. As it last stood, if it has been removed.
    manifest: dict[str, Any]


class Used(Data, frozen=True, kw_only=True):
    """How the data of every event about a queue's use begins."""

    # ClusterQueue or LocalQueue.
    kind: str
    namespace: str = ""
    name: str
    # Empty if it is not known, as for a LocalQueue that has been deleted.
    cluster_queue: str
    as_of: Time


class BudgetUse(Data, frozen=True, kw_only=True):
    period: Period
    # Both are empty for a budget of cost. The two amounts are then money, and otherwise hours.
    resource: str
    flavor: str
    size: float
    spent: float
    renews_at: Time


class PeriodUse(Data, frozen=True, kw_only=True):
    period: Period
    since: Time
    # By resource and flavor: amounts times milliseconds. The cost is an exact fraction, such as 7/2.
    used: dict[str, dict[str, Amount]]
    cost: str


class Spending(Used, frozen=True, kw_only=True):
    budgets: tuple[BudgetUse, ...]
    periods: tuple[PeriodUse, ...]
    # What it is billed for from `asOf` on.
    held: tuple[Share, ...]


class Consumption(Used, frozen=True, kw_only=True):
    # LABEL=VALUE, if it is about the ClusterQueue's work with that label.
    label: str = ""
    # Both are amounts by resource. From `asOf` on, the first moves towards the second.
    decayed_usage: dict[str, float]
    held: dict[str, Amount]


class Loss(Data, frozen=True, kw_only=True):
    # Compacted, LogReplaced, AuditReplaced or PositionLost.
    reason: str
    message: str
    # Events may be missing from then until this event's time. None if it is not known since when.
    since: Time | None = None


class Event(msgspec.Struct, frozen=True, kw_only=True, tag_field="type"):
    specversion: Literal["1.0"] = "1.0"
    # Ids sort, as text, in the order of events. One that is not above the highest so far in its partition is a repeat.
    id: Annotated[str, Meta(pattern=r"^[0-9]{13}-[0-9]{15}-[0-9]{2}-")]
    source: str = SOURCE
    # NAMESPACE/KIND/NAME, or KIND/NAME.
    subject: str
    # When it was written to the log, to the millisecond.
    time: Time
    datacontenttype: Literal["application/json"] = "application/json"
    formatversion: Literal[1] = 1


class Gap(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "gap"):
    """Some history is lost. It goes to every partition, and `existing` and `ongoing` events follow for all there is."""

    data: Loss


class Existing(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "existing"):
    """An object as it stands, restated at the first change of each day (UTC) and after a gap."""

    data: Object


class Ongoing(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "ongoing"):
    """Unfinished work as it stands, restated at the same times."""

    data: Standing


class Changed(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "changed"):
    """An object was made or changed."""

    data: Object


class Removed(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "removed"):
    """An object was deleted, or can no longer be used."""

    data: Object


class Submitted(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "submitted"):
    """A queued Job or operator's object, or any pod but those that these make, was first seen."""

    data: Submission


class Updated(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "updated"):
    """Its queue, size, terms, hold or gates changed."""

    data: Submission


class Released(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "released"):
    """A workload gave its quota back. Billing ends."""

    data: About


class Reserved(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "reserved"):
    """Quota is kept for it until its victims have left, or its ProvisioningRequests are met. This is not billed."""

    data: Admission


class Admitted(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "admitted"):
    """A workload holds quota, and may start. Billing begins."""

    data: Admission


class Resized(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "resized"):
    """A workload holds less quota or more: pods have finished, left or been stranded, or have turned out larger."""

    data: Holding


class Placed(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "placed"):
    """Moorage chose a pod's node."""

    data: Placement


class Withdrawn(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "withdrawn"):
    """Moorage took a placement back before the pod was bound."""

    data: Placement


class Bound(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "bound"):
    """Kubernetes shows a pod on its node, whichever scheduler put it there."""

    data: Placement


class Evicted(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "evicted"):
    """A queued workload, or a pod in no queue, must leave. A workload holds its quota until it is `released`."""

    data: Eviction


class Finished(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "finished"):
    """A queued Job or operator's object, a pod group or a pod ended, or was deleted before it did."""

    data: Ending


class Refused(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "refused"):
    """A workload cannot start. It is said again only when the reason changes."""

    data: Refusal


class Overdue(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "overdue"):
    """A pod is well past its grace period and has not left. Once it is `stranded`, no queue is charged for it."""

    data: Lateness


class Promised(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "promised"):
    """A Backfill queue made a reservation for a pending workload, or changed its time or nodes. It is not billed."""

    data: Promise


class Unpromised(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "unpromised"):
    """A workload that is still pending lost its reservation in a Backfill queue."""

    data: About


class Accounted(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "accounted"):
    """What a queue has spent, at each change to what it holds and with each restatement, once any has a budget."""

    data: Spending


class Consumed(Event, frozen=True, kw_only=True, tag=TYPE_PREFIX + "consumed"):
    """The decayed usage by which a ClusterQueue orders a LocalQueue or a label's value, at the same times."""

    data: Consumption


# Events from one record of `state` come in this order, and their ids hold their place in it. Add new types at the end.
AnyEvent = (
    Gap
    | Existing
    | Ongoing
    | Changed
    | Removed
    | Submitted
    | Updated
    | Released
    | Reserved
    | Admitted
    | Resized
    | Placed
    | Withdrawn
    | Bound
    | Evicted
    | Finished
    | Refused
    | Overdue
    | Promised
    | Unpromised
    | Accounted
    | Consumed
)
# By the name that users give a type, such as "admitted".
TYPES: dict[str, type[AnyEvent]] = {kind.__name__.lower(): kind for kind in get_args(AnyEvent)}

_DECODER = msgspec.json.Decoder(AnyEvent)


def decode_event(value: bytes | None) -> AnyEvent:
    """Raises ValueError."""
    event: AnyEvent = _DECODER.decode(value or b"")
    return event


def key_of(event: AnyEvent) -> str:
    """Events with one key share a partition, and so stay in order."""
    return event.data.workload.uid if isinstance(event.data, About) else event.subject


def moment(seconds: float) -> datetime:
    """A time on the log as an event gives it."""
    return from_milliseconds(round(min(max(seconds, 0), _LAST_SECOND) * 1000))


def from_milliseconds(count: int) -> datetime:
    return _EPOCH + count * _MILLISECOND


def milliseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MILLISECOND
