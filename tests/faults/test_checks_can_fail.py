"""With one safeguard taken out of Moorage, some seed must break an invariant."""

import asyncio

import pytest
from msgspec.structs import replace

from moorage.binder.commit.recheck import Recheck
from moorage.flavor_assigner import cycle
from moorage.model.pods import Pod
from moorage.quota.ledger import Ledger
from moorage.quota.namespaces.room import NamespaceRoom
from moorage.quota.preemption import classic, fair
from moorage.solver import sparing
from moorage.solver.queued import QueuedSearch
from moorage.state.fold import State
from moorage.state.ready import ReadyQueue
from tests.faults.broker import Broker
from tests.faults.bus import WorkTopics
from tests.faults.checks import Violation
from tests.faults.kubernetes import Client
from tests.faults.scenes import broken_in_scene, restart
from tests.faults.simulation import Simulation
from tests.faults.troubles import RESOURCE_QUOTA
from tests.simulator.support import flavor, job, node, pod, queues


def without_the_recheck_of_nodes(patch):
    find_room = Recheck._find_room

    def trusting(self, shape, proposal):
        known = proposal.victims is None and proposal.nodes[0] in self._state.nodes
        return (proposal.nodes[0], ()) if known else find_room(self, shape, proposal)

    patch(Recheck, "_find_room", trusting)


def without_the_recheck_of_quota(patch):
    patch(Ledger, "has_quota", lambda self, workload, plan: True)


def without_the_fence(patch):
    patch(Broker, "abort_open_transactions", lambda self, name: None)
    patch(Broker, "has_heard_from_a_successor", lambda self, name, epoch: False)
    patch(Broker, "has_fenced", lambda self, name, producer: False)


def without_the_wait_for_synced(patch):
    patch(State, "synced_epoch", property(lambda self: epoch.token if (epoch := self.epochs.get("binder")) else ""))


def without_setting_proposals_aside(patch):
    patch(ReadyQueue, "outranked", lambda *arguments: False)


def without_the_search_for_victims(patch):
    """Only the victims that Kueue would choose are left."""
    patch(QueuedSearch, "_with_victims", lambda self, plan: None)


def without_sparing_victims(patch):
    """Victims are put back after Kueue's choice for quota, and again after the search for nodes."""
    for module in classic, fair:
        patch(module, "fill_back", lambda trial, fits: list(trial.gone.values()))
    patch(sparing._Sparing, "spares_any", lambda self: False)


# Each with the faults that it guards against, so that few seeds are needed, and the invariants that may catch it.
LATE_WORK = {"work delayed and overtaken": 0.3}
OVERSPENT = {"room", "constraints", "quota", "admission"}
SAFEGUARDS = [
    (without_the_recheck_of_nodes, LATE_WORK, {"room", "constraints"}),
    (without_the_recheck_of_quota, LATE_WORK, {"quota", "admission"}),
    (without_the_fence, {"pause before a commit": 0.1}, OVERSPENT),
    (without_setting_proposals_aside, {"slow reader": 0.3, "work lost": 0.3}, {"order"}),
    (without_the_search_for_victims, LATE_WORK, {"can start"}),
    (without_sparing_victims, LATE_WORK, {"in vain"}),
]


def broken_invariant(seed, rates, troubles=()):
    try:
        Simulation(seed, rates=rates, troubles=troubles).run()
    except Violation as violation:
        return violation.invariant
    return None


@pytest.mark.parametrize(("remove", "rates", "invariants"), SAFEGUARDS, ids=[each[0].__name__ for each in SAFEGUARDS])
def test_a_missing_safeguard_is_caught(remove, rates, invariants):
    with pytest.MonkeyPatch.context() as patching:
        remove(patching.setattr)
        caught = next((seed for seed in range(200) if broken_invariant(seed, rates) in invariants), None)
    assert caught is not None
    assert broken_invariant(caught, rates) is None, "with the safeguard, the same seed must pass"


def test_taking_the_quota_that_a_strict_head_keeps_is_caught(monkeypatch):
    """Few seeds have a head that waits for its own quota beside a borrower that would fit, so this scene is given."""
    scene = [
        node("n", 8, 2**30, labels={"pool": "a"}),
        flavor("a", nodeLabels={"pool": "a"}),
        queues("owner", {"a": {"cpu": 4}}, cohortName="all", queueingStrategy="StrictFIFO"),
        queues("borrower", {"a": {"cpu": 1}}, cohortName="all"),
        job("early", "borrower", 3),
        job("head", "owner", 4, submit="15s"),
        job("late", "borrower", submit="25s"),
    ]
    assert broken_in_scene(monkeypatch.setattr, scene, []) is None
    monkeypatch.setattr(cycle, "kept_by", lambda head: {})
    assert broken_in_scene(monkeypatch.setattr, scene, []) == "order"


def test_a_job_that_is_admitted_past_its_resource_quota_is_caught(monkeypatch):
    monkeypatch.setattr(NamespaceRoom, "shortage", lambda self, workload, count: None)

    assert any(broken_invariant(seed, LATE_WORK, [RESOURCE_QUOTA]) == "ResourceQuota" for seed in range(50))


def test_deciding_on_a_rolled_back_log_before_the_watcher_has_caught_up_is_caught(monkeypatch):
    """The log goes back to when only the first pod waited. A second has since been given the room that it wanted."""
    noted = {}

    def note(run):
        noted.update(run=run, end=run.broker.stable)

    def roll_back(run):
        run.broker._cut(noted.pop("end"))
        restart(run)

    def losing_requests(self, sender, topic, batch, send=WorkTopics.send):
        # The first pod must not be written to, or the stale Binding would fail on its resourceVersion.
        store = noted["run"].cluster.store if "end" in noted else None
        second = store and store.get(Pod, ("default", "second"))
        wanted = [each for each in batch.items if second and each.workload == second.metadata.uid]
        if wanted or self._loop.time() > 20:
            send(self, sender, topic, replace(batch, items=tuple(wanted or batch.items)))

    async def slow_with_pods(self, kind, watch=Client.watch):
        await asyncio.sleep(20 if kind is Pod and self._broker.losses else 0)
        async for batch in watch(self, kind):
            yield batch

    monkeypatch.setattr(WorkTopics, "send", losing_requests)
    monkeypatch.setattr(Client, "watch", slow_with_pods)
    scene = [node("n", 1, 2**30, labels={"pool": "a"}), pod("first"), pod("second", priority=9, submit="12s")]
    assert broken_in_scene(monkeypatch.setattr, scene, [note, roll_back]) is None
    without_the_wait_for_synced(monkeypatch.setattr)
    assert broken_in_scene(monkeypatch.setattr, scene, [note, roll_back]) == "room"
