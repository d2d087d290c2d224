"""The kinds by which the API server may deny a request, and the Events in which the Job controller reports that.

Moorage never evaluates a policy. It reads only enough of these objects to notice that one has changed.
"""

from datetime import datetime

from moorage.model.meta import Object, Struct

_REGISTRATION = "admissionregistration.k8s.io/v1"


class ServiceAccount(Object, frozen=True, kw_only=True):
    api_version = "v1"
    plural = "serviceaccounts"
    namespaced = True


class ValidatingAdmissionPolicy(Object, frozen=True, kw_only=True):
    api_version = _REGISTRATION
    plural = "validatingadmissionpolicies"


class ValidatingAdmissionPolicyBinding(Object, frozen=True, kw_only=True):
    api_version = _REGISTRATION
    plural = "validatingadmissionpolicybindings"


class ValidatingWebhookConfiguration(Object, frozen=True, kw_only=True):
    api_version = _REGISTRATION
    plural = "validatingwebhookconfigurations"


class MutatingWebhookConfiguration(Object, frozen=True, kw_only=True):
    api_version = _REGISTRATION
    plural = "mutatingwebhookconfigurations"


class InvolvedObject(Struct, frozen=True):
    uid: str = ""


class Event(Object, frozen=True, kw_only=True):
    api_version = "v1"
    plural = "events"
    namespaced = True
    field_selector = "reason=FailedCreate,involvedObject.kind=Job"

    involved_object: InvolvedObject = InvolvedObject()
    message: str = ""
    last_timestamp: datetime | None = None


POLICIES = (ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding)
WEBHOOKS = (ValidatingWebhookConfiguration, MutatingWebhookConfiguration)
# Only the running scheduler needs these. A command that looks at a cluster once does not list them.
LIVE_ONLY: tuple[type[Object], ...] = (ServiceAccount, *POLICIES, *WEBHOOKS, Event)
