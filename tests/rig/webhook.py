"""The webhook's own manifests, installed so that the API server calls a process on loopback."""

from pathlib import Path

from tests.rig.api import Api, ApiError
from tests.rig.kubernetes import ControlPlane
from tests.rig.process import free_port, wait_for

MANIFESTS = Path(__file__).parents[2] / "k8s" / "base" / "webhook.yaml"
NAME = "moorage-webhook"
NAMESPACE = "moorage-system"
REGISTRATIONS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


class Impersonating(Api):
    """A client under another name, by default with every right. The rig's admin is trusted as Moorage is."""

    def __init__(self, plane: ControlPlane, user: str, group: str = "system:masters") -> None:
        super().__init__(plane.url, plane.token, plane.ca_file)
        self._headers |= {"Impersonate-User": user, "Impersonate-Group": group}


def install_webhook(plane: ControlPlane) -> dict:
    """Applies k8s/base/webhook.yaml, and returns the `webhook` block of a Configuration that serves it.

    From now on queue objects and queued work are refused, until Moorage runs with that block. See `wait_answering`.
    """
    # The server calls the Service's cluster IP at the Service's port, and only root may listen on 443.
    port = free_port()
    plane.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
    plane.kubectl("apply", "-f", "-", input=MANIFESTS.read_text().replace("port: 443", f"port: {port}"))
    return {"address": plane.api.get("Service", NAME, NAMESPACE)["spec"]["clusterIP"], "port": port}


def wait_answering(plane: ControlPlane) -> None:
    """Until the API server reaches the webhook through both registrations."""
    pod = {
        "metadata": {"name": "probe", "labels": {"moorage.dev/queue-name": "q", "moorage.dev/pod-group-name": "g"}},
        "spec": {"containers": [{"name": "main", "image": "none"}]},
    }

    def refused_by_the_webhook() -> bool:
        try:
            plane.api.request("POST", "/api/v1/namespaces/default/pods?dryRun=All", pod)
        except ApiError as error:
            return "pod-group-total-count" in str(error)
        return False

    wait_for(refused_by_the_webhook, 90, "the webhook to answer")
