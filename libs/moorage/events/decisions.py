"""What the binder writes to `state`."""

from typing import Annotated, Literal

from msgspec import Meta, field

from moorage.events.devices import ClaimChoice
from moorage.events.records import Fact
from moorage.events.shape import Shape
from moorage.model.meta import Struct
from moorage.model.selectors import Selector

# Of a condition, in characters.
MAX_MESSAGE = 32768
# Of what the API server says when it denies a request.
MAX_DENIAL = 2048

# Such as 7/2, or 3.
ExactFraction = Annotated[str, Meta(pattern=r"^[0-9]{1,2000}(/[1-9][0-9]{0,2000})?$")]

# The kinds of change that can clear a refusal.
Help = Literal[
    "room",  # a pod leaves a node
    "nodes",  # a node appears or changes
    "peers",  # a pod that matters to it comes or goes anywhere
    "storage",  # a volume claim, a volume or a driver changes
    "devices",  # a device is freed or published, or a DeviceClass or a resource claim that it names changes
    "quota",  # quota is released in its cohort tree
    "queues",  # a queue, a cohort or a flavor changes
    "running",  # a workload that it watches gains or loses quota in its ClusterQueue
    "profiles",  # a PlacementProfile changes, or who may use it
    "reservations",  # a Backfill queue's reservation moves or ends
]


class VolumeChoice(Struct, frozen=True):
    """How an unbound volume claim is to be met."""

    claim: str
    # An existing PersistentVolume. Empty: one is provisioned for the node.
    volume: str = ""


class Placement(Fact, frozen=True, kw_only=True, tag="placement"):
    """The pod with uid `id` has a node. It counts there from now, and this stays until it is bound or gone."""

    node: str
    at: float
    volumes: tuple[VolumeChoice, ...] = ()
    # One for each of its resource claims. They are taken for as long as this fact lasts, even if the pod has gone.
    devices: tuple[ClaimChoice, ...] = ()
    # Uids of the pods that must leave the node first.
    waits_for: tuple[str, ...] = ()
    # Set once it is being withdrawn: the last resourceVersion that a binding can have carried.
    withdrawn_at: str = ""
    # Why it preempts, or why it is withdrawn.
    message: str = ""


class Eviction(Fact, frozen=True, kw_only=True, tag="eviction"):
    """The pod with uid `id` must make way. This stays until it has left its node."""

    # The id of a pod or a queued workload, if it makes way for one.
    preemptor: str
    node: str
    profile: str
    # Why, for a pod that goes with its queued workload.
    message: str = ""


class Overdue(Fact, frozen=True, kw_only=True, tag="overdue"):
    """The pod with uid `id` is well past its grace period, so nobody counts on its leaving. This stays until it has."""

    node: str
    at: float
    # Its node is down or gone. It then belongs to no workload, and counts on that node only.
    stranded: bool = False
    # Whether it had been evicted, so that a preemptor may have been promised its room.
    evicted: bool = False
    # The id of the queued workload that it belonged to.
    workload: str = ""


class Denial(Struct, frozen=True):
    """The API server has denied a workload's pods, or the write that starts it."""

    message: str
    # A hash of what it may depend on, so that a change to that can be noticed.
    basis: str
    at: float = 0.0
    # How many came just before it.
    times: int = 0
    # The workload is stopped until this is set. It is then tried again.
    lifted: bool = False
    # For a write: the pod count, and the flavor of each resource, that it would have started the workload with.
    count: int = 0
    flavors: dict[str, str] = {}

    @property
    def of_pods(self) -> bool:
        return not self.count


class Attempt(Fact, frozen=True, kw_only=True, tag="attempt"):
    """The workload with uid `id` is to be tried again. Work for an earlier `number` is void."""

    number: int
    # Errors so far, which set the backoff, and proposals rejected in a row.
    failures: int = 0
    conflicts: int = 0
    # While this is set the workload is backing off. The binder clears it when the time comes.
    not_before: float = 0.0
    # The rest is for a queued workload. Its age in the queue order counts from here, if not from its creation.
    queued_at: float | None = None
    # How often its pods did not come, fit or get ready in time.
    false_starts: int = 0
    preemptions: int = 0
    # How long it ran under earlier admissions.
    ran_seconds: float = 0.0
    # Autoscaled flavors that brought no nodes in time.
    timed_out: tuple[str, ...] = ()
    # How many of its ProvisioningRequests have failed in a row, and why the last one did.
    failed_requests: int = 0
    request_failure: str = ""
    # A Job's pods as they really came, which is what it is judged by while the key of its template's shape is this.
    observed: Shape | None = None
    observed_for: str = ""
    # The same for the further pod sets of an operator's object.
    also_observed: tuple[Shape, ...] = ()
    # How often a requeue policy has sent it round again, after an eviction and after a refusal.
    requeues: int = 0
    refusals: int = 0
    # The offset at which the last of those refusals was judged.
    refused_at: int = -1
    # Its controller was left running without quota, so that its pods are there to have their scheduling gates removed.
    gated: bool = False
    denial: Denial | None = None
    # It lost its last admission only because its victims did not leave.
    had_turn: bool = False
    # How often its reservation in a Backfill queue has run out of patience. It gets no other while the time is set.
    gave_way: int = 0
    rests_until: float = 0.0


