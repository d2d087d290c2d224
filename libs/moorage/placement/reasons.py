"""Why a filter refuses a node (Reason), and how a plugin refuses a pod outright (Rejected)."""

from typing import NamedTuple

from moorage.events.decisions import Help
from moorage.model.selectors import Selector


class Reason(NamedTuple):
    # The text is kube-scheduler's, word for word, because autoscalers and people read it.
    text: str
    # The kind of change that could make the node fit. A change to the node itself always could.
    help: Help = "nodes"
    # True if evicting pods from the node would not help. kube-scheduler calls this UnschedulableAndUnresolvable.
    hopeless: bool = False
    # A node normally reports only the first filter that it fails. If this is true, the filter belongs with the one
    # before it and both are reported, as with "Insufficient cpu" and "Insufficient memory".
    joins: bool = False
    # The resource that the node lacks, if that is the reason.
    resource: str = ""
    # Selectors for the pods whose arrival or departure could make the node fit.
    watches: tuple[Selector | None, ...] = ()


# DynamicResources' two reasons. They are here so that reading them imports no code for devices.
CANNOT_ALLOCATE = Reason("cannot allocate all claims", "devices")
NOT_AVAILABLE = Reason("resourceclaim not available on the node", "devices", hopeless=True)


class Rejected(Exception):
    """Raised by a plugin that can tell, without looking at any node, that the pod fits nowhere."""

    def __init__(self, text: str, help: Help, watches: tuple[Selector, ...] = ()) -> None:
        super().__init__(text)
        self.reason = Reason(text, help, hopeless=True, watches=watches)
