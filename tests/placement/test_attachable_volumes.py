"""Volumes as a resource."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import yaml

from tests.placement.support import explain, scheduler_config
from tests.simulator.support import claim, claim_spec, manifest, mounting, node, pod, simulate, storage_class

EXAMPLES = Path(__file__).parents[2] / "examples"
FIT, BALANCE = "NodeResourcesFit", "NodeResourcesBalancedAllocation"
CLASSES = [storage_class(name, provisioner=f"{name}.example.com", wait=True) for name in ("disk", "file")]


def limited(name, **limits):
    drivers = [{"name": f"{d}.example.com", "nodeID": name, "allocatable": {"count": n}} for d, n in limits.items()]
    return [node(name, 10, "10Gi"), manifest("storage.k8s.io/v1", "CSINode", name, spec={"drivers": drivers})]


def with_volumes(name, *drivers, cpu=1, **options):
    templates = [{"volumeClaimTemplate": {"spec": claim_spec(driver)}} for driver in drivers]
    volumes = [{"name": f"v{index}", "ephemeral": template} for index, template in enumerate(templates)]
    return pod(name, cpu, f"{cpu}Gi", spec={"volumes": volumes}, **options)


def scores(*objects, config=None):
    nodes = explain(CLASSES, *objects, config=config)["default/p"]["nodes"]
    return {each["name"]: (each["scores"][FIT], each["scores"][BALANCE]) for each in nodes if each["feasible"]}


@pytest.mark.slow
def test_the_example_strands_no_pod_where_kube_schedulers_scores_strand_many():
    cluster = json.loads(subprocess.check_output([sys.executable, EXAMPLES / "attachable_volumes.py"]))["items"]
    theirs = yaml.safe_load((EXAMPLES / "kube-scheduler-defaults.yaml").read_text())
    assert Counter(each["state"] for each in simulate(cluster)["pods"]) == {"Running": 3800}
    assert sum(each["state"] == "Pending" for each in simulate(cluster, config=theirs)["pods"]) > 100


def test_the_fraction_is_of_each_nodes_own_limit():
    # CPU and memory are at a tenth. Fit is (90 + 90 + 50) / 3, and the deviation of 0.1, 0.1 and 0.5 is 0.19.
    assert scores(limited("few", disk=2), limited("many", disk=10), with_volumes("p", "disk")) == {
        "few": (76, 81),
        "many": (90, 100),
    }


def test_the_fullest_driver_that_the_pod_uses_counts():
    nodes = limited("a", disk=2, file=10), limited("b", disk=10, file=2)
    assert scores(*nodes, with_volumes("p", "disk", "file")) == {"a": (76, 81), "b": (76, 81)}
    assert scores(*nodes, with_volumes("p", "file")) == {"a": (90, 100), "b": (76, 81)}


def test_a_volume_that_two_pods_share_counts_once():
    sharing = [pod(name, 0, "0", spec=mounting("c"), on=on) for name, on in (("q", "a"), ("r", "a"))]
    assert scores(
        limited("a", disk=2), limited("b", disk=2), claim("c", "disk"), sharing, pod("p", 1, "1Gi", spec=mounting("c"))
    ) == {"a": (76, 81), "b": (76, 81)}


def test_a_pod_without_volumes_is_scored_as_kube_scheduler_scores_it():
    cluster = limited("a", disk=2), limited("b", disk=2), with_volumes("q", "disk", on="a"), pod("p", 1, "2Gi")
    assert scores(*cluster) == scores(*cluster, config=scheduler_config()) == {"a": (75, 95), "b": (85, 95)}


def test_a_driver_with_no_limit_stays_out_of_the_balance_and_is_levelled_by_count():
    cluster = limited("busy"), limited("idle"), with_volumes("q", "disk", "disk", "disk", cpu=0, on="busy")
    assert scores(*cluster, with_volumes("p", "disk")) == {"busy": (60, 100), "idle": (85, 100)}
    result = simulate(CLASSES, *cluster, with_volumes("p", "disk", cpu=0, copies=9))
    assert Counter(each["node"] for each in result["pods"] if each["name"] != "q") == {"busy": 3, "idle": 6}


def test_nodes_with_different_limits_are_all_filled_and_none_passed():
    nodes = limited("a", disk=1), limited("b", disk=3), limited("c", disk=6)
    result = simulate(CLASSES, *nodes, with_volumes("p", "disk", copies=11))
    assert Counter(each["node"] for each in result["pods"]) == {"a": 1, "b": 3, "c": 6, None: 1}
    assert result["pods"][-1]["message"].startswith("0/3 nodes are available: 3 node(s) exceed max volume count.")
