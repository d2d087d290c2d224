"""Objects change and go, and a Job's pods differ in how long they run."""

import pytest

from moorage.model.errors import BadInput
from tests.simulator.support import by_name, controller, deployment, flavor, job, node, pod, queues, simulate
from tests.whatif.support import HOUR, timed

SMALL = [node("n", 4), flavor("f"), queues("q", {"f": {"cpu": 4}})]


def test_a_deleted_job_gives_its_quota_back_after_its_grace_period():
    result = simulate(*SMALL, job("first", "q", cpu=4, meta=timed(delete="1h")), job("second", "q"))

    outcomes = [(each["name"], each["state"], each["admittedAt"]) for each in result["workloads"]]
    assert outcomes == [("first", "Finished", 0), ("second", "Admitted", HOUR + 30)]


def test_a_node_takes_its_pods_with_it_and_controllers_replace_them():
    nodes = node("old", meta=timed(delete="1h")), node("new", submit="30m")

    result = simulate(*nodes, deployment("web", 1), controller("DaemonSet", "agent"))

    places = sorted((each["node"], each["state"]) for each in result["pods"])
    assert places == [("new", "Running")] * 2 + [("old", "Deleted")] * 2


def test_utilisation_is_over_the_quota_of_each_moment():
    wider = queues("q", {"f": {"cpu": 12}})[0]
    wider["metadata"] |= timed(update="1h")

    [quota] = simulate(*SMALL, wider, job("w", "q", cpu=4, runtime="2h"))["summary"]["queues"]["q"]["quotas"]

    assert (quota["nominal"], quota["utilisation"]) == (12, 0.5)


def test_a_pod_starts_when_a_later_version_has_no_gate():
    gated = pod("p", runtime="1h", spec={"schedulingGates": [{"name": "g"}]})

    result = simulate(node("n"), gated, pod("p", runtime="1h", meta=timed(update="2h")))

    assert result["summary"]["simulatedSeconds"] == 3 * HOUR


def test_each_completion_has_its_own_runtime():
    varied = job("w", "q", pods=2, cpu=2, spec={"completions": 4}, meta=timed(runtimes="1h, 5h, -, 30m"))

    result = simulate(*SMALL, varied, job("next", "q", cpu=2), default_runtime="2h")

    assert by_name(result["workloads"])["next"]["admittedAt"] == 3.5 * HOUR


@pytest.mark.parametrize(
    ("item", "problem"),
    [
        (pod("p", meta=timed(delete="soon")), "'soon' is not a duration"),
        (pod("p", meta=timed(runtimes="1h")), "belongs on a Job"),
        (job("j", "q", meta=timed(runtimes="1h,,2h")), "'' is not a duration"),
        (job("j", "q", meta=timed(resume="yes")), 'expected "true" or "false"'),
        (node("n", submit="1h", meta=timed(update="2h")), "not both"),
        (deployment("d", 1, meta=timed(delete="1h")), "only Pods, Jobs, Nodes"),
        ([node("n", meta=timed(update="1h")), node("n", meta=timed(update="60m"))], "duplicate"),
    ],
)
def test_bad_annotations_are_refused(item, problem):
    with pytest.raises(BadInput, match=problem):
        simulate(item)
