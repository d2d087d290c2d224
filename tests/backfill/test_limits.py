"""A queue's default and maximum run time, which hold under every strategy."""

import pytest

from moorage.events.admissions import Admission
from moorage.model.errors import BadInput
from tests.backfill.support import cluster, messages, starts, work
from tests.simulator.support import by_name, logged, manifest, simulate


@pytest.mark.parametrize("field", ["defaultExecTime", "maxExecTime"])
@pytest.mark.parametrize("strategy", ["Backfill", "StrictFIFO"])
def test_work_with_no_limit_is_stopped_at_its_queues(field, strategy):
    scene = cluster(1, strategy=strategy, **{field: "1h"}), work("endless", 8, None), work("next", 8, 5, at=1)
    assert starts(*scene) == {"endless": 0, "next": 60}
    assert "maximum of 3600 seconds" in messages(*scene, until="2h")["endless"]


@pytest.mark.parametrize("own", [{"limit": 200}, {"spec": {"activeDeadlineSeconds": 12000}}])
def test_a_limit_of_its_own_wins_over_the_default(own):
    found = starts(cluster(1, defaultExecTime="1h"), work("long", 8, 100, **own), work("next", 8, 5, at=1))
    assert found == {"long": 0, "next": 100}


def test_the_default_lets_work_with_no_limit_backfill():
    scene = work("running", 8, 100, 101), work("head", 8, 20, at=1, pods=2), work("other", 1, 5, at=2)
    assert starts(cluster(2, defaultExecTime="30m"), *scene) == {"running": 0, "head": 100, "other": 2}


def test_work_that_states_more_than_the_maximum_is_told_so_and_blocks_nobody():
    deadline = work("deadline", 8, 5, spec={"activeDeadlineSeconds": 7200})
    scene = cluster(1, maxExecTime="1h"), work("label", 8, 5, 61), deadline, work("exact", 8, 5, 60)
    most = "more than the maxExecTime of ClusterQueue q, which is 1h"
    assert messages(*scene, until="1m") == {
        "label": f"its max-exec-time-seconds allows 1h1m, {most}",
        "deadline": f"its activeDeadlineSeconds allows 2h, {most}",
        "exact": "",
    }


def test_a_new_default_does_not_stop_work_that_is_running():
    [*_, queue, _] = objects = cluster(1)
    spec = queue["spec"] | {"defaultExecTime": "10m"}
    edit = manifest(
        "moorage.dev/v1", "ClusterQueue", "q", spec=spec, meta={"annotations": {"moorage.dev/simulate-update": "5m"}}
    )
    found = by_name(simulate(objects, edit, work("old", 4, 100), work("new", 4, 100, at=6))["workloads"])
    assert (found["old"]["evictions"], found["new"]["evictions"]) == (0, 1)


@pytest.mark.parametrize(
    ("spec", "ahead", "limit"),
    [
        ({}, [], 0),
        ({"maxExecTime": "1d"}, [], 660),
        ({}, [work("running", 8, 100, 101), work("head", 8, 60, at=1, pods=2)], 660),
    ],
    ids=["nothing relies on it", "a maximum", "a reservation"],
)
def test_a_job_is_held_to_the_deadline_that_let_it_start(spec, ahead, limit):
    records = logged(cluster(2, **spec), ahead, work("j", 1, 5, at=2, spec={"activeDeadlineSeconds": 600}))
    admissions = [record.fact for _, _, record in records if isinstance(record.fact, Admission)]
    assert {each.default_seconds for each in admissions if each.name == "j"} == {limit}


def test_a_limit_of_years_is_planned_as_none():
    scene = work("running", 8, None, 30_000_000), work("head", 8, 60, at=1, pods=2), work("other", 1, 5, at=2)
    assert starts(cluster(2), *scene, until="2d")["other"] == 24 * 60 + 1


@pytest.mark.parametrize(
    ("spec", "error"),
    [
        ({"defaultExecTime": "soon"}, "defaultExecTime: 'soon' is not a duration"),
        ({"maxExecTime": "0s"}, "maxExecTime: must be at least 1s"),
        ({"defaultExecTime": "2h", "maxExecTime": "1h"}, "defaultExecTime 2h is above maxExecTime 1h"),
    ],
)
def test_a_bad_duration_is_named(spec, error):
    with pytest.raises(BadInput, match=error):
        simulate(cluster(1, **spec))
