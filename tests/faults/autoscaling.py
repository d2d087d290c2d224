"""An autoscaled flavor, and an autoscaler that is slow and whose requests often fail."""

from moorage.model.pods import Condition
from moorage.model.provisioning_requests import EXPIRED, FAILED, PROVISIONED, REVOKED, ProvisioningRequest
from moorage.simulator.cluster.autoscaler import Autoscaler
from moorage.simulator.cluster.store import key_of

FAILING_REQUESTS = "ProvisioningRequests that fail"
# How many seconds it takes over a request that it cannot meet.
_PATIENCE = 40


def ask_by_request(objects, random):
    """Gives the first flavor, which every queue has, `spec.provisioning`."""
    retries = {"backoffLimitCount": random.randint(0, 3), "backoffBaseSeconds": random.choice([0, 2])}
    for each in objects:
        if isinstance(each, dict) and (each["kind"], each["metadata"]["name"]) == ("ResourceFlavor", "a"):
            each["spec"]["provisioning"] = {"provisioningClassName": "atomic", "retryStrategy": retries}
            each["spec"] |= random.choice([{}, {"provisioningTimeout": "15s"}])


class ShakyAutoscaler(Autoscaler):
    def __init__(self, cluster, settings, random):
        super().__init__(cluster.store, cluster.agenda, settings)
        self._random = random
        cluster.store.listen(ProvisioningRequest, self._doom)

    def _doom(self, old, new):
        if new and not old:
            self._agenda.after(_PATIENCE, self._say, (new, FAILED, False))
            if word := self._random.choice([None, FAILED, EXPIRED, REVOKED, PROVISIONED]):
                self._agenda.after(self._random.randint(1, 12), self._say, (new, word, word in (EXPIRED, REVOKED)))

    def _say(self, verdict):
        """A request that has been answered is left alone, unless the word is for one that is `provisioned` too."""
        made, word, provisioned = verdict
        request = self._store.get(ProvisioningRequest, key_of(made))
        if request and request.metadata.uid == made.metadata.uid and (provisioned or key_of(made) in self._waiting):
            self._waiting.pop(key_of(made), None)
            words = (PROVISIONED, word) if provisioned else (word,)
            self.answer(request, *(Condition(each, "True", each, "by chance") for each in words))
