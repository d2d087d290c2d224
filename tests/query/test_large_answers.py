"""What `explain` and `get` cost on large input, counted in objects and calls."""

import io
import json
import tracemalloc
from contextlib import redirect_stdout

import pytest
import yaml

from moorage.cli.main import app
from moorage.placement import explanation
from moorage.query import explain, snapshot
from tests.benchmarks.command_inputs import blocked_queues, different_pods
from tests.query.support import parsed, printed
from tests.simulator.support import node, pod, write


class Discarding(io.RawIOBase):
    def writable(self):
        return True

    def write(self, data):
        return len(data)


def calls_of(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **options: calls.append(None) or real(*args, **options))
    return calls


@pytest.mark.parametrize("option", ["-ojson", "-oyaml", "--all-nodes"])
def test_explain_holds_the_nodes_of_one_pod_at_a_time(option, tmp_path):
    def peak(pods):
        path = write(tmp_path / "cluster.json", different_pods(pods, 100))
        tracemalloc.start()
        try:
            with redirect_stdout(io.TextIOWrapper(Discarding())):
                app(["explain", "-f", path, option], standalone_mode=False)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    printed(f"explain {option}", *different_pods(2, 2))
    # A pod's hundred verdicts take over 40 kB.
    assert (peak(45) - peak(5)) / 40 < 20_000


def test_the_table_of_many_pods_makes_no_verdict_on_any_node(monkeypatch):
    made = calls_of(monkeypatch, explanation, "NodeVerdict")
    text = printed("explain", node("b", 8, copies=3), node("a", 2), node("c", 1), pod("one", 2), pod("two", 9))
    assert "fits 4 of 5 nodes; the best is b-0, tied with 2 more" in text
    assert "0/5 nodes are available: 5 Insufficient cpu" in text
    assert not made


@pytest.mark.parametrize(("most_kept", "times"), [(100, 2), (1, 4)])
def test_alike_pods_share_their_verdicts_while_there_is_room_to_keep_them(monkeypatch, most_kept, times):
    monkeypatch.setattr(explain, "_MOST_KEPT", most_kept)
    calls = calls_of(monkeypatch, explain, "verdicts")
    pods = [pod(f"pod-{index}", 1 + 2 * (index % 2)) for index in range(6)]
    reports = parsed("explain", node("a", 2), node("b", 4), *pods)["pods"]
    assert [[each["feasible"] for each in report["nodes"]] for report in reports] == [[True, True], [True, False]] * 3
    assert len(calls) == times


def test_json_and_yaml_say_the_same():
    objects = *blocked_queues(2), pod("small"), pod("large", 99)
    as_yaml = yaml.safe_load(printed("explain -oyaml", *objects))
    as_text = json.dumps(as_yaml, default=lambda time: f"{time:%Y-%m-%dT%H:%M:%SZ}")
    assert json.loads(as_text) == parsed("explain", *objects)


def test_backfill_queues_share_one_placer_to_find_their_reservations(monkeypatch):
    made = calls_of(monkeypatch, snapshot, "placer_for")
    workloads = parsed("get workloads", *blocked_queues(6))["workloads"]
    holders = [each["name"] for each in workloads if "room is reserved for it" in each["message"]]
    assert holders == [f"waits-{index}-8" for index in range(6)]
    # One finds the reservations, and the other answers.
    assert len(made) == 2
