"""Generated clusters, judged by the live kube-scheduler and by `moorage explain -o json`.

MOORAGE_TEST_SEEDS adds seeds: one, such as 17, or a range, such as 100-199.
"""

import re

import pytest

from tests.conformance.differential.comparison import added_seeds, describe, differences
from tests.conformance.differential.features import FEATURES, REASONS
from tests.conformance.differential.generator import generate
from tests.conformance.differential.oracle import oracle
from tests.conformance.differential.profiles import SCORES

pytestmark = pytest.mark.server

# Between them these exercise everything in features.py. A change to the generator may call for others.
SEEDS = [0, 1, 2, 3, 4, 5, 8, 16]


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    kept = {}

    def record(seed):
        recording = kept.get(seed) or judge.record(generate(seed))
        if seed in SEEDS:
            kept[seed] = recording
        return recording

    with oracle(tmp_path_factory.mktemp("oracle")) as judge:
        yield record


@pytest.fixture
def answers(record):
    return [answer for seed in SEEDS for answer in record(seed).answers.values()]


@pytest.mark.parametrize("seed", sorted({*SEEDS, *added_seeds()}), ids="seed-{}".format)
def test_every_probe_gets_kube_schedulers_answer(record, seed):
    found = differences(record(seed))
    assert not found, describe(seed, found)


def test_the_seeds_meet_every_reason(answers):
    messages = re.sub('"[^"]*"', '"NAME"', "\n".join(answer.message for answer in answers))
    assert [reason for reason in REASONS if reason not in messages] == []


def test_the_seeds_make_every_score_tell_nodes_apart(answers):
    def differs(answer, plugin):
        return len({scores.get(plugin, 0) for scores in answer.scores.values()}) > 1

    assert [plugin for plugin in SCORES if not any(differs(answer, plugin) for answer in answers)] == []


def test_the_seeds_preempt_one_victim_and_several(answers):
    assert {1, 2, 3} <= {len(answer.preemption[1]) for answer in answers if answer.preemption}


@pytest.mark.parametrize("feature", FEATURES)
def test_the_feature_decides_an_answer(record, feature):
    assert any(differences(FEATURES[feature](record(seed))) for seed in SEEDS)
