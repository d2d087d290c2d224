"""`moorage get` shows usage, and who waits in what order."""

import yaml

from tests.query.support import cluster, parsed, printed, rows, running, stamp
from tests.simulator.support import job, pod_group, priority_class, queues


def test_a_queue_is_charged_for_stamped_and_adopted_work():
    stamped = job("stamped", "q", cpu=3, meta={"uid": "u", "annotations": stamp("u", 3)})
    lender = queues("lender", {"f": {"cpu": 4}}, cohortName="all")
    objects = cluster(cohortName="all"), lender, stamped, running("old", 2), job("next", "q")
    assert parsed("get queues", *objects)["queues"][1] == {
        "name": "q",
        "cohort": "all",
        "strategy": "BestEffortFIFO",
        "active": True,
        "message": "",
        "pending": 1,
        "admitted": 2,
        "reserved": 0,
        "quotas": [{"flavor": "f", "resource": "cpu", "quota": "4", "usage": "5", "borrowed": "1", "reserved": "0"}],
        "weightedShare": 125,
        "localQueues": [{"name": "default/q", "pending": 1, "admitted": 2, "usage": {"cpu": "5"}}],
    }
    assert ["q", "f", "cpu", "4", "5", "1"] in rows(printed("get queues", *objects))


def test_an_inactive_queue_says_why():
    assert "ResourceFlavor gone does not exist" in printed("get queues", queues("q", {"gone": {"cpu": 1}}))


def test_workloads_are_listed_in_the_order_in_which_they_will_go():
    held = job("held", "q", meta={"annotations": {"moorage.dev/hold": "true"}})
    waiting = held, job("z", "q"), pod_group("g", "q", 2), job("late", "q", priority_class="urgent")
    objects = cluster(), priority_class("urgent", 10), *waiting, running("old", 4)
    workloads = yaml.safe_load(printed("get workloads -o yaml", *objects))["workloads"]
    assert [(each["name"], each["state"], each["priority"], each["position"]) for each in workloads] == [
        ("old", "Admitted", 0, None),
        ("late", "Pending", 10, 1),
        ("z", "Pending", 0, 2),
        ("g", "Pending", 0, 3),
        ("held", "Held", 0, None),
    ]
    assert "quota" in workloads[1]["message"]


def test_a_position_counts_those_in_other_namespaces():
    theirs = queues("q", {"f": {"cpu": 4}}, namespace="team")[1]
    objects = cluster(), theirs, job("first", "q"), job("second", "q", namespace="team")
    [workload] = parsed("get workloads -n team", *objects)["workloads"]
    assert (workload["name"], workload["position"]) == ("second", 2)
    assert len(parsed("get workloads -A", *objects)["workloads"]) == 2


def test_only_dated_manifests_have_an_age():
    dated = [job(f"j{hour}", "q", meta={"creationTimestamp": f"2025-01-01T0{hour}:00:00Z"}) for hour in (1, 4)]
    assert "3h" in rows(printed("get workloads", cluster(), dated))[1]
    assert "AGE" not in printed("get workloads", cluster(), job("j", "q"))
