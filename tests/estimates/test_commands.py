"""Estimates in `explain`, `get workloads` and `simulate --forecasts`."""

import pytest

from moorage.model.names import ON_HOLD
from moorage.query.estimates import playout
from moorage.query.estimates.estimate import NO_LIMIT
from tests.backfill.support import cluster, work
from tests.estimates.support import full
from tests.query.support import moorage, parsed, printed, rows
from tests.simulator.support import by_name, priority_class, simulate, write

HELD = {"annotations": {"moorage.dev/hold": "true"}}
SCENE = cluster(1), work("a", 8, 5, 90), work("b", 8, 5), work("c", 8, 5, 5), work("held", 8, 5, 5, meta=HELD)
FIELDS = "estimatedStart", "latestStart", "estimatedAt", "whyNoEstimate"
NOW = "2024-01-01T00:00:00Z"


@pytest.mark.parametrize("command", ["get workloads", "explain"])
def test_json_has_the_times_or_the_reason(command):
    assert {each["name"]: tuple(map(each.get, FIELDS)) for each in parsed(command, *SCENE)["workloads"]} == {
        "a": (NOW, NOW, NOW, None),
        "b": ("2024-01-01T00:30:00Z", "2024-01-01T01:30:00Z", NOW, None),
        "c": (None, None, NOW, NO_LIMIT),
        "held": (None, None, NOW, ON_HOLD),
    }


@pytest.mark.parametrize("command", ["get workloads", "explain"])
def test_tables_say_how_long_it_is(command):
    headings, *lines = rows(printed(command, *SCENE))
    column = headings.index("STARTS")
    assert [each[column : column + 2] for each in lines[:3]] == [["now", "now"], ["30m", "1h30m"], ["unknown"] * 2]


def test_one_workload_is_told_when_the_estimate_was_made():
    text = printed("explain job/b", *SCENE)
    assert "Likely start: 2024-01-01T00:30:00Z (30m)\nLatest start: 2024-01-01T01:30:00Z (1h30m)" in text
    assert f"Estimated at: {NOW}" in text
    assert f"Its start is unknown: {NO_LIMIT}" in printed("explain job/c", *SCENE)


@pytest.mark.parametrize("strategy", ["BestEffortFIFO", "StrictFIFO", "Backfill"])
def test_a_backlog_too_long_to_play_exactly_still_gets_its_times(strategy, monkeypatch):
    objects = cluster(3, strategy=strategy), [work(f"j{index}", 8, 5, 60) for index in range(60)]
    exact = parsed("get workloads", *objects)
    monkeypatch.setattr(playout, "_EXACT_EFFORT", 500)
    assert parsed("get workloads", *objects) == exact
    assert exact["workloads"][-1]["latestStart"] == "2024-01-01T19:00:00Z"


def test_forecasts_add_to_a_simulation_and_change_nothing_else(tmp_path):
    objects = cluster(1), full("a", 8, 90), work("b", 8, None, at=1), work("c", 8, 5, 5, at=2), SCENE[-1]
    plain, result = (simulate(*objects, forecasts=each, until="5h") for each in (False, True))
    added = {
        name: tuple(map(each.pop, ("estimatedStart", "latestStart", "whyNoEstimate")))
        for name, each in by_name(result["workloads"]).items()
    }
    assert added == {
        "a": (0, 0, None),
        "held": (None, None, ON_HOLD),
        "b": (1800, 5400, None),
        "c": (None, None, NO_LIMIT),
    }
    score = {"waited": 3, "estimated": 1, "startedByLatest": 1, "medianErrorSeconds": 3599, "meanErrorSeconds": 3599}
    assert result["summary"].pop("forecasts") == score
    assert result == plain
    text = moorage("simulate", "--forecasts", "--until", "5h", write(tmp_path / "all.json", *objects)).stdout
    assert ["on", "arrival", "3", "1", "100.0%", "59m59s", "59m59s"] in rows(text)


def test_a_latest_time_that_later_arrivals_break_counts_against_the_score():
    arrivals = full("b", 8, 10, at=1), full("urgent", 8, 10, at=2, priority_class="high")
    objects = cluster(1, strategy="BestEffortFIFO"), priority_class("high", 1), full("a", 8, 60), *arrivals
    assert simulate(*objects, forecasts=True)["summary"]["forecasts"]["startedByLatest"] == 0.5
    assert simulate(*objects, forecasts=True, until="30m")["summary"]["forecasts"]["startedByLatest"] is None
