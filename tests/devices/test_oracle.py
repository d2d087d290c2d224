"""The allocator, preemption and the solver against a search that tries everything.

MOORAGE_DEVICE_SEEDS sets how many cases there are of each kind.
"""

import os
from collections import Counter
from functools import cache
from operator import attrgetter

import pytest

from moorage.events.work import Request
from moorage.placement.devices import allocator
from moorage.placement.devices.gang_devices import GangDevices
from moorage.placement.explanation import explain
from moorage.placement.placer import Placer
from moorage.placement.profile import DEFAULT_SCORES, Profile
from moorage.quota.ledger import Ledger
from moorage.solver.gang import Gang
from moorage.solver.queued import QueuedSearch
from tests.devices import oracle
from tests.placement.bench import Bench
from tests.simulator.support import flavor, manifest, pod, pod_group, queues

SEEDS = range(int(os.environ.get("MOORAGE_DEVICE_SEEDS", "150")))
PRIORITY = 10


def evictable(case, node=None):
    return {each.name for each in case.holders if each.priority < PRIORITY and node in (None, each.node)}


def named(claim, way):
    return [
        (f"r{request}/s{index}" if claim.requests[request][1:] else f"r{request}", device.pool, device.name)
        for request, index, device, _ in way
    ]


def judge_pod(seed):
    case = oracle.generate(seed, gang=False)
    cpu, claims = case.pods[0]
    bench = Bench(*oracle.cluster_objects(case), pod("x", cpu, priority=PRIORITY, spec=oracle.pod_fields(case, 0)))
    first_fit = Placer(bench.state, [Profile(scores=DEFAULT_SCORES)], 0, lambda profile, spec: profile)
    first_fit.cluster.sync()
    ways = {name: oracle.allocation_on(case, [name]) for name in case.nodes}
    expected = {
        name: [each for pair in zip(claims, found, strict=True) for each in named(*pair)]
        for name, found in ways.items()
        if found is not None
    }
    nodes = explain(first_fit, bench.state.pods["x"].shape).nodes
    assert {e.name: [(one.request, one.pool, one.device) for one in e.devices] for e in nodes if e.feasible} == expected
    packed = bench.explain()
    assert {each.name for each in packed.nodes if each.feasible and each.devices} == expected.keys()
    assert all(each.details for each in packed.nodes if each.reasons == ["cannot allocate all claims"])
    assert not any("steps" in detail for each in packed.nodes for detail in each.details)
    if expected:
        return "fits"
    could = any(oracle.allocation_on(case, [name], evictable(case, name)) is not None for name in case.nodes)
    assert bool(packed.preemption) == could
    if not could:
        return "waits"
    node, victims = [packed.preemption.node], {each.partition("/")[2] for each in packed.preemption.victims}
    assert victims <= evictable(case)
    assert oracle.allocation_on(case, node, victims) is not None
    assert all(oracle.allocation_on(case, node, victims - {each}) is None for each in victims)
    return "preempts"


def gang_bench(case):
    asks = {"annotations": {"moorage.dev/podset-required-topology": "rack"}} if case.one_rack else {}
    # The pods of all pod sets are tied to one rack only if they are one pod set.
    pods = [
        pod_group("g", "q", 1, cpu, size=len(case.pods), first=position, priority=PRIORITY, spec=fields, meta=asks)[0]
        for position, (cpu, _) in enumerate(case.pods)
        for fields in [oracle.pod_fields(case, position)]
    ]
    levels = [{"nodeLabel": "rack"}, {"nodeLabel": "kubernetes.io/hostname"}]
    racks = manifest("moorage.dev/v1", "Topology", "racks", spec={"levels": levels})
    own = {"topologyName": "racks", "nodeLabels": {"gpu": "yes"}} if case.one_rack else {}
    objects = oracle.cluster_objects(case)
    for each in (each for each in objects if each["kind"] == "Node"):
        each["metadata"]["labels"]["gpu"] = "yes"
    return Bench(*objects, racks, flavor("f", **own), *queues("q", {"f": {"cpu": 100}}), *pods)


