"""The fault simulation with early takeovers, and that its check notices when either sign of life is ignored."""

from collections import Counter

import pytest

from moorage.runtime import leases
from moorage.runtime.heartbeats import Heartbeats
from tests.faults.checks import Violation
from tests.faults.simulation import Simulation
from tests.faults.takeovers import TAKEOVERS


def run(seeds):
    return sum((Simulation(seed, troubles=[TAKEOVERS]).run().weather.tally for seed in seeds), Counter())


def test_the_invariants_hold_while_a_replaced_leader_still_believes_that_it_leads():
    cuts = (f"leader cut off from {links}" for links in ("heartbeats", "Leases", "both"))
    assert {"Lease taken early", "leader in a long step", *cuts} <= run(range(16)).keys()


@pytest.mark.parametrize(
    ("owner", "name", "replacement"),
    [
        (Heartbeats, "silence", lambda self, identity: 1e9),
        (leases._Lock, "_holder_is_dead", property(lambda self: self._heartbeats.silence(self._seen.holder) >= 3)),
    ],
    ids=["heartbeats", "renewals"],
)
def test_ignoring_a_sign_of_life_is_noticed(monkeypatch, owner, name, replacement):
    monkeypatch.setattr(owner, name, replacement)
    with pytest.raises(Violation) as caught:
        run(range(40))
    assert caught.value.invariant == "takeover"