class Served(Fact, frozen=True, kw_only=True, tag="served"):
    """The LocalQueue or ClusterQueue `id` was last admitted from at this turn. Kept only where a policy may read it."""

    turn: int


class Shortfall(Struct, frozen=True):
    """At least this much must be released before a flavor can fit."""

    flavor: str
    resource: str
    amount: int
    # True if only what its own ClusterQueue releases counts, as when it cannot borrow more.
    own: bool = False


class Deficit(Struct, frozen=True):
    """A budget, by its place among the workload's, must have this exact fraction before it can cover the workload."""

    budget: Annotated[int, Meta(ge=0)]
    amount: ExactFraction
    # What is left of it; that, with what is kept for a reservation; or the most that a renewal could leave.
    measure: Literal["left", "unreserved", "renewed"]


class OverBudget(Struct, frozen=True):
    """A budget has a part in a refusal. The binder clears that when any deficit is made up, or at the renewal."""

    deficits: tuple[Deficit, ...] = ()
    renews_at: float | None = None
    # The flavors that the workload cannot have until then.
    flavors: tuple[str, ...] = ()
    # Its LocalQueue's own budgets stop it on every flavor, so a StrictFIFO queue passes that LocalQueue over.
    is_local: bool = False


class Refusal(Fact, frozen=True, kw_only=True, tag="refusal"):
    """No workload with the class key `id` could start, as of the offset `judged_at`."""

    judged_at: int
    # Only "Unschedulable" calls an autoscaler.
    reason: Literal["Unschedulable", "WaitingForQuota", "Unsupported"]
    message: str
    helped_by: tuple[Help, ...] = ()
    # What a node must have free before a change to it can help, scarcest first.
    needs: tuple[tuple[str, int], ...] = ()
    # Whether that node must also match the pod's node affinity, and have no taint that repels it.
    selective: bool = False
    # The pods whose coming or going can help.
    watches: tuple[Selector, ...] = ()
    # The labels and annotations of nodes whose change can help. None stands for any.
    keys: tuple[str, ...] | None = None
    cluster_queue: str = ""
    # If given, released quota helps only once one of these has been made up. Otherwise any in its cohort tree does.
    shortfalls: tuple[Shortfall, ...] = ()
    # When a workload that it could evict stops being protected. The binder clears the refusal then.
    retry_at: float | None = None
    # If the search ran out of steps, the number of the larger budget that it gets at `retry_at`.
    budget: int = 0
    # For the pods of an admitted workload: the obstacle may soon pass, so it is no reason to evict the workload.
    may_pass: bool = False
    # Every reader sees for itself that a change clears it. The binder says so too, as compaction may remove the cause.
    cleared: bool = field(default=False, name="lapsed")
    # With `cleared`: only a release has cleared it, so the class waits on until it could fit. See `state.waking`.
    eased: bool = False
    # If nodes refused it, the resources that a node must have for each pod. Empty unless that node must also match the
    # pod's node affinity and tolerations, with those of its flavors, and not be cordoned.
    counted: tuple[str, ...] = ()
    # A ResourceQuota stops it. The binder clears such a refusal when the namespace has room.
    resource_quota: bool = False
    # In a Backfill queue, true unless it is known that nothing can be reserved for the class.
    may_reserve: bool = False
    # The class is one workload that has a reservation, which any release may bring forward.
    holds_reservation: bool = False
    # If only a reservation was in its way, the time at which that was so.
    held_back_at: float | None = None
    over_budget: OverBudget | None = None

    @property
    def stops_its_lane(self) -> bool:
        """True if the cause is its own namespace's, so that it must not block a StrictFIFO queue."""
        return self.resource_quota or bool(self.over_budget and self.over_budget.is_local)


def unsupported(key: str, judged_at: int, message: str) -> Refusal:
    """The cause may be a PlacementProfile, so a change to one clears it."""
    return Refusal(id=key, judged_at=judged_at, reason="Unsupported", message=message, helped_by=("profiles",))
