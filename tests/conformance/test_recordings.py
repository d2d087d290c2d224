"""Decisions recorded from kube-scheduler 1.34.3 on generated clusters, replayed through `moorage explain -o json`."""

import gzip
import json
from pathlib import Path

import pytest

from tests.placement.support import explain


def recordings(folder):
    paths = sorted((Path(__file__).parent / folder).glob("*.json.gz"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name.split(".")[0])


def replay(path):
    recording = json.loads(gzip.decompress(path.read_bytes()))
    pods = explain(recording["cluster"]["items"], config=recording["config"])
    return [(name, expected, pods[name]) for name, expected in recording["expected"].items()]


def scoring(scores):
    return {plugin: score for plugin, score in scores.items() if score}


@recordings("placement")
def test_feasible_nodes_scores_and_messages_are_kube_schedulers(path):
    for name, expected, pod in replay(path):
        feasible = {node["name"]: scoring(node["scores"]) for node in pod["nodes"] if node["feasible"]}
        scores = expected.get("scores", {})
        assert feasible == {node: scoring(scores.get(node, {})) for node in expected["feasible"]}, name
        if feasible:
            assert pod["message"] == "", name
        else:
            assert pod["message"].startswith(expected["message"]), name


@recordings("preemption")
def test_victims_are_kube_schedulers(path):
    for name, expected, pod in replay(path):
        found = pod["preemption"] or {"node": None, "victims": []}
        assert (found["node"], sorted(found["victims"])) == (expected["node"], sorted(expected["victims"])), name


@recordings("devices")
def test_nodes_that_have_the_devices_and_the_alternatives_chosen_there_are_kube_schedulers(path):
    for name, expected, pod in replay(path):
        feasible = {node["name"]: node for node in pod["nodes"] if node["feasible"]}
        assert sorted(feasible) == sorted(expected["feasible"]), name
        assert pod["message"].startswith(expected.get("message", "")), name
        assert bool(pod["message"]) != bool(feasible), name
        for node, alternative in expected.get("alternative", {}).items():
            assert feasible[node]["devices"][0]["request"] == alternative, (name, node)
