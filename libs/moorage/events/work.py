"""The work topics. Work is only a hint: losing, repeating or delaying it is harmless."""

from typing import Literal

from moorage.events.decisions import Refusal, Shortfall
from moorage.model.meta import Struct
from moorage.model.reports import PolicyFailed

Topic = Literal["nominations", "requests", "proposals"]


class Work(Struct, frozen=True, kw_only=True):
    workload: str
    attempt: int
    # The offset of `state` at which its sender judged it.
    offset: int
    # W3C trace context, if the workload is traced. The runner sets it.
    traceparent: str = ""


class Nomination(Work, frozen=True, kw_only=True):
    """A queued workload's turn has come."""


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
    # Workloads whose quota it needs. Some may be on their way out already.
    victims: tuple[str, ...] = ()
    # Further workloads that its queue's policy would let it evict for their nodes, first choice first.
    candidates: tuple[str, ...] = ()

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
    # In order of preference. None for a pod in no queue; empty when quota allows none.
    plans: tuple[Plan, ...] | None = None
    # Each flavor that is not offered, and why. A reason that holds for the whole queue names none.
    passed_over: tuple[tuple[str, str], ...] = ()
    # For the refusal, if it comes to that. None if no release of quota could change the offer.
    shortfalls: tuple[Shortfall, ...] | None = ()
    # For the refusal too.
    retry_at: float | None = None


class Proposal(Work, frozen=True, kw_only=True):
    """Nodes for a workload, best first, or the reason that there are none."""

    # For a pod in no queue, alternatives. With a plan, one for each pod in turn, or none if they are to be provisioned.
    nodes: tuple[str, ...] = ()
    # Its `victims` are then all the workloads to evict, for quota or for nodes.
    plan: Plan | None = None
    # For a preemption: uids of the pods that must leave those nodes, and why no node would do without.
    victims: tuple[str, ...] | None = None
    message: str = ""
    refusal: Refusal | None = None
    # From the flavor assigner: it waits for the answers to other work, whose lowest pod priority this is.
    # Only work below that may be set aside for it, or they could wait for each other.
    deferred_to: int | None = None
    # From the flavor assigner, for the status of their queues. A proposal that has any is for no workload.
    failures: tuple[PolicyFailed, ...] = ()
    # With a plan: each plan or flavor that it does not get, and why.
    passed_over: tuple[tuple[str, str], ...] = ()


class Batch(Struct, frozen=True, kw_only=True):
    """One record on a work topic."""

    # The binder's epoch, which ties the offsets inside to one log.
    epoch: str
    items: tuple[Work, ...]
    # In seconds, by its sender's clock. It serves only to measure lag.
    sent_at: float = 0.0


TOPICS: dict[type[Work], Topic] = {Nomination: "nominations", Request: "requests", Proposal: "proposals"}
