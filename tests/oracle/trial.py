"""Runs Moorage's services on a case, and judges their first decision against the oracle."""

from collections import Counter
from typing import NamedTuple

from tests.oracle import manifests
from tests.oracle.cases import generate
from tests.oracle.model import GPU, Plan
from tests.oracle.search import Search, plans, required_start
from tests.simulator.support import logged


class Decision(NamedTuple):
    plan: Plan
    # The nodes of each pod set.
    nodes: tuple
    victims: tuple


class Verdict(NamedTuple):
    # Each is a pair: the kind of failure, and its details.
    failures: list
    # What kinds of case this is, and how many GPUs were evicted and had to be.
    mix: Counter
    gpus: Counter


def try_seed(seed):
    case = generate(seed)
    return judge(case, decide(case))


def decide(case):
    """None if the workload waits. The run ends within the victims' grace period, so nothing else is decided."""
    entries = logged(*manifests.objects(case), config=manifests.configuration(case), until="20s")
    facts = [(record.tag, record.fact) for _, _, record in entries if record.fact]
    admissions = [fact for tag, fact in facts if tag == "admission"]
    adopted = {each.name for each in admissions if each.adopted}
    assert adopted == {each.name for each in case.cluster.running if each.queue}, "the running work was not adopted"
    gone = {each.id for each in admissions if each.evicted} | {fact.id for tag, fact in facts if tag == "eviction"}
    victims = tuple(each for each in case.cluster.running if f"uid-{each.name}" in gone)
    own = [each for each in admissions if each.name == manifests.PENDING]
    assert own or not victims, f"{victims} are evicted, and nothing is admitted"
    if not own:
        return None
    assert own[0].id not in gone, f"it is admitted and then evicted: {own[-1].evicted}"
    assert victims or own[-1].placed, "it is admitted in free room, and its pods are not placed"
    pod_sets = sorted(zip(own[0].grants, own[0].slots, strict=True), key=lambda each: each[1].shape.labels["set"])
    plan = Plan(tuple(grant.flavors for grant, _ in pod_sets), tuple(grant.count for grant, _ in pod_sets))
    return Decision(plan, tuple(slots.nodes for _, slots in pod_sets), victims)


def judge(case, decision):
    cluster, pending = case.cluster, case.pending
    start = required_start(cluster, pending)
    verdict = Verdict([], Counter(_kinds(case, start)), Counter())
    if start and not decision:
        verdict.failures.append(("waits", f"it could start with {start[0]} by evicting {start[1]}"))
    elif start and sum(decision.plan.counts) < sum(start[0].counts):
        # Kueue's choice stands, and Kueue takes borrowers in one order, which may free quota for fewer pods.
        start = required_start(cluster, pending, in_any_order=True)
        if start and sum(decision.plan.counts) < sum(start[0].counts):
            verdict.failures.append(("too few pods", f"{decision} could have been {start}"))
    if not decision:
        return verdict
    if decision.plan not in plans(cluster, pending):
        verdict.failures.append(("invalid", f"its queue offers no such plan: {decision}"))
        return verdict
    search = Search(cluster, pending, decision.plan)
    if fault := search.fault(decision.victims, decision.nodes):
        verdict.failures.append(("invalid", f"{fault}: {decision}"))
    elif decision.victims:
        if spare := search.spare_victims(decision.victims):
            verdict.failures.append(("evicts in vain", f"any one of {spare} could be spared: {decision}"))
        verdict.gpus.update(_costs(search, decision.victims))
    return verdict


def _gpus(victims):
    return sum(shape.requests.get(GPU, 0) for each in victims for shape, _ in each.pods)


def _costs(search, victims):
    valid, highest = list(search.valid_sets()), max(each.priority for each in victims)
    no_higher = [others for others in valid if all(each.priority <= highest for each in others)]
    costs = {
        "cases": 1,
        "evicted": _gpus(victims),
        "least": min(map(_gpus, valid)),
        "least at no higher priority": min(map(_gpus, no_higher)),
    }
    groups = "all", "quota short" if search.policy.short else "quota not short"
    return {(group, name): cost for group in groups for name, cost in costs.items()}


def _kinds(case, start):
    cluster, pending = case.cluster, case.pending
    if not start:
        yield "may wait"
        return
    plan, victims = start
    if plan.counts != pending.counts:
        yield "must shrink, and evict" if victims else "must shrink"
    if not victims:
        yield "fits in free room"
        return
    search = Search(cluster, pending, plan)
    minimal = []
    for each in map(set, search.valid_sets()):
        if not any(smaller < each for smaller in minimal):
            minimal.append(each)
    queues = {each.queue for each in victims}
    kinds = {
        "": True,
        ", and one minimal set will do": len(minimal) == 1,
        ", several": len(victims) > 1,
        ", for nodes only": not search.policy.short,
        ", in no queue": "" in queues,
        ", in its own queue": pending.queue in queues,
        ", in another queue, classic": bool(queues - {"", pending.queue}) and not cluster.strategies,
        ", in another queue, fair": bool(queues - {"", pending.queue}) and bool(cluster.strategies),
        ", for mixed shapes": len(pending.shapes) > 1,
        ", with affinity": any(shape.affinity for shape in pending.shapes),
        ", with anti-affinity": any(shape.anti_affinity for shape in pending.shapes),
        ", with spread": any(shape.spread for shape in pending.shapes),
    }
    yield from (f"needs victims{kind}" for kind, holds in kinds.items() if holds)
