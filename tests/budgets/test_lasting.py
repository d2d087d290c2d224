"""Spending and decayed usage agree with the accountant, and outlast restarts and the loss of the log."""

import asyncio
from datetime import UTC, datetime
from fractions import Fraction
from random import Random

import msgspec
import pytest
from msgspec.structs import replace

from moorage.accountant.billing import Books, decode_row
from moorage.accountant.statement import statement
from moorage.binder.core import Binder
from moorage.events import audit
from moorage.events.accounts import Account, copy_text, read_copy
from moorage.events.writes import PatchJob, SetStatus
from moorage.model.budgets import PERIODS, Budget, bounds
from moorage.model.controllers import Job
from moorage.model.policies import Registry
from moorage.model.queues import ClusterQueue, LocalQueue
from moorage.policies.builtin import FairShareByLabel
from moorage.simulator.assembly import DEFAULT_START
from moorage.simulator.controllers.jobs import Jobs
from moorage.state.budgets.spending import billed, spent
from moorage.state.fold import State
from tests.auditor.support import translated
from tests.backfill.support import LIMIT, work
from tests.budgets.support import DAY, cluster, gpu_hours, local_queue, named, two_flavors, updated
from tests.budgets.test_fair_sharing import BY_USER, contest, of_user, teams
from tests.pipeline.world import scenario
from tests.simulator.support import GPU, logged, pod, priority_class, resource_group
from tests.whatif.support import timed

START = DEFAULT_START.timestamp()


def history(random):
    """Five weeks of work that shrinks, is preempted, overruns and crosses midnights, while prices change."""
    scene = two_flavors(gpu_hours(10**6), prices=("0.7", "333m"), preemption={"withinClusterQueue": "LowerPriority"})
    scene += local_queue("team", namespace="team"), priority_class("high", 9)
    scene += (updated(named(scene, "ResourceFlavor"), at * DAY, costPerHour={GPU: at}) for at in (3, 33))
    for index in range(30):
        options = random.choice([{}, {"queue": "team", "namespace": "team"}])
        options |= random.choice([{}, {"priority_class": "high"}, {"min_pods": 1}]) | {"grace": random.choice([0, 7])}
        options["meta"] = timed(runtimes=",".join(f"{random.randint(1, 3 * DAY)}m" for _ in range(3)))
        at = random.randint(0, 36 * DAY)
        scene.append(
            work(f"j{index}", random.randint(1, 2), None, random.randint(DAY, 4 * DAY), at=at, pods=3, **options)
        )
    return scene


@pytest.mark.parametrize("seed", range(4))
def test_spending_agrees_with_the_accountant(seed):
    random = Random(seed)
    log = [(offset, START + at, record) for offset, at, record in logged(history(random))]
    for last in sorted(random.sample(range(100, len(log)), 5)):
        so_far, state, table = [each for each in log if each[1] <= log[last][1]], State(), {}
        for offset, _, record in so_far:
            state.apply(offset, record)
        books = Books(table, 0)
        for offset, event in enumerate(translated(so_far)):
            books.count(offset, event)
        rows, now = list(map(decode_row, table.values())), round(log[last][1] * 1000) + random.randint(0, 10**8)
        for period in PERIODS:
            days = (audit.from_milliseconds(each).date() for each in (bounds(period, now)[0], now))
            entries = statement(rows, ["namespace", "flavor"], *days, now)
            for queue, namespaces in ("q", ("team", "default")), ("team/team", ("team",)):
                own, account = [each for each in entries if each.names[0] in namespaces], state.accounts.get(queue)
                assert spent(Budget(period, cost=1), account, now) == sum(each.cost for each in own)
                for flavor in "", "a":
                    hours = sum(each.hours[GPU] for each in own if flavor in ("", each.names[1]))
                    assert spent(Budget(period, GPU, 1, flavor), account, now) == hours
    assert state.accounts["q"].spent


@pytest.mark.parametrize(
    ("period", "at", "first", "next"),
    [
        ("Month", "2024-02-29T23:59:59", "2024-02-01", "2024-03-01"),
        ("Month", "2023-02-01T00:00:00", "2023-02-01", "2023-03-01"),
        ("Month", "2026-12-31T12:00:00", "2026-12-01", "2027-01-01"),
        ("Week", "2027-01-03T23:00:00", "2026-12-28", "2027-01-04"),
        ("Day", "2027-01-03T00:00:00", "2027-01-03", "2027-01-04"),
    ],
)
def test_periods_follow_the_calendar_in_utc(period, at, first, next):
    def moment(text):
        return audit.milliseconds(datetime.fromisoformat(text).replace(tzinfo=UTC))

    assert bounds(period, moment(at)) == (moment(first), moment(next))


async def until(world, minutes):
    await asyncio.sleep(minutes * 60 - world.loop.time())


def status_of(world, kind="ClusterQueue", name="q"):
    written = (each for each in world.writes if isinstance(each, SetStatus))
    return [each.status for each in written if (each.object.kind, each.object.name) == (kind, name)][-1]


