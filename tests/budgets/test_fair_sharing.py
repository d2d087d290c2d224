"""Admission fair sharing, and policies that read decayed usage."""

from itertools import count
from random import Random

import pytest

from moorage.binder.core import Binder
from moorage.events.accounts import Consumed
from moorage.manifests.from_kueue import convert
from moorage.state.policy.decay import used_at
from tests.backfill.support import starts, work
from tests.budgets.support import cluster, local_queue, named, updated
from tests.simulator.support import GPU, by_name, logged, priority_class, resource_group, simulate, write

BY_USAGE = {"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}}
BY_USER = {"policies": {"queueOrder": {"name": "FairShareByLabel", "args": {"label": "user"}}}}


def configured(**fields):
    return {"apiVersion": "moorage.dev/v1", "kind": "Configuration", "admissionFairSharing": fields}


def teams(*, weight=None, **spec):
    return [*cluster(count=1, **(BY_USAGE | spec)), local_queue("a", weight=weight), local_queue("b")]


def of_user(job, user):
    job["metadata"]["labels"]["user"] = user
    return job


def order(*scene, **options):
    found = starts(*scene, **options)
    return sorted(filter(lambda name: found[name] is not None, found), key=found.get)


def contest(at):
    """Each team's job waits for the node, and a's is the older and the more urgent."""
    jobs = work("a2", 8, 5, queue="a", at=at + 1, priority_class="high"), work("b2", 8, 5, queue="b", at=at + 2)
    return [priority_class("high", 9), work("blocker", 8, 5, at=at), *jobs]


def test_the_local_queue_that_used_less_goes_first_though_nothing_of_either_runs():
    history = work("a1", 8, 120, queue="a"), work("b1", 8, 30, queue="b", at=120)
    assert order(teams(), *history, contest(200))[-2:] == ["b2", "a2"]
    assert order(teams(admissionScope={"admissionMode": "NoAdmissionFairSharing"}), *history, contest(200))[-2:] == [
        "a2",
        "b2",
    ]


@pytest.mark.parametrize(("half_life", "first"), [("168h", "b2"), ("10m", "a2")])
def test_old_usage_counts_for_less(half_life, first):
    history = work("a1", 8, 120, queue="a"), work("b1", 8, 30, queue="b", at=160)
    assert order(teams(), *history, contest(200), config=configured(usageHalfLifeTime=half_life))[-2] == first


@pytest.mark.parametrize(("weight", "first"), [(3, "b2"), (4, "a2")])
def test_usage_is_divided_by_the_local_queue_s_weight(weight, first):
    history = work("a1", 8, 120, queue="a"), work("b1", 8, 30, queue="b", at=120)
    assert order(teams(weight=weight), *history, contest(200))[-2] == first


def test_a_weight_of_zero_goes_last():
    assert order(teams(weight=0), work("b1", 8, 120, queue="b"), contest(200))[-2:] == ["b2", "a2"]


def test_the_entry_penalty_keeps_one_local_queue_from_taking_all_at_once():
    jobs = [work(f"{team}{index}", 1, None, queue=team) for team in "ab" for index in range(8)]
    assert sorted(name[0] for name in order(teams(), jobs)) == [*"aaaabbbb"]


def test_running_work_counts_as_it_runs():
    history = work("b1", 1, 60, queue="b"), work("a1", 1, None, queue="a", at=50), work("blocker", 7, 300, at=60)
    waiting = work("a2", 7, 5, queue="a", at=61), work("b2", 7, 5, queue="b", at=62)
    assert order(teams(), *history, *waiting)[-2:] == ["b2", "a2"]


@pytest.mark.parametrize(("weights", "first"), [({}, "b2"), ({GPU: 10}, "a2"), ({"cpu": 0}, "a2")])
def test_resources_count_by_their_weights(weights, first):
    scene = teams(resourceGroups=[resource_group({"f": {GPU: 8, "cpu": 64}})])
    cpus = work(
        "a1",
        0,
        60,
        queue="a",
        template={"containers": [{"name": "c", "image": "i", "resources": {"requests": {"cpu": 20}}}]},
    )
    assert (
        order(scene, cpus, work("b1", 8, 60, queue="b"), contest(200), config=configured(resourceWeights=weights))[-2]
        == first
    )


def test_the_heaviest_local_queue_s_work_is_evicted_first():
    running = work("a1", 4, None, queue="a"), work("b1", 4, None, queue="b", at=60)
    scene = teams(preemption={"withinClusterQueue": "LowerPriority"}), priority_class("high", 9), *running
    found = by_name(simulate(*scene, work("high", 4, None, at=70, priority_class="high"))["workloads"])
    assert (found["a1"]["evictions"], found["b1"]["evictions"]) == (1, 0)


def test_a_strict_queue_gets_a_new_head_as_usage_moves_and_then_comes_to_rest():
    history = work("b1", 1, 60, queue="b"), work("a1", 1, None, queue="a", at=50)
    waiting = work("a2", 8, 5, queue="a", at=61), work("b2", 1, 5, queue="b", at=62), work("b3", 8, 5, queue="b", at=63)
    result = simulate(teams(queueingStrategy="StrictFIFO"), *history, *waiting)
    assert 105 < by_name(result["workloads"])["b2"]["admittedAt"] / 60 < 125
    assert result["summary"]["atRest"]


def test_a_strict_queue_that_was_long_unused_does_not_keep_the_binder_busy(monkeypatch):
    steps, step = count(), Binder.step

    def counted(*arguments):
        assert next(steps) < 1000
        return step(*arguments)

    monkeypatch.setattr(Binder, "step", counted)
    jobs = (work(f"{team}{index}", 8, 10, queue=team, at=60) for team in "ab" for index in range(2))
    assert order(teams(queueingStrategy="StrictFIFO"), *jobs) == ["a0", "b0", "a1", "b1"]


def test_a_release_wakes_few_however_many_users_wait():
    def refusals(users):
        jobs = [of_user(work(f"j{index}", 8, 1 + index % 3), f"u{index}") for index in range(users)]
        return sum(record.tag == "refusal" for _, _, record in logged(cluster(count=1, **BY_USER), jobs))

    assert refusals(40) < 5 * refusals(10)


def test_nothing_is_written_while_nothing_changes():
    entries = logged(
        teams(), work("a1", 8, None, queue="a"), work("a2", 8, 5, queue="a"), work("b2", 8, 5, queue="b", at=1)
    )
    assert max(at for _, at, _ in entries) < 120


def test_a_queue_that_begins_to_share_counts_what_runs():
    scene = teams(admissionScope={})
    edit = updated(named(scene, "ClusterQueue"), 10, **BY_USAGE)
    assert order(scene, edit, work("a1", 8, 120, queue="a"), contest(200))[-2:] == ["b2", "a2"]


def test_users_share_one_queue_by_their_decayed_usage():
    jobs = [of_user(work(f"ann{index}", 8, 30), "ann") for index in range(3)]
    jobs += [of_user(work(f"bob{index}", 8, 10, at=1), "bob") for index in range(4)]
    assert order(cluster(count=1, **BY_USER), jobs) == ["ann0", "bob0", "bob1", "bob2", "ann1", "bob3", "ann2"]


def test_users_have_weights_and_work_with_no_user_counts_together():
    spec = {"policies": {"queueOrder": {"name": "FairShareByLabel", "args": {"label": "user", "weights": {"ann": 3}}}}}
    jobs = [of_user(work(f"ann{index}", 1, None), "ann") for index in range(8)] + [
        work(f"nob{index}", 1, None) for index in range(8)
    ]
    assert sorted(name[:3] for name in order(cluster(count=1, **spec), jobs)) == ["ann"] * 6 + ["nob"] * 2


def test_users_share_within_the_local_queue_whose_turn_it_is():
    asked = [("a", "ann"), ("a", "bob"), ("b", "cat")]
    jobs = [of_user(work(f"{user}{index}", 1, None, queue=team), user) for team, user in asked for index in range(8)]
    assert sorted(name[:3] for name in order(teams(**BY_USER), jobs)) == ["ann"] * 2 + ["bob"] * 2 + ["cat"] * 4


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_kueue_s_own_objects_load_and_convert(version, tmp_path):
    scene = teams(weight=2)
    for each in scene:
        each["apiVersion"] = each["apiVersion"].replace("moorage.dev/v1", f"kueue.x-k8s.io/{version}")
    converted = convert([write(tmp_path / "kueue.json", scene)]).objects
    for objects in scene, converted:
        assert order(objects, work("a1", 8, 120, queue="a"), contest(200))[-2:] == ["b2", "a2"]


@pytest.mark.parametrize("seed", range(5))
def test_the_mean_is_the_one_that_kueue_s_samples_come_to(seed):
    random, half_life, interval = Random(seed), 3600, 300
    share, sampled, consumed = 1 - 0.5 ** (interval / half_life), 0.0, Consumed(id="q|a", at=0)
    for _ in range(20):
        held, samples = random.randrange(9), random.randint(1, 30)
        for _ in range(samples):
            sampled = (1 - share) * sampled + share * held
        at = consumed.at + samples * interval * 1000
        used = used_at(Consumed(id="q|a", at=consumed.at, used=consumed.used, held={GPU: held}), at, half_life)
        consumed = Consumed(id="q|a", at=at, used=used)
        assert used.get(GPU, 0) == pytest.approx(sampled)
