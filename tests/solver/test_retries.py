"""A pod that does not fit is tried again when something changes that could help it."""

import pytest

from tests.simulator.support import (
    ZONE,
    by_name,
    claim,
    manifest,
    mounting,
    node,
    pod,
    simulate,
    storage_class,
    volume,
)

DB = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "kubernetes.io/hostname"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
NEAR_DB = {"affinity": {"podAffinity": {REQUIRED: [DB]}}}
AWAY_FROM_DB = {"affinity": {"podAntiAffinity": {REQUIRED: [DB]}}}
SPREAD = {"topologySpreadConstraints": [DB | {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]}
db = {"app": "db"}


def with_port(made):
    made["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return made


# In each, `p` can start only from the first minute on.
CASES = {
    "a node appears in an empty cluster": [node("n", submit="1m"), pod("p")],
    "a large enough node appears": [node("small", 1), node("n", submit="1m"), pod("p", 2)],
    "a pod finishes": [node("n", 1), pod("old", on="n", runtime="1m"), pod("p")],
    "a pod slot is freed": [node("n", pods=1), pod("old", 0, on="n", runtime="1m"), pod("p", 0)],
    "two pods finish one after the other": [
        node("n", 2),
        pod("a", on="n", runtime="30s"),
        pod("b", on="n", runtime="1m"),
        pod("p", 2),
    ],
    "a full node appears, and then its pod finishes": [
        node("n", 1, submit="30s"),
        pod("old", on="n", runtime="1m"),
        pod("p"),
    ],
    "a host port is freed": [node("n"), with_port(pod("old", on="n", runtime="1m")), with_port(pod("p"))],
    "a pod that it needs arrives": [node("n"), pod("db", labels=db, submit="1m"), pod("p", spec=NEAR_DB)],
    "a pod that it avoids leaves": [node("n"), pod("db", labels=db, on="n", runtime="1m"), pod("p", spec=AWAY_FROM_DB)],
    "a pod that avoids it leaves": [
        node("n"),
        pod("shy", spec=AWAY_FROM_DB, on="n", runtime="1m"),
        pod("p", labels=db),
    ],
    "another zone catches up": [
        node("n", zone="a"),
        node("full", 0, zone="b"),
        pod("first", labels=db, on="n"),
        pod("second", 0, labels=db, on="full", submit="1m"),
        pod("p", labels=db, spec=SPREAD),
    ],
    "its volume claim appears": [
        node("n"),
        storage_class("s"),
        claim("c", "s", submit="1m"),
        pod("p", spec=mounting("c")),
    ],
    "a volume appears for its volume claim": [
        node("n"),
        storage_class("s", provisioner="kubernetes.io/no-provisioner", wait=True),
        claim("c", "s"),
        volume("v", "s", submit="1m"),
        pod("p", spec=mounting("c")),
    ],
    "the user of its ReadWriteOncePod volume claim finishes elsewhere": [
        node("n"),
        storage_class("s"),
        claim("c", "s", spec={"accessModes": ["ReadWriteOncePod"]}),
        node("cordoned", spec={"unschedulable": True}),
        pod("old", on="cordoned", spec=mounting("c"), runtime="1m"),
        pod("p", spec=mounting("c")),
    ],
    "an equal finishes, so that preempting the rest is enough": [
        node("n", 2),
        pod("equal", on="n", priority=5, runtime="1m"),
        pod("low", on="n", spec={"terminationGracePeriodSeconds": 0}),
        pod("p", 2, priority=5),
    ],
    "a namespace gets the label that its affinity asks for": [
        node("n"),
        pod("db", labels=db, on="n", namespace="data"),
        manifest("v1", "Namespace", "data", labels={"tier": "data"}, submit="1m"),
        pod(
            "p",
            spec={
                "affinity": {"podAffinity": {REQUIRED: [DB | {"namespaceSelector": {"matchLabels": {"tier": "data"}}}]}}
            },
        ),
    ],
}


@pytest.mark.parametrize("objects", CASES.values(), ids=CASES)
def test_it_starts_as_soon_as(objects):
    before = by_name(simulate(objects, until="59s")["pods"])["p"]
    after = by_name(simulate(objects, until="60s")["pods"])["p"]
    assert (before["state"], after["state"], after["node"]) == ("Pending", "Running", "n")
    assert before["message"].startswith(("0/", "no nodes available to schedule pods"))


def test_freed_room_goes_to_the_highest_priority_and_then_the_oldest():
    never = {"preemptionPolicy": "Never"}
    waiting = [
        pod("low"),
        pod("older", priority=5, spec=never, submit="1s"),
        pod("newer", priority=5, spec=never, submit="2s"),
    ]
    result = simulate(node("n", 1), pod("old", on="n", runtime="1m"), waiting)
    assert [each["name"] for each in result["pods"] if each["state"] == "Running"] == ["older"]


def test_a_pod_that_fits_nowhere_does_not_block_those_behind_it():
    result = by_name(simulate(node("n"), pod("huge", 64, priority=100), pod("small"))["pods"])
    assert (result["huge"]["state"], result["small"]["state"]) == ("Pending", "Running")


def test_a_request_too_large_to_count_is_refused_like_any_other():
    result = by_name(simulate(node("n", memory="7Ei"), pod("huge", memory="1e30"), pod("small", memory="1Gi"))["pods"])
    assert "1 Insufficient memory" in result["huge"]["message"]
    assert result["small"]["node"] == "n"
