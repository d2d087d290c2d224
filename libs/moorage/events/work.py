"""The work topics. Work is only a hint: losing, repeating or delaying it is harmless."""

from typing import Literal

from moorage.events.decisions import Refusal
from moorage.model.meta import Struct

Topic = Literal["nominations", "requests", "proposals"]


class Work(Struct, frozen=True, kw_only=True):
    workload: str
    attempt: int
    # The offset of `state` at which its sender judged it.
    offset: int


class Nomination(Work, frozen=True, kw_only=True):
    """A queued workload's turn has come."""


class Plan(Struct, frozen=True):
    """One way to admit a workload."""

    cluster_queue: str
    # By resource.
    flavors: dict[str, str]

    @property
    def name(self) -> str:
        return "+".join(dict.fromkeys(self.flavors.values()))


class Request(Work, frozen=True, kw_only=True):
    """Asks for nodes."""

    # Requests with the same owner reach the same scorer, which keeps them from conflicting.
    owner: str
    # In order of preference. None for a pod in no queue; empty when quota allows none.
    plans: tuple[Plan, ...] | None = None
    # Each flavor that is not offered, and why. A reason that holds for the whole queue names none.
    passed_over: tuple[tuple[str, str], ...] = ()

    @property
    def options(self) -> tuple[Plan | None, ...]:
        """What to try in turn. A pod in no queue is tried once, with no plan."""
        return (None,) if self.plans is None else self.plans


class Proposal(Work, frozen=True, kw_only=True):
    """Nodes for a workload, best first, or the reason that there are none."""

    nodes: tuple[str, ...] = ()
    plan: Plan | None = None
    # For a preemption: uids of the pods to evict from the one node offered, and why no node would do without.
    victims: tuple[str, ...] | None = None
    message: str = ""
    refusal: Refusal | None = None


class Batch(Struct, frozen=True, kw_only=True):
    """One record on a work topic."""

    # The binder's epoch, which ties the offsets inside to one log.
    epoch: str
    items: tuple[Work, ...]
    # W3C trace context.
    trace: dict[str, str] = {}


TOPICS: dict[type[Work], Topic] = {Nomination: "nominations", Request: "requests", Proposal: "proposals"}
