"""Jobs whose pods form one pod group are not queued a second time, each by itself."""

from pathlib import Path

import pytest
import yaml

from tests.simulator.support import by_name, flavor, manifest, node, queues, simulate

QUEUE, GROUP = "moorage.dev/queue-name", "moorage.dev/pod-group-name"
DEFAULT = manifest("moorage.dev/v1", "LocalQueue", "default", namespace="llm", spec={"clusterQueue": "main"})
EVERY_JOB = {"apiVersion": "moorage.dev/v1", "kind": "Configuration", "manageJobsWithoutQueueName": True}


def as_reported(job):
    """It has a label of its own, which is not a queue's."""


def without_labels(job):
    """The API server then gives it those of its template."""
    del job["metadata"]["labels"]


def named_by_annotation(job):
    metadata = job["spec"]["template"]["metadata"]
    metadata["annotations"][GROUP] = metadata["labels"].pop(GROUP)


def named_by_annotation_without_labels(job):
    named_by_annotation(job)
    without_labels(job)


def in_no_queue(job):
    del job["spec"]["template"]["metadata"]["labels"][QUEUE]


def with_a_queue_of_its_own(job):
    job["metadata"]["labels"][QUEUE] = "main"


def deleted_later(job):
    without_labels(job)
    job["metadata"]["annotations"] = {"moorage.dev/simulate-delete": "1h"}


def outcome(change, nodes, *more, config=None):
    """How many pods were bound, and the state of each workload."""
    jobs = list(yaml.safe_load_all(Path(__file__).with_name("group-in-two-jobs.yaml").read_text()))
    for job in jobs:
        change(job)
    cluster = [node("n", 64, copies=nodes), flavor("f"), *queues("main", {"f": {"cpu": 999}}, namespace="llm")]
    result = simulate(cluster, *more, jobs, config=config)
    states = {name: each["state"] for name, each in by_name(result["workloads"]).items()}
    return sum(bool(pod["node"]) for pod in result["pods"]), states


@pytest.mark.parametrize(
    ("more", "config"),
    [([], None), ([DEFAULT], None), ([], EVERY_JOB), ([DEFAULT], EVERY_JOB)],
    ids=["plain", "default queue", "every Job", "both"],
)
@pytest.mark.parametrize(
    "change", [as_reported, without_labels, named_by_annotation, named_by_annotation_without_labels]
)
def test_the_group_starts_whole_or_not_at_all(change, more, config):
    assert outcome(change, 3, more, config=config) == (0, {"js3": "Pending"})
    assert outcome(change, 4, more, config=config) == (4, {"js3": "Admitted"})


def test_a_group_in_no_queue_joins_the_default_one_whole():
    assert outcome(in_no_queue, 3, DEFAULT) == (0, {"js3": "Pending"})
    assert outcome(in_no_queue, 4, DEFAULT) == (4, {"js3": "Admitted"})


def test_naming_a_group_is_no_way_past_the_queues():
    waiting = {"js3-leader-0": "Pending", "js3-worker-0": "Pending"}
    assert outcome(in_no_queue, 4, config=EVERY_JOB) == (0, waiting)


def test_a_job_that_someone_put_in_a_queue_is_the_workload():
    assert outcome(with_a_queue_of_its_own, 3) == (1, {"js3-leader-0": "Admitted", "js3-worker-0": "Pending"})


def test_the_result_shows_the_group_once_its_jobs_are_deleted():
    assert outcome(deleted_later, 4) == (4, {"js3": "Finished"})
