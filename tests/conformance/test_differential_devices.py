"""Generated clusters with devices, judged by the live kube-scheduler and by `moorage explain -o json`.

MOORAGE_TEST_SEEDS adds seeds, as in test_differential.py.
"""

import functools
import re

import pytest

from tests.conformance.differential.comparison import added_seeds, describe, differences
from tests.conformance.differential.devices import generate
from tests.conformance.differential.oracle import Answer, oracle
from tests.rig.kubernetes import DEVICE_FEATURES

pytestmark = pytest.mark.server

SEEDS = [0, 1, 2]
# Each is a field of a slice, a class or a claim, at any depth.
FIELDS = [
    *("taints", "tolerations", "constraints", "consumesCounters", "requestPolicy"),
    *("extendedResourceName", "status"),
]


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    with oracle(tmp_path_factory.mktemp("oracle"), DEVICE_FEATURES) as judge:
        yield functools.cache(lambda seed: judge.record(generate(seed)))


def as_in_both(answer):
    """Only Moorage preempts for a device, and kube-scheduler scores alternatives only from 1.35 on."""
    scores = {node: without("DynamicResources", each) for node, each in answer.scores.items()}
    return Answer(scores, re.sub("( still not schedulable,)? preemption: .*", "", answer.message), answer.preemption)


def without(field, value):
    if isinstance(value, dict):
        return {key: without(field, each) for key, each in value.items() if key != field}
    return [without(field, each) for each in value] if isinstance(value, list) else value


@pytest.mark.parametrize("seed", sorted({*SEEDS, *added_seeds()}), ids="seed-{}".format)
def test_every_probe_gets_kube_schedulers_answer(record, seed):
    found = differences(record(seed), as_in_both)
    assert not found, describe(seed, found)


def test_the_seeds_meet_every_reason(record):
    messages = "\n".join(answer.message for seed in SEEDS for answer in record(seed).answers.values())
    reasons = "cannot allocate all claims", "resourceclaim not available on the node", "does not exist"
    assert [reason for reason in reasons if reason not in messages] == []


@pytest.mark.parametrize("field", FIELDS)
def test_the_field_decides_an_answer(record, field):
    def stripped(recording):
        dump = [without(field, each) if each["apiVersion"].startswith("resource.") else each for each in recording.dump]
        return recording._replace(dump=dump)

    assert any(differences(stripped(record(seed)), as_in_both) for seed in SEEDS)
