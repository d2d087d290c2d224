"""The queueing fields mean what they mean in Kueue's Configuration."""

import pytest

from moorage.model.errors import BadInput
from moorage.model.queueing import Queueing, Transformation, WaitForPodsReady
from moorage.model.selectors import Requirement
from tests.config.documents import OWN

FINAL, INITIAL = "LessThanOrEqualToFinalShare", "LessThanInitialShare"


def ready(**fields):
    return {"waitForPodsReady": fields}


def transforming(*transformations):
    return {"resources": {"transformations": list(transformations)}}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({}, {}),
        ({"fairSharing": {}}, {"fair_sharing": (FINAL, INITIAL)}),
        ({"fairSharing": {"enable": True, "preemptionStrategies": [INITIAL]}}, {"fair_sharing": (INITIAL,)}),
        ({"fairSharing": {"enable": False}} | ready(enable=False, timeout="1m"), {}),
        (ready(), {"wait_for_pods_ready": WaitForPodsReady(1800, 1800)}),
        (ready(enable=True), {"wait_for_pods_ready": WaitForPodsReady(300, 0)}),
        (ready(timeout="90s", recoveryTimeout="0s"), {"wait_for_pods_ready": WaitForPodsReady(90, 0)}),
        (
            ready(
                timeout="1m",
                requeuingStrategy={
                    "timestamp": "Creation",
                    "backoffLimitCount": 0,
                    "backoffBaseSeconds": 2,
                    "backoffMaxSeconds": 9,
                },
            ),
            {"wait_for_pods_ready": WaitForPodsReady(60, 60, False, 0, 2, 9)},
        ),
        ({"resources": {"excludeResourcePrefixes": ["a.io/"]}}, {"exclude_resource_prefixes": ("a.io/",)}),
        (
            transforming({"input": "a.io/slice", "strategy": "Replace", "outputs": {"a.io/gpu": 0.5}}),
            {"transformations": (Transformation("a.io/slice", {"a.io/gpu": 0.5}, "Replace"),)},
        ),
        (
            {"managedJobsNamespaceSelector": {"matchLabels": {"a": "b"}}, "manageJobsWithoutQueueName": True},
            {"managed_namespaces": (Requirement("a", "In", ("b",)),), "manage_jobs_without_queue_name": True},
        ),
        ({"arrivalDeadline": "45s"}, {"arrival_deadline": 45}),
    ],
)
def test_a_field_and_its_defaults_reach_the_settings(load, written, meant):
    assert load(OWN | written).queueing == Queueing(**meant)


REFUSED = {
    "preemptionStrategies: must be one strategy alone": {"fairSharing": {"preemptionStrategies": [INITIAL, FINAL]}},
    "fairSharing.preemptionStrategies[0]: Invalid": {"fairSharing": {"preemptionStrategies": ["Fair"]}},
    "waitForPodsReady.timeout: must be longer than 0": ready(timeout="0s"),
    "waitForPodsReady.recoveryTimeout: '-1m' is not a duration": ready(recoveryTimeout="-1m"),
    "requeuingStrategy.backoffLimitCount: ": ready(requeuingStrategy={"backoffLimitCount": -1}),
    "did you mean timeout?": ready(timeOut="1m"),
    "transformations[1]: 'cpu' is listed twice": transforming({"input": "cpu"}, {"input": "cpu"}),
    "transformations[0].outputs.credits: -1 is negative": transforming({"input": "cpu", "outputs": {"credits": -1}}),
    "does not support a quotaCheckStrategy": {"resources": {"quotaCheckStrategy": "IgnoreUndeclared"}},
    "usageSamplingInterval: must be longer than 0": {"admissionFairSharing": {"usageSamplingInterval": "0"}},
    "usageHalfLifeTime: '1 week' is not a duration": {"admissionFairSharing": {"usageHalfLifeTime": "1 week"}},
    "admissionFairSharing.resourceWeights": {"admissionFairSharing": {"resourceWeights": {"cpu": -1}}},
    "managedJobsNamespaceSelector: must not match the namespace kube-system": {"managedJobsNamespaceSelector": {}},
    "In needs at least one value": {
        "managedJobsNamespaceSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}
    },
    "arrivalDeadline: must be longer than 0": {"arrivalDeadline": "0"},
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_wrong_field_is_named(load, message):
    with pytest.raises(BadInput) as caught:
        load(OWN | REFUSED[message])
    assert message in str(caught.value)


def test_block_admission_only_gives_a_warning(load, caplog):
    assert load(OWN | ready(blockAdmission=True)) == load(OWN | ready(blockAdmission=False))
    [warning] = caplog.messages
    assert "waitForPodsReady.blockAdmission: has no effect" in warning