def figures(world, *queue):
    [budget] = status_of(world, *queue)["budgets"]
    return pytest.approx((budget["spent"], budget["committed"]), abs=0.02)


def has_started(world, name):
    return not world.store.get(Job, ("default", name)).spec.suspend


def test_the_status_follows_spending_and_the_renewal_and_is_otherwise_left_alone():
    @scenario(cluster(gpu_hours(100)), work("a", 8, 45, 60))
    async def _(world):
        world.start()
        await until(world, 1)
        expected = {"resource": GPU, "hours": 100, "period": "Day", "renewsAt": "2024-01-02T00:00:00Z"}
        assert status_of(world)["budgets"] == [
            expected | {"spent": pytest.approx(0, abs=0.01), "committed": pytest.approx(8, abs=0.01)}
        ]
        await until(world, 31)
        assert figures(world) == (4, 4)
        await until(world, 50)
        assert figures(world) == (6, 0)
        writes = len(world.writes)
        await until(world, DAY - 1)
        assert len(world.writes) == writes
        await until(world, DAY + 1)
        assert (figures(world), status_of(world)["budgets"][0]["renewsAt"]) == ((0, 0), "2024-01-03T00:00:00Z")


def lose_the_log(world):
    world.lose_log()


def restart(world):
    world.start()


@pytest.mark.parametrize("fault", [restart, lose_the_log])
@pytest.mark.parametrize("at", [20, 45, 65])
def test_spending_is_neither_lost_nor_counted_twice(fault, at):
    jobs = (
        work("done", 8, 30, 60, queue="team"),
        work("runs", 4, 50, 60, at=10, queue="team"),
        work("over", 8, 5, 60, at=70, queue="team"),
    )

    @scenario(cluster(), local_queue("team", [gpu_hours(15)]), *jobs)
    async def _(world):
        world.start()
        await until(world, at)
        fault(world)
        await until(world, 80)
        assert figures(world, "LocalQueue", "team") == (4 + 10 / 3, 0)
        assert not has_started(world, "over")
        await until(world, DAY + 1)
        assert has_started(world, "over")


@pytest.mark.parametrize(("back", "hours"), [(40, 8 * 40 / 60), (600, 8)])
def test_work_that_ends_while_there_is_no_log_is_billed_until_moorage_is_back_or_to_its_limit(back, hours):
    @scenario(cluster(gpu_hours(1000)), work("a", 8, 30, 60))
    async def _(world):
        world.start()
        await until(world, 20)
        world.kill()
        await until(world, back)
        world.lose_log()
        await until(world, back + 5)
        assert figures(world) == (hours, 0)


def test_work_that_the_copy_never_heard_of_is_billed_by_its_stamp():
    @scenario(cluster(gpu_hours(1000)), work("ends", 8, 10, 15, at=5), work("runs", 2, 55, 60, at=5))
    async def _(world):
        world.start()
        await until(world, 4)
        world.refuse = lambda write: isinstance(write, SetStatus) and 500
        await until(world, 30)
        world.refuse = lambda write: 0
        world.lose_log()
        await until(world, 70)
        assert figures(world) == (2 + 2 * 55 / 60, 0)


def test_the_copy_does_not_wait_behind_the_messages_of_a_long_queue():
    @scenario(cluster(gpu_hours(8)), [work(f"j{index}", 8, None, 60) for index in range(500)], max_lag=0.2)
    async def _(world):
        world.start()
        await until(world, 1)
        copies = [
            index
            for index, each in enumerate(world.writes)
            if isinstance(each, SetStatus)
            and each.object.kind == "ClusterQueue"
            and read_copy(each.status.get("accounts"))[0].held
        ]
        told = [index for index, each in enumerate(world.writes) if isinstance(each, PatchJob) and each.suspend is None]
        assert copies[0] < told[-1]


def test_a_deleted_local_queue_s_budget_outlasts_the_log():
    first = local_queue("team", [gpu_hours(8)], meta=timed(delete="70m"))
    jobs = work("a", 8, 59, 60, queue="team"), work("b", 8, 5, 60, queue="team", at=95)

    @scenario(cluster(), first, updated(local_queue("team"), 90), *jobs)
    async def _(world):
        world.start()
        await until(world, 80)
        world.lose_log()
        await until(world, 100)
        assert world.store.get(LocalQueue, ("default", "team")).spec.budgets is None
        assert not has_started(world, "b")
        assert "kept from an earlier LocalQueue" in status_of(world, "LocalQueue", "team")["budgets"][0]["message"]


def test_a_raised_deadline_buys_no_more_than_was_covered(monkeypatch):
    # The simulated Job controller would keep to the first deadline.
    monkeypatch.setattr(Jobs, "_expire", lambda *_: None)

    @scenario(cluster(gpu_hours(8)), work("a", 8, None, spec={"activeDeadlineSeconds": 3600}))
    async def _(world):
        world.start()
        await until(world, 5)
        job = world.store.get(Job, ("default", "a"))
        world.store.update(job, spec=replace(job.spec, active_deadline_seconds=86400))
        await until(world, 60)
        assert has_started(world, "a")
        await until(world, 62)
        assert not has_started(world, "a")


