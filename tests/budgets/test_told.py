"""Budgets and decayed usage in each command, in the audit stream and in the metrics, and what bad input is told."""

import json

import pytest
from typer.testing import CliRunner

from moorage.cli.main import app
from moorage.events import audit
from moorage.events.work import Plan, Share
from moorage.model.errors import BadInput
from moorage.quota.budgets.balances import Balances
from moorage.quota.future_budgets import FutureBudgets
from moorage.runtime.telemetry.gauges import cluster_gauges
from moorage.simulator.assembly import DEFAULT_START
from moorage.state.fold import State
from tests.backfill.support import starts, work
from tests.budgets.support import DAY, cluster, gpu_hours, local_queue, updated
from tests.budgets.test_fair_sharing import BY_USER, contest, of_user, order, teams
from tests.simulator.support import GPU, by_name, logged, priority_class, simulate, write
from tests.whatif.support import HOUR, START, audited, exported, timed

SCENE = [*cluster(gpu_hours(10)), work("a", 8, 45, 60), work("b", 8, 5, 60, at=50)]


def folded(*scene, until):
    state = State()
    for offset, _, record in logged(*scene, until=until):
        state.apply(offset, record)
    return state


def printed(*arguments):
    result = CliRunner().invoke(app, list(arguments))
    assert result.exit_code == 0, result.output
    return result.stdout


def test_simulate_gives_each_budget_as_it_stands_at_the_end(tmp_path):
    assert simulate(SCENE, until="30m")["summary"]["queues"]["q"]["budgets"] == [
        {"queue": "q", "period": "Day", "resource": GPU, "flavor": ""}
        | {"size": 10, "spent": 4, "committed": 4, "renewsAt": 86400, "message": ""}
    ]
    lines = printed("simulate", write(tmp_path / "c.json", SCENE), "--until", "30m").splitlines()
    assert ["ClusterQueue", "q", GPU, "hours", "Day", "10", "4", "4"] in [line.split()[:8] for line in lines]


def test_simulate_gives_decayed_usage():
    [usage] = simulate(teams(), work("a1", 8, 7 * DAY, queue="a"))["summary"]["queues"]["q"]["fairSharing"]
    assert usage == {"of": "default/a", "decayedUsage": {GPU: pytest.approx(4, abs=0.01)}}


def test_explain_and_get_queues_show_the_budgets_and_the_usage_of_an_export(tmp_path):
    scene = teams(budgets=[gpu_hours(10)]), work("a1", 8, 45, 60, queue="a"), work("a2", 8, 5, 60, at=50, queue="a")
    path = write(tmp_path / "c.json", exported(audited(*scene), since=HOUR, until=2 * HOUR).documents)
    [report] = json.loads(printed("explain", "job/a2", "-f", path, "-o", "json"))["workloads"]
    assert report["message"].endswith("more than is left; the budget renews at 2024-01-02T00:00:00Z")
    assert [(each["spent"], each["renewsAt"]) for each in report["budgets"]] == [(6, "2024-01-02T00:00:00Z")]
    assert report["fairSharing"][0]["decayedUsage"][GPU] > 0
    for command in ("explain", "job/a2"), ("get", "queues"):
        rows = [line.split() for line in printed(*command, "-f", path).splitlines()]
        assert ["ClusterQueue", "q", GPU, "hours", "Day", "10", "6", "0", "2024-01-02"] in rows
        assert ["default/a", GPU] in [row[:2] for row in rows]


def test_get_workloads_foresees_a_preemption_under_admission_fair_sharing(tmp_path):
    scene = teams(preemption={"withinClusterQueue": "LowerPriority"}), priority_class("high", 9)
    jobs = work("a1", 4, None, 600, queue="a"), work("b1", 4, None, 600, queue="b"), work("tick", 8, 1, 1, at=30)
    documents = exported(audited(*scene, *jobs), since=HOUR, until=2 * HOUR).documents
    path = write(tmp_path / "c.json", documents, work("high", 4, 5, 5, priority_class="high"))
    found = by_name(json.loads(printed("get", "workloads", "-f", path, "-o", "json"))["workloads"])
    assert len(found["high"]["admission"]["victims"]) == 1
    assert found["high"]["estimatedStart"] < found["tick"]["estimatedStart"]


def test_a_budget_that_limits_nothing_says_so():
    scene = cluster({"cost": 5, "period": "Week"}), local_queue("team", [gpu_hours(1, flavor="spot")])
    assert [each["message"] for each in simulate(*scene)["summary"]["queues"]["q"]["budgets"]] == [
        "It limits nothing, since no flavor of ClusterQueue q has a costPerHour",
        f"It limits nothing, since ClusterQueue q has no flavor spot of {GPU}",
    ]


