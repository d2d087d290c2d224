"""The quick set of small trees. docs/topology.md says how to run more."""

from collections import Counter
from functools import cache

import pytest

from moorage.solver import domain_search, domain_victims
from tests.oracle.racks import generate, try_seed

SEEDS = range(250)
verdict = cache(try_seed)


# The last ones need a team's own node for its last slice, and a bound that sees that spread cannot be met.
@pytest.mark.parametrize("seed", [*SEEDS, 1382, 663, 794])
def test_a_gang_starts_if_it_can_in_the_fewest_domains_and_with_the_least_loss(seed):
    failure, kind = verdict(seed)
    assert (failure, kind == "ran out") == ("", False), f"repeat it: python -m tests.oracle.racks {seed} {seed}"


def test_the_quick_set_is_tight_and_varied():
    kinds = Counter(verdict(seed)[1] for seed in SEEDS)
    assert min(kinds["fits"], kinds["evicts"], kinds["waits"]) > len(SEEDS) / 8
    started = [generate(seed).pod_sets for seed in SEEDS if verdict(seed)[1] != "waits"]
    assert {len(pod_sets) for pod_sets in started} == {1, 2, 3}
    assert {len(each.slices) for pod_sets in started for each in pod_sets} == {0, 1, 2}
    assert {each.rule for pod_sets in started for each in pod_sets} == {"", "apart", "together", "spread", "zone"}
    assert any(pod_sets[0].group for pod_sets in started)


WEAKENED = {
    "it spans": (domain_search, "_STEPS_FOR_FEW"),
    "it evicts": (domain_victims, "_IMPROVING_STEPS"),
}


@pytest.mark.parametrize("failure", WEAKENED)
def test_a_solver_that_takes_its_first_answer_fails(monkeypatch, failure):
    monkeypatch.setattr(*WEAKENED[failure], 0)
    assert any(try_seed(seed)[0].startswith(failure) for seed in SEEDS)