def test_a_further_pod_waits_until_the_budget_covers_it():
    def member(name, at):
        labels = {"scheduling.x-k8s.io/pod-group": "g", LIMIT: str(2 * DAY * 60)}
        return pod(name, None, gpus=1, labels=labels, submit=f"{at}m")

    group = {
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "PodGroup",
        "metadata": {"name": "g", "labels": {"moorage.dev/queue-name": "q", LIMIT: str(2 * DAY * 60)}},
        "spec": {"minMember": 1},
    }

    @scenario(cluster(gpu_hours(100)), group, member("first", 0), member("second", 60), member("third", 61))
    async def _(world):
        world.start()
        await until(world, 70)
        assert set(world.nodes_by_pod()) == {"first", "second"}
        assert "does not cover it; the budget renews at 2024-01-02" in world.pod("third").status.conditions[0].message
        await until(world, DAY + 1)
        assert "third" in world.nodes_by_pod()


@pytest.mark.parametrize("seed", range(4))
def test_proposals_in_flight_do_not_share_one_balance(seed):
    jobs = [work(f"j{index}", 1, None, 60 + index % 3) for index in range(16)]

    @scenario(cluster(gpu_hours(5.5)), jobs, seed=seed, scorers=2, max_lag=0.3, fault_rate=0.1)
    async def _(world):
        world.start()
        await until(world, 10)
        assert [each.name for each in sorted(world.state.admissions.values(), key=lambda each: each.name)] == [
            f"j{n}" for n in range(5)
        ]


@pytest.mark.parametrize("fault", [lambda world: world.start(Binder), lose_the_log])
@pytest.mark.parametrize("spec", [{}, BY_USER | {"admissionScope": {}}])
def test_decayed_usage_outlasts_a_restart_and_the_log(fault, spec):
    jobs = [work("a1", 8, 120, queue="a"), *contest(200)]
    for job in (each for each in jobs if each["kind"] == "Job"):
        of_user(job, job["metadata"]["name"][:1] + "-user" * (job["metadata"]["name"] != "blocker"))

    @scenario(teams(**spec), jobs, policies=Registry([FairShareByLabel]))
    async def _(world):
        world.start()
        await until(world, 150)
        fault(world)
        await until(world, 207)
        assert (has_started(world, "a2"), has_started(world, "b2")) == (False, True)


@pytest.mark.parametrize("seed", range(8))
def test_work_that_was_planned_before_usage_was_restored_does_not_go_first(seed):
    jobs = work("a1", 8, 120, queue="a"), work("a2", 8, 60, queue="a", at=130), work("b2", 8, 60, queue="b", at=131)

    # There is quota for both, and one node.
    @scenario(teams(resourceGroups=[resource_group({"f": {GPU: 16}})]), *jobs, seed=seed, max_lag=0.2)
    async def _(world):
        world.start()
        await until(world, 125)
        world.kill()
        await until(world, 135)
        world.lose_log()
        await until(world, 140)
        assert (has_started(world, "a2"), has_started(world, "b2")) == (False, True)


def test_a_local_queue_s_status_has_its_decayed_usage_as_in_kueue():
    @scenario(teams(), work("a1", 8, 7 * DAY, queue="a"))
    async def _(world):
        world.start()
        await until(world, 7 * DAY + 1)
        assert status_of(world, "LocalQueue", "a")["fairSharing"]["admissionFairSharingStatus"] == {
            "consumedResources": {GPU: "4001m"},
            "lastUpdate": "2024-01-08T00:00:00Z",
        }


@pytest.mark.parametrize("text", ["nonsense", "bm9uc2Vuc2U=", 7, copy_text([Account(id="q", at=-1)])])
def test_a_copy_that_cannot_be_read_is_reported_and_stops_nothing(text, caplog):
    scene = cluster(gpu_hours(8))
    named(scene, "ClusterQueue")["status"] = {"accounts": text, "pendingWorkloads": 3}

    @scenario(scene, work("a", 8, 30, 60))
    async def _(world):
        world.start()
        await until(world, 1)
        assert has_started(world, "a")
        assert read_copy(world.store.get(ClusterQueue, ("", "q")).status["accounts"])[0].held

    assert "ClusterQueue q: status.accounts is unreadable" in caplog.text


def test_amounts_too_large_for_64_bits_are_kept_exactly():
    account = msgspec.convert(
        {"id": "q", "at": 0, "held": [{"flavor": "f", "resource": "memory", "amount": 2**50}]}, Account
    )
    [copy] = read_copy(copy_text([billed(account, account.held, 0, 10**9, 10**9)]))
    assert spent(Budget("Month", "memory", 1), copy, 10**9) == Fraction(2**20 * 10**9, 3_600_000)
