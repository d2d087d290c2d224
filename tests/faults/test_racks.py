"""The fault simulation with topology, and that its check notices when a gang leaves its domain."""

from collections import Counter

import pytest

from moorage.solver.ties import Ties
from tests.faults.checks import Violation
from tests.faults.simulation import Simulation

SEEDS = range(12)


def run(seed):
    """Every other seed has no fault but the loss of its log, after which only stamps and pods show the domains."""
    rates = {"log wiped": 0.1, "log rolled back": 0.1} if seed % 2 else None
    return Simulation(seed, rates=rates, racks=True).run().weather.tally


def test_gangs_stay_in_their_domains_through_faults():
    wanted = {"admission within a domain", "replacement within a domain", "adoption"}
    happened = sum(map(run, SEEDS), Counter())
    # A replacement is rare, so further seeds are run until there has been one.
    for seed in range(len(SEEDS), 80):
        if wanted <= happened.keys():
            break
        happened += run(seed)
    assert wanted <= happened.keys()


def test_a_gang_that_is_not_tied_is_noticed(monkeypatch):
    monkeypatch.setattr(Ties, "_cells_of", lambda self, pod_rank: ())
    with pytest.raises(Violation, match="domains"):
        sum(map(run, range(60)), Counter())
