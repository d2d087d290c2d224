"""Work of any size: backlogs with no two workloads alike, cohorts of many queues, and workloads of many pods."""

from functools import partial
from random import Random

from tests.simulator.operators import job_set, replicated
from tests.simulator.support import GPU, cohort, flavor, job, node, pod, pod_group, priority_class, queues

NODES, CORES = 8, 32
# Cores of quota, and nodes.
SHORT = {
    "quota": (NODES * CORES, 8 * NODES),
    "nodes": (100 * NODES * CORES, NODES),
    "both": (NODES * CORES - 16, NODES),
}
PREEMPTING = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
BY_AGE = {"withinClusterQueue": "LowerOrNewerEqualPriority"}
LIMITED = {"admissionFilters": [{"name": "MaxRunningPerLabel", "args": {"label": "sweep", "max": 40}}]}


def cluster(short, tenants=1, **spec):
    """The queues are q0, q1 and so on. If there are several they share a cohort."""
    cores, nodes = SHORT[short]
    share = cores // max(tenants, 1)
    quota = {"f": {"cpu": share, "memory": f"{4 * share}Gi"}}
    spec |= {"cohortName": "all"} if tenants > 1 else {}
    objects = [node(f"n{index}", CORES, f"{4 * CORES}Gi") for index in range(nodes)]
    objects += flavor("f"), priority_class("low", 0), priority_class("high", 1)
    return objects + [each for index in range(tenants) for each in queues(f"q{index}", quota, **spec)]


def _size(random, times=1):
    return {"cpu": f"{random.randint(500, 6000 * times)}m", "memory": f"{random.randint(500, 20000 * times)}Mi"}


def _runtime(random):
    return f"{random.randint(60, 600)}s"


def sizes(count, short, tenants=1, seed=0, **spec):
    random, objects = Random(seed), cluster(short, tenants, **spec)
    for index in range(count):
        options = {"runtime": _runtime(random), **_size(random)}
        if "preemption" in spec and index % 10 == 9:
            # These come while the others run, and evict some.
            options |= {"priority_class": "high", "submit": f"{5 * index}s"}
        objects.append(job(f"j{index}", f"q{index % tenants}", random.randint(1, 4), **options))
    return objects


def backfill(count, short, tenants=1, seed=0, **spec):
    """One Job in eight is large, and no two have the same limit."""
    random, objects = Random(seed), cluster(short, tenants, queueingStrategy="Backfill", **spec)
    for index in range(count):
        seconds, size = random.randint(60, 600), random.randint(12, 24) if index % 8 == 0 else random.randint(1, 4)
        limit = {"moorage.dev/max-exec-time-seconds": str(seconds * random.randint(2, 4))}
        options = {"runtime": f"{seconds}s", "labels": limit, **_size(random)}
        if "preemption" in spec and index % 10 == 9:
            options |= {"priority_class": "high", "submit": f"{5 * index}s"}
        objects.append(job(f"j{index}", f"q{random.randrange(tenants)}", size, **options))
    return objects


def pods(count):
    random = Random(0)
    return cluster("nodes", tenants=0) + [
        pod(f"p{index}", runtime=_runtime(random), **_size(random, 3)) for index in range(count)
    ]


def sweep(count, short, template=None, **spec):
    random, objects = Random(0), cluster(short, **spec)
    for index in range(count):
        objects.append(job(f"j{index}", "q0", 1, 6, runtime=_runtime(random), template=template or {}))
        objects[-1]["spec"]["template"]["metadata"] = {"labels": {"sweep": "rates", "run": str(index)}}
    return objects


