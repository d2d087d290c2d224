"""Gives a seed's queues budgets that run out, and has them order their work by decayed usage."""

BUDGETS, DECAYED_USAGE = "budgets", "decayed usage"
_LIMIT = "moorage.dev/max-exec-time-seconds"


def _flat(objects):
    return [each for group in objects for each in (group if isinstance(group, list) else [group])]


def add_budgets(objects, random, pace):
    """Each pays for a few workloads. Half the seeds start just before midnight, so that they see a renewal."""
    items = _flat(objects)
    flavors = [each for each in items if each["kind"] == "ResourceFlavor"]
    for index, flavor in enumerate(flavors):
        flavor["spec"]["costPerHour"] = {"cpu": 1 + index}
    if flavors and random.random() < 0.5:
        flavors[0]["metadata"]["creationTimestamp"] = f"2024-01-01T23:59:{random.randint(20, 55)}Z"
    for queue in (each for each in items if each["kind"] in ("ClusterQueue", "LocalQueue")):
        if queue["kind"] == "ClusterQueue" and random.random() < 0.9:
            queue["spec"]["defaultExecTime"] = f"{60 * pace}s"
        if random.random() < 0.6:
            queue["spec"]["budgets"] = [_budget(random, pace) for _ in range(random.choice([1, 1, 2]))]
    for job in (each for each in items if each["kind"] in ("Job", "JobSet") and random.random() < 0.7):
        job["metadata"]["labels"].setdefault(_LIMIT, str(random.choice([12, 30, 90]) * pace))


def _budget(random, pace):
    amount = round(random.choice([150, 300, 600]) * pace / 3600, 4)
    hours = {"resource": "cpu", "hours": amount}
    return random.choice([hours, hours | {"flavor": "a"}, {"cost": amount}]) | {
        "period": random.choice(["Day", "Day", "Week"])
    }


def share_by_usage(objects, random):
    for queue in (each["spec"] for each in _flat(objects) if each["kind"] == "ClusterQueue"):
        if random.random() < 0.5:
            queue["admissionScope"] = {"admissionMode": "UsageBasedAdmissionFairSharing"}
        if random.random() < 0.6:
            queue.setdefault("policies", {})["queueOrder"] = {"name": "FairShareByLabel", "args": {"label": "team"}}
