"""The work topics. Work is only a hint: losing, repeating or delaying it is harmless."""

from typing import Literal, get_args

from moorage.events.decisions import OverBudget, Refusal, Shortfall
from moorage.events.reservations import Reservation
from moorage.model.meta import Struct
from moorage.model.notifications import PolicyFailed
from moorage.model.queue_status import PendingEntry

Topic = Literal["nominations", "requests", "proposals"]


class Work(Struct, frozen=True, kw_only=True):
    workload: str
    attempt: int
    # The offset of `state` at which its sender judged it.
    offset: int
    # W3C trace context, if the workload is traced. The runner sets it.
    traceparent: str = ""


class Nomination(Work, frozen=True, kw_only=True):
    """A queued workload is ready, and near the head of its queue."""


class Share(Struct, frozen=True):
    """What one pod set would get."""

    count: int
    # The flavor of each resource that it is charged for, `pods` included where the queue covers it.
    flavors: dict[str, str]


class Plan(Struct, frozen=True):
    """One way to admit a workload."""

    cluster_queue: str
    # One for each of the workload's pod sets.
    shares: tuple[Share, ...]
    # The workloads that must leave first, some of which may be on their way out already. In a request they are those
    # that would free its quota, and the scorer may choose others that free its nodes too.
    victims: tuple[str, ...] = ()

    @property
    def flavors(self) -> list[str]:
        return list(dict.fromkeys(flavor for share in self.shares for flavor in share.flavors.values()))

    @property
    def name(self) -> str:
        return "+".join(self.flavors)


class Request(Work, frozen=True, kw_only=True):
    """Asks for nodes."""

    # Requests with the same owner reach the same scorer, which keeps them from conflicting.
    owner: str
    # The flavor assigner's number for the owner, which then chooses the scorer in its place. The few cohort trees that
    # have requests at one time have different numbers, so they spread evenly, as their names would not.
    owner_number: int | None = None
    # In order of preference. None for a pod in no queue; empty when quota allows none.
    plans: tuple[Plan, ...] | None = None
    # Each flavor that is in no plan, and why. A reason that holds for the whole queue names none.
    passed_over: tuple[tuple[str, str], ...] = ()
    # For the refusal, if it comes to that. None if no release of quota could change the plans.
    shortfalls: tuple[Shortfall, ...] | None = ()
    # For the refusal too.
    retry_at: float | None = None
    over_budget: OverBudget | None = None


class Proposal(Work, frozen=True, kw_only=True):
    """A scorer has found room for the workload."""

    # A pod in no queue gets alternatives, best first. With a plan there is one node for each pod, or none at all if
    # an autoscaler is to provide them. Unplaced pods get one node each, which is "" for one that must go on waiting.
    nodes: tuple[str, ...] = ()
    # Its `victims` are all the workloads to evict, whether for their quota or for their nodes.
    plan: Plan | None = None
    # For a preemption: the uids of the pods that must leave those nodes, and why no node would do without that.
    victims: tuple[str, ...] | None = None
    message: str = ""
    # With a plan: each plan or flavor that the workload does not get, and why.
    passed_over: tuple[tuple[str, str], ...] = ()
    # For a gang: the positions in `nodes` in an order in which each pod passes its filters, if that is not their own
    # order, and more nodes to try for a pod whose node has been taken.
    order: tuple[int, ...] = ()
    spares: tuple[str, ...] = ()


class Refused(Work, frozen=True, kw_only=True):
    """The workload cannot start, and neither can any other of its equivalence class."""

    refusal: Refusal
    # For a workload of a Backfill queue, the earliest that it could be promised.
    reservation: Reservation | None = None


class Deferred(Work, frozen=True, kw_only=True):
    """The flavor assigner cannot plan the workload until other requests of its cohort tree are answered."""

    cluster_queue: str


class Awaited(Work, frozen=True, kw_only=True):
    """Of the requests that a cohort tree's deferred work waits for, the one with the lowest pod priority.

    Until it is answered, the binder may keep only work below this priority waiting for that deferred work. Otherwise
    the three could wait for each other.
    """

    priority: int


class PolicyFailures(Work, frozen=True, kw_only=True):
    """The flavor assigner's news for the status of queues. It is about no workload."""

    failures: tuple[PolicyFailed, ...]


class Estimates(Work, frozen=True, kw_only=True):
    """The flavor assigner's news for the status of one LocalQueue. It is about no one workload."""

    local_queue: str
    made_at: float
    # Its first pending workloads in order, by id.
    pending: dict[str, PendingEntry] = {}


# All that the binder can be told on the topic `proposals`.
ToBinder = Proposal | Refused | Deferred | Awaited | PolicyFailures | Estimates


class Batch(Struct, frozen=True, kw_only=True):
    """One record on a work topic."""

    # The binder's epoch, which ties the offsets inside to one log.
    epoch: str
    items: tuple[Work, ...]
    # In seconds, by its sender's clock. It serves only to measure lag.
    sent_at: float = 0.0


TOPICS: dict[type[Work], Topic] = {Nomination: "nominations", Request: "requests"}
TOPICS |= dict.fromkeys(get_args(ToBinder), "proposals")
