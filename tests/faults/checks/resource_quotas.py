"""A namespace's ResourceQuota. A seed has at most one, on `pods` or `cpu`, and only its Jobs' pods are in its scope."""

from tests.faults.checks.violation import require


def limit(view):
    """The name and the amount, or None."""
    return next((each for quota in view.facts["resource-quota"].values() for each in quota["hard"].items()), None)


def per_pod(view, shape):
    in_scope = shape["namespace"] == "default" and "Terminating" in shape.get("footprint", {}).get("scopes", ())
    if not (in_scope and limit(view)):
        return 0
    return 1 if limit(view)[0] == "pods" else shape["requests"]["cpu"]


def per_pod_to_come(view, workload):
    """For a pending workload. Only a suspended Job's pods have yet to be made."""
    return per_pod(view, workload.shape) if view.jobs.get(workload.id, {}).get("suspended") else 0


def fewest(view, workload):
    """What it needs at the least."""
    return per_pod_to_come(view, workload) * min(workload.min_count or workload.counts[0], workload.counts[0])


def room(view, gone=(), *, lagging=False):
    """Beside all pods and admissions but those of the workloads in `gone`. If `lagging`, the status counts too."""
    (quota,), (name, hard) = view.facts["resource-quota"].values(), limit(view)
    counted = [pod for pod in view.pods.values() if _counts(view, pod)]
    used = sum(per_pod(view, pod["shape"]) for pod in counted)
    hard -= max(used, quota.get("used", {}).get(name, 0) if lagging else 0)
    hard += sum(per_pod(view, pod["shape"]) for pod in counted if _is_freed(view, pod, gone))
    return hard - sum(_coming(view, each) for id, each in view.admissions.items() if id not in gone)


def has_room(view, workload, count, gone=(), *, lagging=True):
    needed = per_pod_to_come(view, workload) * count
    return not needed or needed <= room(view, gone, lagging=lagging)


def check_admission(commit, workload, admission):
    """Each new admission must fit once the evicted have gone, beside all the others that the commit makes."""
    view = commit.after
    if per_pod_to_come(commit.before, workload):
        gone = [id for id, each in view.admissions.items() if "evicted" in each]
        waits = "waitsForWorkloads" in admission
        # A preemptor later in the commit is counted on top of its victims.
        later = [
            id
            for id, each in view.admissions.items()
            if "waitsForWorkloads" in each and id not in commit.before.admissions
        ]
        require(room(view, gone if waits else later) >= 0, "ResourceQuota", f"{workload.name}'s pods would not pass")
        yield "preemption under a ResourceQuota" if waits else "admission under a ResourceQuota"


def _counts(view, pod):
    return pod.get("phase") not in ("Succeeded", "Failed") and pod["id"] not in view.overdue


def _is_freed(view, pod, gone):
    return (id := view.workload_of(pod)) in gone and (id in view.jobs or ("node" in pod and "controller" not in pod))


def _coming(view, admission):
    job = view.jobs.get(admission["id"])
    if not job or job.get("finished") or ("evicted" in admission and job.get("suspended")):
        return 0
    pods = [pod for pod in view.members[job["id"]] if pod.get("phase") not in ("Succeeded", "Failed")]
    made = sum(not pod["shape"].get("terminating") for pod in pods)
    shape = admission["slots"][0]["shape"] if admission.get("slots") else job["shape"]
    return per_pod(view, shape) * max(min(admission["grants"][0]["count"], job["count"]) - made, 0)