def reclaim(count):
    """Team b fills the cohort and its nodes. Then team a, which owns the quota, wants all of it."""
    nodes = max(-(-count // 8), 1)
    return [
        node("n", CORES, gpus=8, copies=nodes),
        flavor("f"),
        *queues("a", {"f": {"cpu": count, GPU: count}}, cohortName="all", preemption={"reclaimWithinCohort": "Any"}),
        *queues("b", {"f": {"cpu": 0, GPU: 0}}, cohortName="all"),
        *(job(f"b{index}", "b", gpus=1, runtime="1h") for index in range(count)),
        *(job(f"a{index}", "a", gpus=1, runtime="10m", submit="10m") for index in range(count)),
    ]


def crowd(count, short="quota", *, alike=False, nested=False, seed=0, **spec):
    """Each of `count` queues in one tree has five Jobs, but every fourth has one, and then lends its quota."""
    random, cores = Random(seed), 8 if short == "quota" else 800
    quota = {"f": {"cpu": cores, "memory": f"{4 * cores}Gi"}}
    objects = [node("n", CORES, f"{4 * CORES}Gi", copies=max(count // (1 if short == "quota" else 4), 1)), flavor("f")]
    # Ten queues make a team, and there are four departments of teams.
    teams = -(-count // 10) if nested else 0
    objects += (cohort(f"team{index}", parent=f"department{index % 4}") for index in range(teams))
    objects += (cohort(f"department{index}", parent="all") for index in range(min(teams, 4)))
    for index in range(count):
        objects += queues(f"q{index}", quota, cohortName=f"team{index // 10}" if nested else "all", **spec)
    for turn in range(5):
        for index in (index for index in range(count) if index % 4 or not turn):
            pods, size = (2, {"cpu": 2, "memory": "4Gi"}) if alike else (random.randint(1, 3), _size(random))
            # No two end at the same moment, however many there are.
            runtime = f"{random.randint(60_000, 600_000)}ms"
            objects.append(job(f"j{index}-{turn}", f"q{index}", pods, runtime=runtime, **size))
    return objects


def one_by_one(count, kind):
    """One workload of `count` pods, each of which ends at a moment of its own."""
    seconds = Random(0).sample(range(60, 60 + count), count)
    timed = {"meta": {"annotations": {"moorage.dev/simulate-runtimes": ",".join(f"{each}s" for each in seconds)}}}
    objects = [node("n", 8, copies=count // 8 + 1), flavor("f"), *queues("q", {"f": {"cpu": count}})]
    if not count:
        return objects
    if kind == "group":
        members = (pod_group("w", "q", 1, size=count, first=at, runtime=f"{s}s") for at, s in enumerate(seconds))
        return objects + [member for [member] in members]
    if kind == "jobset":
        # A JobSet gives quota back Job by Job.
        return [*objects, job_set("w", replicated("workers", jobs=count), **timed)]
    spec = {
        "job": {},
        "indexed": {"completionMode": "Indexed"},
        "replaced": {"parallelism": max(count // 4, 1)},
        "narrow": {"parallelism": min(count, 10)},
    }
    return [*objects, job("w", "q", count, spec=spec[kind], **timed)]


_APART = {"labelSelector": {"matchLabels": {"sweep": "rates"}}, "topologyKey": "kubernetes.io/hostname"}
ONE_A_NODE = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [_APART]}}}

# Each takes the number of workloads.
BACKLOGS = {
    f"sizes-{short}{'-cohort' * (tenants > 1)}{'-preempting' * bool(spec)}": partial(
        sizes, short=short, tenants=tenants, **spec
    )
    for short in SHORT
    for tenants in (1, 4)
    for spec in ({}, {"preemption": PREEMPTING})
} | {
    "sizes-by-age": partial(sizes, short="quota", preemption=BY_AGE),
    "sizes-pods": pods,
    "sweep-nodes": partial(sweep, short="nodes"),
    "sweep-apart": partial(sweep, short="nodes", template=ONE_A_NODE),
    "sweep-by-age": partial(sweep, short="quota", preemption=BY_AGE),
    "sweep-filtered": partial(sweep, short="quota", policies=LIMITED),
    "reclaim": reclaim,
    "backfill-quota": partial(backfill, short="quota"),
    "backfill-nodes": partial(backfill, short="nodes"),
    "backfill-cohort": partial(backfill, short="both", tenants=4),
    "backfill-cohort-preempting": partial(backfill, short="both", tenants=4, preemption=PREEMPTING),
}

# Each takes the number of queues. Those whose names end in -fair are for a Configuration with fair sharing.
FAIR = {"apiVersion": "moorage.dev/v1", "kind": "Configuration", "fairSharing": {"enable": True}}
CROWDS = {
    f"queues{name}{'-nested' * nested}{'-preempting' * bool(spec)}{fair}": partial(crowd, nested=nested, **own, **spec)
    for name, own in {"": {}, "-alike": {"alike": True}, "-nodes": {"short": "nodes"}}.items()
    for nested in (False, True)
    for spec in ({}, {"preemption": PREEMPTING})
    for fair in ("", "-fair")
    if not (own and nested)
}
# Each takes the number of pods. In the last two only a quarter or ten run at once, and each that ends is replaced.
GANGS = {
    f"pods-{kind}": partial(one_by_one, kind=kind)
    for kind in ("job", "indexed", "group", "jobset", "replaced", "narrow")
}
