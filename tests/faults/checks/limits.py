"""What a budget means for an admission, and for pending work. Times are in seconds, and amounts in hours or money."""

from itertools import product
from math import inf

_DAY = 86400


def queues_of(admission):
    return admission["clusterQueue"], f"{admission['namespace']}/{admission['localQueue']}"


def budgets_over(view, admission):
    for tag, queue in zip(("cluster-queue", "local-queue"), queues_of(admission), strict=True):
        for budget in view.facts[tag].get(queue, {"spec": {}})["spec"].get("budgets", ()):
            yield queue, budget


def period_start(budget, at):
    """1970 began on a Thursday."""
    day = at // _DAY
    return {"Day": day, "Week": day - (day + 3) % 7}[budget["period"]] * _DAY


def rate(budget, admission):
    """For each second. Only cpu is priced or has a budget."""
    total = 0
    for grant in (each for each in admission["grants"] if "cpu" in each["charge"]):
        cores = (grant["count"] * grant["charge"]["cpu"] + grant.get("extra", {}).get("cpu", 0)) / 1000
        if "cost" in budget:
            total += cores * float(grant.get("prices", {}).get("cpu", 0))
        elif budget.get("flavor") in (None, grant["flavors"]["cpu"]):
            total += cores
    return total / 3600


def limit_of(view, admission):
    """How long it may run under this admission. 0 if nothing is left of it."""
    id = admission["id"]
    items = [view.jobs[id]] if id in view.jobs else view.members.get(id, ())
    default = admission.get("defaultSeconds", inf)
    limit = min((min(each.get("terms", {}).get("maxSeconds", inf), default) for each in items), default=0)
    return max(limit - view.attempt(id).get("ranSeconds", 0), 0)


def may_be_stopped(view, workload):
    """False only if every budget surely covers it, at full size on any flavor. For this it believes the accounts."""
    if not (budgets := _budgets_of(view, workload)):
        return False
    cores, limit = sum(_cores(workload, workload.counts)), _pending_limit(view, workload)
    for queue, budget in budgets:
        own = cores * limit / 3600 * max(_weight(view, budget, name) for name in view.facts["flavor"])
        if not _most_taken(view, queue, budget) + own < _size(budget) - 1e-6:
            return True
    return False


def is_never_covered(view, workload):
    """Whether its pod sets have no flavors on which even whole budgets would cover its fewest pods."""
    if not (budgets := [budget for _, budget in _budgets_of(view, workload)]):
        return False
    cores, limit = (
        _cores(workload, [workload.min_count] if workload.min_count else workload.counts),
        _pending_limit(view, workload),
    )
    listed = [each["name"] for each in view.queue(workload.queue)["resourceGroups"][0]["flavors"]]
    usable = [[name for name in listed if _may_use(view, shape, name)] for shape in workload.shapes]

    def covers(budget, flavors):
        used = sum(each * _weight(view, budget, name) for each, name in zip(cores, flavors, strict=True))
        return not used or used * limit / 3600 <= _size(budget) + 1e-12

    return all(usable) and not any(all(covers(each, flavors) for each in budgets) for flavors in product(*usable))


def _may_use(view, shape, flavor):
    pool = view.facts["flavor"].get(flavor, {"spec": {}})["spec"].get("nodeLabels", {}).get("pool")
    return pool and all(pool in each["values"] for each in shape.get("nodeSelector", ()) if each["key"] == "pool")


def _budgets_of(view, workload):
    names = {"clusterQueue": workload.queue, "namespace": workload.shape["namespace"]}
    return list(budgets_over(view, names | {"localQueue": workload.shape["localQueue"]})) if workload.queue else []


def _pending_limit(view, workload):
    source = view.jobs.get(workload.id) or view.members[workload.id][0]
    default = float(view.queue(workload.queue).get("defaultExecTime", "infs")[:-1])
    return max(source.get("terms", {}).get("maxSeconds", default) - view.attempt(workload.id).get("ranSeconds", 0), 0)


def _cores(workload, counts):
    return [shape["requests"].get("cpu", 0) * n / 1000 for shape, n in zip(workload.shapes, counts, strict=True)]


def _weight(view, budget, flavor):
    """What a core-hour of the flavor takes of the budget."""
    if "cost" in budget:
        return float(view.facts["flavor"][flavor]["spec"].get("costPerHour", {}).get("cpu", 0))
    return budget.get("flavor") in (None, flavor)


def _size(budget):
    return float(budget.get("hours", budget.get("cost")))


def _most_taken(view, queue, budget):
    """What the account last said was spent, and the whole limits of all that is admitted or has a reservation."""
    spent = view.facts["account"].get(queue, {}).get("spent", {}).get(budget["period"], {})
    numerator, _, denominator = spent.get("cost", "0").partition("/")
    used = (n for name, n in spent.get("used", {}).get("cpu", {}).items() if budget.get("flavor") in (None, name))
    total = int(numerator) / int(denominator or 1) if "cost" in budget else sum(used) / 3.6e9
    for each in (each for each in view.admissions.values() if "namespace" in each and queue in queues_of(each)):
        # Work that is being stopped may overstay.
        total += rate(budget, each) and rate(budget, each) * (
            inf if "evicted" in each else each.get("defaultSeconds", inf)
        )
    holders = (each for each in view.facts["reservation"].values() if each["at"] is not None)
    return inf if any(each["clusterQueue"] == queue.rpartition("/")[2] for each in holders) else total
