"""What a service is: a core that decides, and does no I/O."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Generic, TypeVar

from moorage.config.settings import Settings
from moorage.events.records import Record, Writer
from moorage.events.work import Topic, Work
from moorage.events.writes import Write
from moorage.model.meta import Object
from moorage.state.fold import State

Message = TypeVar("Message")


@dataclass(slots=True)
class Step:
    """What a core wants done."""

    # The records are committed together, and folded before the next step.
    records: list[Record] = field(default_factory=list)
    # True if nothing depends on the records, so that the next step may come before they are committed.
    can_wait: bool = False
    work: list[Work] = field(default_factory=list)
    # Each is answered by a `Written`. Writes are sent before `records` commit, so they must not depend on those.
    writes: list[Write] = field(default_factory=list)
    # When to step again if nothing else happens.
    wake_at: float | None = None
    # True if no change to `state` can give the core work. It then steps for its messages, and seldom for the log.
    dozes: bool = False


class Core(ABC, Generic[Message]):
    """A service's decisions. A core is made anew for each term, and steps when `state` changes or messages arrive."""

    name: ClassVar[str]
    # False if any number may run at once.
    elected: ClassVar[bool] = True
    writer: ClassVar[Writer | None] = None
    # Its messages come from this topic, already folded up to their offsets, and from its watches.
    listens: ClassVar[Topic | None] = None

    @abstractmethod
    def __init__(self, state: State, settings: Settings, seed: int) -> None: ...

    @classmethod
    def watches(cls, settings: Settings) -> tuple[type[Object], ...]:
        return ()

    @abstractmethod
    def step(self, now: float, inbox: Sequence[Message]) -> Step: ...


def earliest(*times: float | None) -> float | None:
    return min((time for time in times if time is not None), default=None)
