"""Nothing starts before its ProvisioningRequests are provisioned, and none outlives its admission."""

from tests.faults.checks.violation import require


def is_autoscaled(view, admission):
    flavors = (view.facts["flavor"].get(name) for grant in admission["grants"] for name in grant["flavors"].values())
    return any(each and each["spec"].get("autoscaled") for each in flavors)


def conditions(view, admission):
    """Those that are true, of each of its requests."""
    names = {grant["request"] for grant in admission["grants"] if "request" in grant}
    facts = (view.facts["requested"].get(f"ProvisioningRequest/{admission['namespace']}/{name}", {}) for name in names)
    return [each.get("conditions", {}).keys() for each in facts]


def is_recorded(view, admission):
    """True if it was rebuilt from a request that had been made for it."""
    purposes = (each["purpose"] for each in view.facts["requested"].values())
    made = any((each["workload"], each["at"]) == (admission["id"], admission["at"]) for each in purposes)
    return made and admission.get("adopted")


def has_cause(view, admission, reason):
    """Whether the autoscaler has given cause for an eviction with this reason."""
    said = {word for each in conditions(view, admission) for word in each}
    if reason == "CapacityRevoked":
        return reason in said
    is_unplaced = is_autoscaled(view, admission) and not admission.get("placed")
    if reason == "ProvisioningTimeout":
        return is_unplaced
    is_spent = "BookingExpired" in said if "waitsForRequest" in admission else is_unplaced
    return is_spent or not said.isdisjoint({"Failed", "CapacityRevoked"})


def check(commit):
    for id, new in commit.after.admissions.items():
        old = commit.before.admissions.get(id, {})
        if "waitsForRequest" in old and "waitsForRequest" not in new and not new.get("adopted"):
            met = all("Provisioned" in each and "Failed" not in each for each in conditions(commit.before, old))
            require(met, "provisioned", f"{id} starts before its request is provisioned")
            yield "request provisioned"
        elif "waitsForRequest" in new and not old:
            yield "request adopted" if new.get("adopted") else "request made"


def check_at_rest(view, api):
    held = {grant.get("request") for each in view.admissions.values() for grant in each["grants"]}
    for item in (*api.objects["ProvisioningRequest"].values(), *api.objects["PodTemplate"].values()):
        metadata = item["metadata"]
        is_held = metadata["labels"]["moorage.dev/provisioning-request"] in held
        require(is_held, "outlives", f"{metadata['name']} is left, and no admission has it")
