"""A State and a Ledger with no services around them. Queues are given as manifests, and workloads are made by hand."""

from itertools import count

import msgspec
from msgspec.structs import replace

from moorage.events import facts
from moorage.events.admissions import Admission, Evicted
from moorage.events.records import delete, put
from moorage.events.shape import Shape
from moorage.kinds.workload import PodSet
from moorage.model import queues as objects
from moorage.model.meta import Ref
from moorage.model.quantity import amounts
from moorage.model.queueing import Queueing
from moorage.quota.grants import grants
from moorage.quota.ledger import Ledger
from moorage.state.fold import State
from moorage.state.pending_workload import DefaultSortKey, NodeSortKey, PendingWorkload
from tests.quota.worlds import random_tenants
from tests.simulator.support import GPU, flavor, queues

FINAL, INITIAL = "LessThanOrEqualToFinalShare", "LessThanInitialShare"
FAIR = Queueing(fair_sharing=(FINAL, INITIAL))


def queue(name, cpu, *, cohort=None, within="Never", reclaim="Never", borrow=None, **spec):
    """`cpu` is its quota of the flavor "a", or else quotas by flavor and resource."""
    quotas = cpu if isinstance(cpu, dict) and "nominalQuota" not in cpu else {"a": {"cpu": cpu}}
    preemption = {"withinClusterQueue": within, "reclaimWithinCohort": reclaim}
    preemption |= {"borrowWithinCohort": borrow} if borrow else {}
    return queues(name, quotas, preemption=preemption, **spec, **({"cohortName": cohort} if cohort else {}))


def cpus(**by_flavor):
    return {name: {"cpu": quota} for name, quota in by_flavor.items()}


def tiered(made, *priorities):
    """Gives the flavors of a queue their priorities."""
    for each, priority in zip(made[0]["spec"]["resourceGroups"][0]["flavors"], priorities, strict=True):
        each["priority"] = priority
    return made


def shape(queue, requests, **fields):
    charge = amounts(requests)
    key = repr((queue, charge, fields))
    return Shape("default", charge, (0, 0), (0, 0), local_queue=queue, charge=charge, key=key, **fields)


def fact_of(manifest):
    kind, name = manifest["kind"], manifest["metadata"]["name"]
    spec = msgspec.convert(manifest, getattr(objects, kind)).spec
    if kind == "ResourceFlavor":
        return facts.Flavor(id=name, spec=spec)
    ref = Ref("moorage.dev/v1", kind, "", name, name)
    return getattr(facts, kind)(id=f"default/{name}" if kind == "LocalQueue" else name, object=ref, spec=spec)


class Books:
    """The flavors a, b and c exist from the start."""

    def __init__(self, *manifests, queueing=None):
        self.state = State()
        self.queueing = queueing or Queueing()
        self.ledger = Ledger(self.state, self.queueing)
        self.clock = count(1)
        self.write(put(facts.Namespace(id="default")))
        self.apply(*map(flavor, "abc"), *manifests)

    def write(self, *records):
        for record in records:
            self.state.apply(self.state.offset + 1, record)
        self.ledger.sync()

    def apply(self, *manifests):
        self.write(*(put(fact_of(m)) for each in manifests for m in (each if isinstance(each, list) else [each])))

    def workload(self, queue, cpu=1, *, name=None, pods=1, priority=0, min_count=0, preempted=0, spec=None, **requests):
        """`cpu` may instead be a list of pod sets, each a pair of its requests and its size."""
        now = next(self.clock)
        name = name or f"w{now}"
        sets = cpu if isinstance(cpu, list) else [({"cpu": cpu, **requests}, pods)]
        pod_sets = tuple(PodSet(shape(queue, wanted, **(spec or {})), size) for wanted, size in sets)
        order = NodeSortKey(0, DefaultSortKey(-priority, now, now, name))
        return PendingWorkload(
            name,
            name,
            name,
            name,
            pod_sets,
            order,
            name,
            0,
            False,
            cluster_queue=queue,
            min_count=min_count,
            preemptions=preempted,
        )

    def assignment(self, *args, **options):
        return self.ledger.plans_for(self.workload(*args, **options))

    def flavors(self, *args, **options):
        """The name of each plan."""
        return [plan.name for plan in self.assignment(*args, **options).plans]

    def victims(self, *args, **options):
        """Those of the first plan, which the ledger's own recheck must allow. None if there is no plan."""
        workload = self.workload(*args, **options)
        plans = self.ledger.plans_for(workload).plans
        assert all(self.ledger.allows(workload, plan) for plan in plans)
        return list(plans[0].victims) if plans else None

    def run(self, name, queue, cpu=1, *, on="a", **options):
        """Admits a workload, whatever the quota."""
        workload = self.workload(queue, cpu, name=name, **options)
        plan = self.ledger.infer(workload, {})
        shares = tuple(replace(share, flavors=dict.fromkeys(share.flavors, on)) for share in plan.shares)
        self.admit(workload, replace(plan, shares=shares))

    def admit(self, workload, plan):
        admission = Admission(
            id=workload.id,
            attempt=0,
            preemptions=workload.preemptions,
            pod_priority=workload.pod_priority,
            namespace="default",
            local_queue=workload.cluster_queue,
            cluster_queue=workload.cluster_queue,
            priority=workload.priority,
            queued_at=workload.default_order.queued_at,
            at=next(self.clock),
            grants=grants(self.state, workload, plan),
            waits_for_workloads=dict.fromkeys(plan.victims, 0),
        )
        self.write(put(admission))

    def evict(self, id):
        self.write(put(replace(self.state.admissions[id], evicted=Evicted("Preempted", "", 0))))

    def finish(self, *ids):
        self.write(*(delete(Admission, id) for id in ids))


def random_books(random):
    tenants = random_tenants(random)
    strategies = random.choice([(), (), (FINAL, INITIAL), (FINAL,), (INITIAL,)])
    books = Books(*(each.manifests() for each in tenants.values()), queueing=Queueing(fair_sharing=strategies))
    return books, [name for name, tenant in tenants.items() if tenant.is_queue]


def random_workload(random, books, names):
    pods, gpus = random.choice([1, 1, 2, 3]), random.choice([0, 0, 1, 2])
    name, cpu, priority = random.choice(names), random.randint(1, 3), random.choice([0, 0, 1, 2])
    min_count = 1 if pods > 1 and random.random() < 0.3 else 0
    return books.workload(name, cpu, pods=pods, priority=priority, min_count=min_count, **({GPU: gpus} if gpus else {}))
