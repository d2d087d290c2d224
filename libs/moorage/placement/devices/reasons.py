"""Why the DynamicResources plugin refuses a node, in kube-scheduler's words."""

from moorage.placement.reasons import Reason

CANNOT_ALLOCATE = Reason("cannot allocate all claims", "devices")
NOT_AVAILABLE = Reason("resourceclaim not available on the node", "devices", hopeless=True)
