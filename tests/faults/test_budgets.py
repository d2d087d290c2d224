"""Seeds with budgets and decayed usage. Each check of budgets also fails once the code that it guards is taken out."""

from collections import Counter

import pytest

from moorage.binder.lifecycle.accounts import Accounts
from moorage.binder.sync.account_status import AccountStatus
from moorage.quota.budgets.commitments import Commitments
from moorage.watcher import core as watcher
from tests.faults.budgets import BUDGETS, DECAYED_USAGE
from tests.faults.scenes import broken_in_scene, restart
from tests.faults.simulation import Simulation
from tests.faults.troubles import BACKFILL
from tests.simulator.support import flavor, job, node, queues

# The budget pays for one of these Jobs' limits, with a little to spare.
CLUSTER = [
    node("n", 8, 2**30, labels={"pool": "a"}),
    flavor("a", nodeLabels={"pool": "a"}, costPerHour={"cpu": 1}),
    queues(
        "q", {"a": {"cpu": 8}}, defaultExecTime="18s", budgets=[{"resource": "cpu", "hours": 0.011, "period": "Day"}]
    ),
]
FIRST = job("first", "q", 2, runtime="12s")


def nothing(run):
    """An act that only lets ten seconds pass."""


def wipe(run):
    run.broker.wipe()


def test_the_invariants_hold_with_budgets_and_decayed_usage():
    happened = Counter()
    for seed in range(12):
        troubles = [BUDGETS, *[DECAYED_USAGE] * (seed % 2), *[BACKFILL] * (seed % 3 == 0)]
        happened += Simulation(seed, troubles=troubles).run().weather.tally
    assert {"admission under a budget", "admission under a renewed budget", "log wiped"} <= happened.keys()


@pytest.mark.parametrize(
    ("second", "acts", "taken_out"),
    [
        ("1s", [], (Commitments, "of", lambda *_: 0)),
        ("25s", [nothing, restart], (Accounts, "settle", lambda *_: None)),
        ("25s", [nothing, wipe], (watcher, "saved_accounts", lambda *_: None)),
        ("25s", [], (AccountStatus, "_copy", lambda *_: {})),
    ],
    ids=["limits are not committed", "nothing is billed", "the copy is not read", "the copy is not written"],
)
def test_a_budget_that_could_be_given_out_twice_is_caught(monkeypatch, second, acts, taken_out):
    scene = [*CLUSTER, FIRST, job("second", "q", 2, submit=second, runtime="5s")]
    assert broken_in_scene(monkeypatch.setattr, scene, acts) is None
    monkeypatch.setattr(*taken_out)
    assert broken_in_scene(monkeypatch.setattr, scene, acts) == "budget"
