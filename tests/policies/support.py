"""One large node, and queues with policies."""

from tests.simulator.support import flavor, node, priority_class, queues, simulate

BASE = [node("n", 1000), flavor("a"), priority_class("high", 10)]
WITHIN = {"preemption": {"withinClusterQueue": "LowerPriority"}}


def use(name, **args):
    return {"name": name, "args": args}


def queue(name="q", cpu=1, spec=None, **policies):
    return queues(name, {"a": {"cpu": cpu}}, policies=policies, **(spec or {}))


def configuration(**fields):
    return {"apiVersion": "moorage.dev/v1", "kind": "Configuration", **fields}


ODD = configuration(policyModules=["tests.policies.odd"])


def workloads(*objects, base=BASE, **options):
    result = simulate(base, *objects, **options)
    return {each["name"]: each for each in result["workloads"]}


def starts(*objects, **options):
    """By name, when each was last admitted, or None."""
    return {name: each["admittedAt"] for name, each in workloads(*objects, **options).items()}


def order(*objects, **options):
    """The names of those that start, in order. Each runs for a minute."""
    times = starts(*objects, default_runtime="1m", **options)
    return sorted((name for name, time in times.items() if time is not None), key=times.get)
