"""What happens to an operator's object as it is created."""

import pytest
from msgspec.structs import replace

from moorage.model.queueing import Queueing
from moorage.rules.mutation import mutate_operated
from tests.kinds.support import ADAPTERS, QUEUED, job_set, leader_worker_set, made, ray_cluster_spec, replicated

GATE = {"name": "moorage.dev/admission"}
MANAGING = Queueing(manage_jobs_without_queue_name=True)


def created(item, queueing=Queueing(), **options):  # noqa: B008
    options = {"kueue_labels": False, "namespace_labels": {}, "has_default_queue": False} | options
    item = replace(item, spec={key: value for key, value in item.spec.items() if key != "suspend"})
    return mutate_operated(
        ADAPTERS[type(item).__name__], item, queueing=queueing, scheduler_names=["moorage"], **options
    )


def pod_specs(item):
    return [each["template"]["spec"]["template"]["spec"] for each in item.spec["replicatedJobs"]]


def test_each_template_is_left_to_moorage_and_keeps_what_moorage_does_not_read():
    first, second = replicated("a", 1), replicated("b", 2)
    own = {"nodeName": "n1", "schedulerName": "other", "hostIPC": True, "schedulingGates": [{"name": "own"}]}
    first["template"]["spec"]["template"]["spec"] |= own | {"affinity": {"podAffinity": {"future": 1}}}
    item = created(job_set("train", first, second), is_autoscaled=lambda queue: queue == "q")
    a, b = pod_specs(item)
    assert item.spec["suspend"] is True
    assert (a["schedulerName"], b["schedulerName"]) == ("moorage", "moorage")
    assert (a["schedulingGates"], b["schedulingGates"]) == ([{"name": "own"}, GATE], [GATE])
    assert a["hostIPC"]
    assert "nodeName" not in a
    assert a["affinity"]["podAffinity"] == {"future": 1}
    [term] = a["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert term == {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}
    assert created(item, is_autoscaled=lambda queue: True) == item


def test_nothing_is_written_of_what_only_the_operator_adds():
    item = created(made("RayJob", "ray", {"rayClusterSpec": ray_cluster_spec(1), "submissionMode": "SidecarMode"}))
    assert len(item.spec["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"]) == 1
    assert "submitterPodTemplate" not in created(made("RayJob", "ray", {"rayClusterSpec": ray_cluster_spec(1)})).spec
    spec = {"runtimeRef": {"name": "torch"}}
    assert created(made("TrainJob", "train", spec)).spec == spec | {"suspend": True}


@pytest.mark.parametrize(
    ("options", "label", "queued"),
    [({}, None, False), ({"has_default_queue": True}, "default", True), ({"queueing": MANAGING}, None, True)],
)
def test_an_object_with_no_label_joins_a_queue_as_a_job_does(options, label, queued):
    item = created(job_set("train", replicated("a", 1), labels={}), **options)
    assert item.metadata.labels.get("moorage.dev/queue-name") == label
    assert item.spec.get("suspend", False) == queued


def test_what_cannot_be_suspended_does_not_wait_for_a_label():
    item = leader_worker_set("serve", 1, 2)
    item = replace(item, metadata=replace(item.metadata, labels={}))
    assert created(item, MANAGING) == item


def test_an_object_whose_pods_name_their_queue_is_not_put_in_another():
    job = replicated("a", 1)
    job["template"]["spec"]["template"]["metadata"] = {"labels": QUEUED}
    item = job_set("train", job, labels={})
    assert created(item, MANAGING, has_default_queue=True) == item
