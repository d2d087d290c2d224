"""The ProvisioningRequests and PodTemplates that Moorage has made, as the watcher sees them."""

from moorage.events.records import Fact
from moorage.events.work import Plan
from moorage.model.meta import Ref, Struct, qualified
from moorage.model.provisioning_requests import ProvisioningRequest


class Purpose(Struct, frozen=True):
    """The JSON in the annotation moorage.dev/provisioning-request.

    A workload that waits for its nodes has not started, and so has no stamp. Its admission is rebuilt from this.
    """

    # The name of the ProvisioningRequest.
    request: str
    workload: str
    attempt: int
    at: float
    # Only the ProvisioningRequest has this.
    plan: Plan | None = None


class Requested(Fact, frozen=True, kw_only=True, tag="requested"):
    """`id` is KIND/NAMESPACE/NAME."""

    object: Ref
    purpose: Purpose
    deleting: bool = False
    # The rest is for a ProvisioningRequest. These are the uids of its owners.
    owners: tuple[str, ...] = ()
    # The message of each condition that is true, by type.
    conditions: dict[str, str] = {}
    # What the autoscaler last said while the request was not provisioned, such as an estimate.
    progress: str = ""
    details: dict[str, str] = {}


def requested_id(namespace: str, name: str, kind: str = ProvisioningRequest.__name__) -> str:
    return f"{kind}/{qualified(namespace, name)}"
