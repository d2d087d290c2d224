"""The Cluster Autoscaler's ProvisioningRequest and the PodTemplates that it names. Only Moorage's own are watched."""

from moorage.model import pods
from moorage.model.adapters import OperatorObject
from moorage.model.meta import Object, Struct
from moorage.model.names import GROUP

# As a label it marks both kinds as Moorage's. As an annotation it says which admission they are for.
REQUESTED = f"{GROUP}/provisioning-request"
# On a pod, these tell the autoscaler that the pod takes room that a request has booked.
CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"
CLASS_NAME = "autoscaling.x-k8s.io/provisioning-class-name"

# The types of a request's conditions. Of several that are true, the first here counts.
CONDITIONS = FAILED, REVOKED, EXPIRED, PROVISIONED, ACCEPTED = (
    "Failed",
    "CapacityRevoked",
    "BookingExpired",
    "Provisioned",
    "Accepted",
)


class ProvisioningRequest(OperatorObject, frozen=True, kw_only=True):
    api_version = "autoscaling.x-k8s.io/v1"
    plural = "provisioningrequests"
    label_selector = REQUESTED


class RequestStatus(Struct, frozen=True):
    conditions: tuple[pods.Condition, ...] = ()
    provisioning_class_details: dict[str, str] = {}


class PodTemplate(Object, frozen=True, kw_only=True):
    api_version = "v1"
    plural = "podtemplates"
    namespaced = True
    label_selector = REQUESTED

    template: pods.PodTemplate


REQUEST_KINDS = ProvisioningRequest, PodTemplate
