"""The fault simulation's workloads and trees are small, so here they are all treated as large."""

import pytest

from tests.faults.simulation import Simulation
from tests.growth.support import all_is


@pytest.mark.parametrize("seed", range(100, 116))
def test_the_invariants_hold_through_faults(seed):
    with all_is("large"):
        Simulation(seed, racks=seed % 4 == 0).run()
