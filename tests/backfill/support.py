"""Scenes on nodes of 8 GPUs, with times in minutes."""

from tests.simulator.support import GPU, by_name, flavor, job, node, queues, simulate

LIMIT = "moorage.dev/max-exec-time-seconds"


def nodes(count, **options):
    return [node(f"n{index}", 64, gpus=8, **options) for index in range(count)]


def queue(name, gpus, strategy="Backfill", **spec):
    return queues(name, {"f": {GPU: gpus}}, queueingStrategy=strategy, **spec)


def cluster(count, **spec):
    """So many nodes, and the Backfill queue q with quota for them all."""
    return [*nodes(count), flavor("f"), *queue("q", 8 * count, **spec)]


def work(name, gpus, runs, limit=None, *, at=0, pods=1, queue="q", grace=0, **options):
    """A Job whose pods each have so many GPUs. It never ends if `runs` is None."""
    labels = {LIMIT: str(limit * 60)} if limit else {}
    template = {"terminationGracePeriodSeconds": grace * 60} | options.pop("template", {})
    timing = {"submit": f"{at}m", "runtime": runs and f"{runs}m"}
    return job(name, queue, pods, None, gpus=gpus, labels=labels, template=template, **timing, **options)


def starts(*objects, **options):
    """By name, the minute at which each workload was last admitted."""
    found = by_name(simulate(*objects, **options)["workloads"])
    return {name: each["admittedAt"] and round(each["admittedAt"] / 60) for name, each in found.items()}


def messages(*objects, until, **options):
    return {
        name: each["message"] for name, each in by_name(simulate(*objects, until=until, **options)["workloads"]).items()
    }
