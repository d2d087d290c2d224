"""What a pod takes beside its node, such as volumes and devices, must be made its own before it is bound."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from moorage.events.facts import Pod
from moorage.events.writes import Write


class Withdraw(Exception):
    """The placement cannot be carried out. The text tells the pod's owner why."""


class Wait(NamedTuple):
    # The facts whose change calls for another look, as KIND/ID. A change to the pod or its placement always does.
    keys: Sequence[str]
    # What to send meanwhile.
    write: Write | None = None


class PreBind(Protocol):
    """Serves one placement, which has reserved what the pod takes. It works from the log, so any binder can go on."""

    def time_limit(self, pod: Pod) -> tuple[int, str]:
        """How many seconds `prebind` may wait in all, and what has not happened if they run out."""

    def prebind(self, pod: Pod) -> Wait | None:
        """None once the pod can be bound. Raises `Withdraw`."""

    def release(self) -> Wait | None:
        """For a placement that is withdrawn. None once it can be deleted."""

    def landed(self, write: Write) -> None:
        """The API server has accepted one of the pod's writes."""

    def end(self) -> None:
        """The placement has gone, or its pod is bound."""
