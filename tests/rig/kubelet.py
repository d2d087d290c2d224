"""The little that a kubelet does which a scheduler or a Job controller can see."""

from tests.rig.api import Api, ApiError

_ENDED = ("Succeeded", "Failed")


class Kubelet:
    """For every node, in one namespace. It acts only in `step`."""

    def __init__(self, api: Api, namespace: str) -> None:
        self._api = api
        self._namespace = namespace
        # While set, deleted pods go on running, as in their grace period.
        self.lingering = False
        # The nodes that have stopped answering.
        self.silent: set[str] = set()

    def step(self) -> None:
        """Starts the pods that are newly bound, and stops those that are being deleted."""
        for pod in self._api.list("Pod", self._namespace, fieldSelector="spec.nodeName!="):
            try:
                if pod["spec"]["nodeName"] not in self.silent:
                    self._tend(pod)
            except ApiError as error:
                if error.status != 404:
                    raise

    def set_phase(self, pod: dict, phase: str) -> None:
        ready = {"type": "Ready", "status": str(phase == "Running")}
        path = f"/api/v1/namespaces/{self._namespace}/pods/{pod['metadata']['name']}/status"
        status = {"phase": phase, "conditions": [ready]}
        self._api.request("PATCH", path, {"status": status}, "application/strategic-merge-patch+json")

    def _tend(self, pod: dict) -> None:
        metadata, phase = pod["metadata"], pod["status"]["phase"]
        if "deletionTimestamp" not in metadata:
            if phase == "Pending":
                self.set_phase(pod, "Running")
        elif not self.lingering:
            # As a container that is killed does. A Job controller that still tracks the pod counts it.
            if phase not in _ENDED:
                self.set_phase(pod, "Failed")
            if metadata["deletionGracePeriodSeconds"]:
                self._api.delete("Pod", metadata["name"], self._namespace)
