"""Queue objects at the edge of each rule, for both the structs and the API server to judge."""

from typing import NamedTuple


class Mistake(NamedTuple):
    kind: str
    spec: dict
    message: str
    # What the API server says, where that differs.
    served: str = ""


def group(*priorities, resources=("cpu",), stem="f", **quota):
    quotas = [{"name": name, "nominalQuota": 4, **quota} for name in resources]
    flavors = [
        {"name": f"{stem}{index}", "resources": quotas} | ({} if priority is None else {"priority": priority})
        for index, priority in enumerate(priorities or [None])
    ]
    return {"coveredResources": list(resources), "flavors": flavors}


def groups(*groups, **spec):
    return {"resourceGroups": list(groups), **spec}


def queue(spec, message, served=""):
    return Mistake("ClusterQueue", spec, message, served)


def flavor(message, served="", **spec):
    return Mistake("ResourceFlavor", spec, message, served)


def names(count, stem="a"):
    return [f"example.com/{stem}{n}" for n in range(count)]


CPU_HOURS = {"resource": "cpu", "hours": 0.5, "period": "Week"}
# CEL cannot read these quantities, or would pass its cost budget.
BEYOND_THE_CRD = [
    queue(groups(group(lendingLimit="4001m"), cohortName="all"), "cpu of flavor f0: lendingLimit 4001m is above"),
    queue({"fairSharing": {"weight": "1n"}}, "weight: must be 0, or above 1e-9"),
    queue(groups(group(), group(resources=["memory"])), "flavor f0 is listed twice"),
    queue(groups(*(group(resources=names(64, stem), stem=stem) for stem in "abcde")), "at most 256 resources"),
]
MISTAKES = [
    *BEYOND_THE_CRD,
    queue(groups(group(borrowingLimit=0)), "borrowingLimit needs a cohortName", "need a cohortName"),
    queue(groups(group(lendingLimit=0.5), cohortName=""), "lendingLimit needs a cohortName", "need a cohortName"),
    Mistake("Cohort", groups(group(lendingLimit="1")), "lendingLimit needs a parentName", "need a parentName"),
    queue(groups(group(borrowingLimit=-1), cohortName="all"), "-1 is negative", "borrowingLimit"),
    queue({"fairSharing": {"weight": "-2"}}, "-2 is negative", "weight"),
    queue(groups(group(3, 1, 2)), "flavor priorities may not rise along the list"),
    queue(groups(group(-2, -1)), "may not rise"),
    queue(groups(group(1, None)), "to all the group's flavors or none"),
    queue(groups(group(None, 0)), "flavor f0 has no priority", "or none"),
    queue(groups(group() | {"coveredResources": ["memory"]}), "must list exactly the coveredResources"),
    queue(groups(group(resources=["cpu", "cpu"])), "resource cpu is listed twice", "Duplicate value"),
    Mistake("Cohort", groups(group(), group(stem="g")), "cpu is listed twice", "in one group only"),
    queue(groups(group(*[None] * 9, resources=names(57))), "may not pass 512"),
    queue({"preemption": {"borrowWithinCohort": {"policy": "LowerPriority"}}}, "needs a reclaimWithinCohort"),
    queue({"flavorFungibility": {"preference": "PreemptionOverBorrowing"}}, "preference needs both"),
    queue({"budgets": [{"period": "Day"}]}, "either resource and hours, or cost"),
    queue(groups(group(), budgets=[CPU_HOURS | {"cost": 1}]), "has either resource and hours"),
    Mistake("LocalQueue", {"clusterQueue": "a", "budgets": [{"hours": 1, "period": "Day"}]}, "a budget has either"),
    queue({"budgets": [{"cost": 1, "flavor": "f0", "period": "Day"}]}, "a budget of cost has no flavor"),
    queue({"budgets": [CPU_HOURS]}, "the queue does not cover cpu", "must be among the resourceGroups"),
    queue(
        groups(group(), budgets=[CPU_HOURS | {"flavor": "g"}]), "has no flavor g", "must be among the resourceGroups"
    ),
    queue(groups(group(), budgets=[CPU_HOURS | {"hours": -3}]), "-3 is negative", "hours"),
    flavor("'ten' is not a duration", "provisioningTimeout", provisioningTimeout="ten"),
    flavor("must be longer than 0", provisioningTimeout="0s"),
    flavor("-0.1 is negative", "costPerHour", costPerHour={"cpu": -0.1}),
    flavor("same key and effect", "Duplicate value", nodeTaints=[{"key": "a", "effect": "NoSchedule"}] * 2),
    flavor("Exists takes no value", tolerations=[{"operator": "Exists", "value": "a"}]),
    flavor("must be Exists where there is no key", tolerations=[{"value": "a"}]),
    flavor("tolerationSeconds needs the effect NoExecute", tolerations=[{"key": "a", "tolerationSeconds": 1}]),
]
SOUND = {
    "tiers": ("ClusterQueue", groups(group(5, 5, 0, -(2**31)), group(resources=["memory"], stem="g"))),
    "limits": ("ClusterQueue", groups(group(lendingLimit="4000m", borrowingLimit=0.5), cohortName="all")),
    "a cohort lends more than its own": ("Cohort", groups(group(lendingLimit=9), parentName="all")),
    "budgets": (
        "ClusterQueue",
        groups(group(), budgets=[CPU_HOURS | {"flavor": "f0"}, {"cost": "1k", "period": "Day"}]),
    ),
    "no weight": ("ClusterQueue", groups(group(), fairSharing={"weight": 0})),
    "a preference": (
        "ClusterQueue",
        groups(group(), flavorFungibility={"whenCanBorrow": "TryNextFlavor", "preference": "PreemptionOverBorrowing"}),
    ),
    "the largest": (
        "ClusterQueue",
        groups(*(group(*[1] * 16, resources=names(16, stem), stem=stem) for stem in "abcdefghijklmnop")),
    ),
    "the widest": ("ClusterQueue", groups(*(group(*[1] * 8, resources=names(64, stem), stem=stem) for stem in "abcd"))),
}