def test_the_audit_stream_tells_of_spending_and_of_the_wait():
    events = audited(SCENE)
    told = [each for each in events if isinstance(each, audit.Accounted) and each.subject == "clusterqueue/q"]
    assert (45 * 60, 6) in [(round(each.time.timestamp() - START), each.data.budgets[0].spent) for each in told]
    assert any(isinstance(each, audit.Refused) and "the budget renews at" in each.data.message for each in events)
    assert [each.id for each in events] == sorted({each.id for each in events})


@pytest.mark.parametrize("since", [0, 20 * 60, HOUR])
def test_an_export_replays_with_what_had_been_spent(since):
    replayed = starts(exported(audited(SCENE), since=since).documents)
    assert replayed["b"] == DAY - since // 60


def test_an_export_keeps_the_budget_that_a_remade_local_queue_has_kept():
    versions = local_queue("team", [gpu_hours(10)], meta=timed(delete="47m")), updated(local_queue("team"), 48)
    jobs = work("a", 8, 45, 60, queue="team"), work("b", 8, 5, 60, at=70, queue="team")
    assert starts(exported(audited(cluster(), *versions, *jobs), since=HOUR).documents) == {"b": DAY - 60}


@pytest.mark.parametrize("spec", [{}, BY_USER | {"admissionScope": {}}])
def test_an_export_replays_with_the_usage_of_earlier_days(spec):
    jobs = [work("a1", 8, 120, queue="a"), work("tick", 1, 1, at=DAY + 1), *contest(DAY + 200)]
    for job in (each for each in jobs if each["kind"] == "Job"):
        of_user(job, job["metadata"]["name"].rstrip("12"))
    # The reader starts at the second day's restatement.
    events = [each for each in audited(teams(**spec), jobs) if each.time.timestamp() >= START + DAY * 60]
    assert [each.id for each in events] == sorted({each.id for each in events})
    assert order(exported(events, since=25 * HOUR).documents)[-2:] == ["b2", "a2"]


def test_the_metrics_give_each_budget():
    state = folded(SCENE, local_queue("team", [{"cost": 3, "period": "Month"}]), until="15m")
    families = (each for each in cluster_gauges(state, DEFAULT_START.timestamp() + 900) if "budget" in each.name)
    found = {(e.name, *e.labels.values()): e.value for family in families for e in family.samples}
    own, local = ("q", "", GPU, "", "Day"), ("q", "default/team", "cost", "", "Month")
    assert [found[f"moorage_budget_{name}", *own] for name in ("size", "spent", "committed")] == [10, 2, 6]
    assert found["moorage_budget_size", *local] == 3


def test_estimates_can_play_the_budgets_forward():
    state, start = (
        folded(cluster(gpu_hours(40)), work("a", 1, None, 36 * 60), work("b", 8, 5, 120), until="1m"),
        DEFAULT_START.timestamp(),
    )
    balances = Balances(state)
    balances.sync(start + 60)
    future, [waiting], plan = FutureBudgets(balances), state.pending.values(), Plan("q", (Share(1, {GPU: "f"}),))
    days = []
    for _ in range(4):
        future.commit(waiting, plan, at := future.covered_from(waiting, plan, start + 60))
        days.append((at - start) / 86400)
    assert days == [1, 2, 2, 3]


MISTAKES = {
    "period: is required": {"cost": 1},
    "expected one of Day, Month, Week": {"cost": 1, "period": "Year"},
    "either resource and hours, or cost": {"resource": GPU, "period": "Day"},
    "a budget has either resource": gpu_hours(1, cost=1),
    "a budget of cost has no flavor": {"cost": 1, "flavor": "f", "period": "Day"},
    "-1 is negative": gpu_hours(-1),
    "'8h' is not a quantity": gpu_hours("8h"),
    "is too large": gpu_hours("1e30"),
    "the queue does not cover gpu": gpu_hours(1) | {"resource": "gpu"},
    "the queue has no flavor g of": gpu_hours(1, flavor="g"),
    "did you mean hours": {"resource": GPU, "hour": 1, "period": "Day"},
}


@pytest.mark.parametrize("saying", MISTAKES)
def test_a_mistaken_budget_is_named(saying):
    with pytest.raises(BadInput) as caught:
        simulate(cluster(MISTAKES[saying]))
    assert saying in str(caught.value)
    assert "budgets[0]" in str(caught.value)
