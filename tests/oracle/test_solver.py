"""The quick set. docs/faults.md says how to run more."""

from collections import Counter
from functools import cache

import pytest

from tests.faults.test_checks_can_fail import without_sparing_victims, without_the_search_for_victims
from tests.oracle.trial import try_seed

SEEDS = range(200)
verdict = cache(try_seed)


# The last one needs its pods in another order once its victims are known.
@pytest.mark.parametrize("seed", [*SEEDS, 3422])
def test_what_can_start_does_and_no_victim_could_be_spared(seed):
    assert verdict(seed).failures == [], f"repeat it: python -m tests.oracle --seed {seed}"


def test_the_quick_set_is_tight_and_meets_every_kind_of_victim():
    mix = sum((verdict(seed).mix for seed in SEEDS), Counter())
    assert mix["needs victims"] > len(SEEDS) * 0.4
    assert mix["needs victims, and one minimal set will do"] > len(SEEDS) * 0.1
    victims = ["in no queue", "in its own queue", "in another queue, classic", "in another queue, fair"]
    workloads = ["for nodes only", "for mixed shapes", "with affinity", "with anti-affinity", "with spread"]
    expected = {"may wait", "fits in free room", "must shrink, and evict"}
    assert expected | {f"needs victims, {kind}" for kind in victims + workloads} <= mix.keys()


@pytest.mark.parametrize(
    ("remove", "failure"), [(without_the_search_for_victims, "waits"), (without_sparing_victims, "evicts in vain")]
)
def test_a_weakened_solver_fails(monkeypatch, remove, failure):
    remove(monkeypatch.setattr)
    assert any(kind == failure for seed in SEEDS for kind, _ in try_seed(seed).failures)
