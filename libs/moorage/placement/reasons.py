"""Why a node is refused."""

from typing import NamedTuple

from moorage.events.decisions import Help
from moorage.model.selectors import Selector


class Reason(NamedTuple):
    # In kube-scheduler's words, since autoscalers and people read them.
    text: str
    # What could change it, besides a change to the node itself.
    help: Help = "nodes"
    # Evicting pods from the node would not.
    hopeless: bool = False
    # It is reported beside the reason before it. Otherwise only a node's first failure is.
    joins: bool = False
    # The resource that is short, or the pods whose presence decides it.
    resource: str = ""
    watches: tuple[Selector | None, ...] = ()


class Rejected(Exception):
    """The pod can go on no node at all, and there is no need to look at them."""

    def __init__(self, text: str, help: Help) -> None:
        super().__init__(text)
        self.reason = Reason(text, help, hopeless=True)
