"""What has gone from the cluster is not remembered."""

import asyncio
import gc
from collections import Counter, deque
from types import FunctionType, ModuleType
from weakref import WeakValueDictionary

from moorage.binder.timers import Timers
from moorage.state.table import Grouping, Index
from tests.pipeline.world import World, manifests_of
from tests.simulator.support import (
    claim,
    deployment,
    flavor,
    job,
    mounting,
    node,
    pod,
    pod_group,
    queues,
    storage_class,
)

# Each is emptied when it passes a limit of its own, which these few rounds do not reach.
CACHES = {
    "Attribute.values",
    "PodCounts._trait_columns",
    "PodCounts._queries_by_label",
    "PodCounts._query_columns",
    "Placer._seen",
    "TemplateShapes._recent",
}


def generation(n):
    """No name, label or size is that of another."""
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": f"app-{n}"}}}
    spec = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}}
    return [
        *(node(f"node-{n}-{i}", 16, zone=f"zone-{n}") for i in range(2)),
        flavor(f"flavor-{n}"),
        queues(f"queue-{n}", {f"flavor-{n}": {"cpu": 4}}, cohortName=f"cohort-{n}"),
        queues(f"idle-{n}", {f"flavor-{n}": {"cpu": 1}}),
        *(pod(f"apart-{n}-{i}", f"{100 + n}m", labels={"app": f"app-{n}"}, spec=spec) for i in range(3)),
        pod(f"plain-{n}", f"{200 + n}m", priority=n),
        pod(f"huge-{n}", 100 + n, priority=10 + n),
        storage_class(f"class-{n}", wait=True),
        claim(f"claim-{n}", f"class-{n}"),
        pod(f"mounts-{n}", spec=mounting(f"claim-{n}")),
        pod(f"guest-{n}", namespace=f"team-{n}"),
        deployment(f"web-{n}", 2),
        job(f"lost-{n}", f"missing-{n}"),
        job(f"runs-{n}", f"queue-{n}", 2),
        queues(f"backfill-{n}", {f"flavor-{n}": {"cpu": 2}}, queueingStrategy="Backfill", defaultExecTime=f"{n + 1}h"),
        *(job(f"timed-{n}-{size}", f"backfill-{n}", size) for size in (1, 2)),
        job(f"waits-{n}", f"queue-{n}", 10 + n),
        flavor(f"elastic-{n}", autoscaled=True),
        queues(f"elastic-{n}", {f"elastic-{n}": {"cpu": 999}}),
        job(f"unplaced-{n}", f"elastic-{n}", 2, 100 + n),
        pod_group(f"group-{n}", f"queue-{n}", 2, f"{300 + n}m"),
    ]


def entries(roots, outside):
    """By the attribute that leads to them, the entries of every container that could keep things for ever."""
    counts, seen = Counter(), set(map(id, outside))
    due = deque((type(root).__name__, root) for root in roots)
    while due:
        name, item = due.popleft()
        if name in CACHES or id(item) in seen or isinstance(item, type | ModuleType | FunctionType | asyncio.Future):
            continue
        seen.add(id(item))
        if isinstance(item, WeakValueDictionary) or (isinstance(item, deque) and item.maxlen):
            continue
        if isinstance(item, dict | list | set | deque):
            counts[name] += len(item)
        is_part = isinstance(item, dict | Grouping | Timers)
        if type(item).__module__.startswith("moorage.") and hasattr(item, "__dict__") and not is_part:
            due += ((f"{type(item).__name__}.{field}", value) for field, value in vars(item).items())
        else:
            due += ((name, value) for value in gc.get_referents(item))
    return counts


def growth():
    """From the second round of creating and deleting everything to the fifth."""
    world, rounds = World(), []

    async def script(world):
        world.start()
        for n in range(5):
            world.cluster.arrive(manifests_of(generation(n)))
            await asyncio.sleep(120)
            assert (len(world.nodes_by_pod()), len(world.state.admissions), len(world.state.pending)) == (12, 4, 6)
            while left := world.store.everything():
                world.store.remove(left[-1])
            await world.settle()
            runners = [runner for _, runner in world.processes.values()]
            # A core is known only to the coroutine that steps it.
            steppers = [task.get_coro() for task in asyncio.all_tasks() if task is not asyncio.current_task()]
            outside = world, world.store, world.api, world.loop, world.cluster.agenda
            rounds.append(entries([*runners, *steppers, world.bus], outside))

    world.run(script)
    assert {"Bindings._progress", "QueueManager._binding", "AssumedProposals.all", "Changes._latest"} <= rounds[
        -1
    ].keys()
    return dict(rounds[-1] - rounds[1])


def test_rounds_of_creating_and_deleting_everything_leave_nothing_behind():
    assert growth() == {}


def test_an_index_that_never_forgot_would_be_noticed(monkeypatch):
    discard = Index.discard

    def leaky(index, group, id):
        discard(index, group, id)
        if str(group).startswith("node-"):
            index.setdefault("gone", {})[id] = None

    monkeypatch.setattr(Index, "discard", leaky)
    assert any(name.endswith(".node_occupants") for name in growth())