def judge_gang(seed):
    case = oracle.generate(seed, gang=True)
    case = case._replace(pods=[case.pods[0]] * len(case.pods)) if case.one_rack else case
    bench = gang_bench(case)
    state, placer = bench.state, bench.placer
    ledger, workload = Ledger(state, bench.settings.queueing), state.pending["group/default/g"]
    placer.cluster.sync()
    ledger.sync()
    request = Request(workload=workload.id, attempt=0, offset=0, owner="", plans=ledger.plans_for(workload).plans)
    assert request.plans
    search = QueuedSearch(placer, lambda: ledger, workload, request)
    found = search.solve()
    assert not search.gave_up
    assert bool(found) == oracle.fits(case, evictable(case))
    if not found:
        return "waits"
    victims = set(found.victims or ())
    assert victims <= evictable(case)
    assert not any(oracle.fits(case, victims - {each}) for each in victims)
    assert not (victims and oracle.fits(case))
    # The binder follows the layout, and chooses the devices itself.
    with placer.cluster.without(victims), Gang(placer, workload, found.plan) as gang:
        assert gang.follow(gang.layout_of(found.nodes, found.order))
        occupants = [each for index in range(len(workload.pod_sets)) for each in gang.occupants_in(index)]
    positions = [int(uid.partition("-")[2]) for pod_set in workload.pod_sets for uid in pod_set.pods]
    check_devices(case, dict(zip(positions, occupants, strict=True)), victims)
    return "preempts" if victims else "fits"


def check_devices(case, occupants, victims):
    """Each claim's devices must be one of its allocations, beside those of the holders and of the claims before it."""
    nodes = [occupants[position].node for position in range(len(case.pods))]
    assert oracle.allocation_on(case, nodes, victims) is not None
    chosen = [
        (own[0], [nodes[i]], min(occupants[i].devices, key=attrgetter("name"))) for i, (_, own) in enumerate(case.pods)
    ]
    if case.common:
        (common,) = {one for each in occupants.values() for one in each.devices if one.claim}
        chosen.append((case.common, nodes, common))
    taken = [take for each in case.holders if each.name not in victims for take in each.takes]
    for claim, users, choice in chosen:
        reach = [each for each in case.devices if set(users) <= set(each.nodes)]
        own = sorted((each.request, each.pool, each.device) for each in choice.devices)
        (way,) = (each for each in oracle.ways(claim, reach, taken) if sorted(named(claim, each)) == own)
        taken += (each[2:] for each in way)


pod_outcome, gang_outcome = cache(judge_pod), cache(judge_gang)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_pod_gets_the_first_allocation_or_evicts_only_those_that_it_must(seed):
    pod_outcome(seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_gang_that_can_start_does_and_no_victim_could_be_spared(seed):
    gang_outcome(seed)


@pytest.mark.parametrize("outcome", [pod_outcome, gang_outcome])
def test_the_cases_are_tight(outcome):
    outcomes = Counter(map(outcome, SEEDS))
    assert min(outcomes[each] for each in ("fits", "preempts", "waits")) >= len(SEEDS) // 10


@pytest.mark.parametrize("judge", [judge_pod, judge_gang])
def test_bounds_and_symmetries_change_no_answer(monkeypatch, judge):
    # With this, even the easiest search is taken for a hard one.
    monkeypatch.setattr(allocator, "_QUICK_STEPS", -(10**6))
    for seed in SEEDS:
        judge(seed)


def test_a_gang_whose_pods_cannot_trade_devices_fails(monkeypatch):
    monkeypatch.setattr(GangDevices, "add", lambda self, ids: None)
    with pytest.raises(AssertionError):
        list(map(judge_gang, SEEDS))
