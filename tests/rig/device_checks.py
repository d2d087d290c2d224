"""Judges who has which device, from the API server's own objects. It shares no code with Moorage."""

from collections import Counter
from collections.abc import Iterable

from tests.rig.api import Api
from tests.rig.checks import quantity


def results_of(claim: dict) -> list[dict]:
    return claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])


def consumers_of(claim: dict) -> set[str]:
    return {each["uid"] for each in claim.get("status", {}).get("reservedFor", ())}


def claim_names(pod: dict) -> list[str | None]:
    """None stands for one that has not been made yet."""
    status = pod.get("status", {})
    made = {each["name"]: each["resourceClaimName"] for each in status.get("resourceClaimStatuses", ())}
    names = [each.get("resourceClaimName") or made.get(each["name"]) for each in pod["spec"].get("resourceClaims", ())]
    extended = status.get("extendedResourceClaimStatus")
    return [*names, extended["resourceClaimName"]] if extended else names


def holds_node(pod: dict) -> bool:
    return "nodeName" in pod["spec"] and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")


class DeviceChecks:
    """For pools that are each one node's, and have its name. Each check returns what is wrong, in words."""

    def __init__(self, slices: Iterable[dict], claims: Iterable[dict], pods: Iterable[dict]) -> None:
        self.claims = {(each["metadata"]["namespace"], each["metadata"]["name"]): each for each in claims}
        self.running = {pod["metadata"]["uid"]: pod for pod in pods if holds_node(pod)}
        specs = [each["spec"] for each in slices]
        self._devices = {(e["pool"]["name"], device["name"]): device for e in specs for device in e.get("devices", ())}
        self._counters = {
            (spec["pool"]["name"], each["name"], name): quantity(counter["value"])
            for spec in specs
            for each in spec.get("sharedCounters", ())
            for name, counter in each["counters"].items()
        }

    @classmethod
    def of(cls, api: Api) -> "DeviceChecks":
        return cls(api.list("ResourceSlice"), api.list("ResourceClaim"), api.list("Pod"))

    def problems(self) -> list[str]:
        """Once the scheduler and the claim controller have settled."""
        return self.given_twice(self.claims.values()) + self.unserved(self.running.values()) + self.leaked()

    def claims_of(self, pod: dict) -> list[dict]:
        """A claim that does not exist is empty."""
        return [self.claims.get((pod["metadata"]["namespace"], name), {}) for name in claim_names(pod)]

    def devices_of(self, pod: dict) -> list[str]:
        return [f"{each['pool']}/{each['device']}" for claim in self.claims_of(pod) for each in results_of(claim)]

    def given_twice(self, claims: Iterable[dict]) -> list[str]:
        """The devices, capacities and counters of which these claims have more than there is."""
        used, limits, drawing = Counter(), dict(self._counters), set()
        for result in (each for claim in claims for each in results_of(claim) if not each.get("adminAccess")):
            key = result["pool"], result["device"]
            device = self._devices.get(key, {})
            if "shareID" not in result:
                used[key] += 1
                limits[key] = 1
            for name, capacity in device.get("capacity", {}).items() if device.get("allowMultipleAllocations") else ():
                used[*key, name] += quantity(result.get("consumedCapacity", {}).get(name, capacity["value"]))
                limits[*key, name] = quantity(capacity["value"])
            for each in () if key in drawing else device.get("consumesCounters", ()):
                for name, counter in each["counters"].items():
                    used[key[0], each["counterSet"], name] += quantity(counter["value"])
            drawing.add(key)
        return [f"{'/'.join(key)} is given out {n} of {limits[key]}" for key, n in used.items() if n > limits[key]]

    def unserved(self, pods: Iterable[dict]) -> list[str]:
        """Those of these bound pods that a kubelet would refuse to start."""
        return [
            f"pod {pod['metadata']['name']} has a claim that is not allocated on its node and reserved for it"
            for pod in pods
            for claim in self.claims_of(pod)
            if pod["metadata"]["uid"] not in consumers_of(claim)
            or {each["pool"] for each in results_of(claim)} != {pod["spec"]["nodeName"]}
        ]

    def leaked(self) -> list[str]:
        return [
            f"claim {name} is allocated for {sorted(consumers_of(claim) - self.running.keys()) or 'nobody'}"
            for (_, name), claim in self.claims.items()
            if results_of(claim) and not (consumers_of(claim) and consumers_of(claim) <= self.running.keys())
        ]
