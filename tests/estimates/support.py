"""Estimates for the scenes of `tests.backfill.support`, with times in minutes."""

from moorage.events.writes import SetStatus
from tests.backfill.support import work
from tests.simulator.support import by_name, simulate


def full(name, gpus, limit, **options):
    """A Job that takes all the time that it may. It ends a second early, so as not to be evicted."""
    made = work(name, gpus, limit, limit, **options)
    made["metadata"]["annotations"]["moorage.dev/simulate-runtime"] = f"{limit * 60 - 1}s"
    return made


def minutes(seconds):
    return None if seconds is None else round(seconds / 60)


def forecasts(*objects, **options):
    return by_name(simulate(*objects, forecasts=True, **options)["workloads"])


def latest(*objects, **options):
    """By name, the latest time of each workload that waited, or why it had none. Each time must be the real one."""
    told = {}
    for name, each in forecasts(*objects, **options).items():
        if each["admittedAt"] != each["submittedAt"] and not each["evictions"]:
            assert (name, minutes(each["latestStart"])) == (name, minutes(each["admittedAt"]))
            told[name] = each["whyNoEstimate"] or minutes(each["latestStart"])
    return told


def statuses(world, name="q", namespace="default"):
    """Each status that has been written on a LocalQueue."""
    writes = (each for each in world.writes if isinstance(each, SetStatus) and each.object.kind == "LocalQueue")
    return [each.status for each in writes if (each.object.namespace, each.object.name) == (namespace, name)]
