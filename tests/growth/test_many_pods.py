"""A pod that ends costs the same however many its workload has, and a large workload fares as a small one does."""

from operator import attrgetter
from random import Random
from types import SimpleNamespace

import msgspec
import pytest

from moorage.events.admissions import Admission, AdmissionPart
from moorage.events.records import Record, put
from moorage.kinds.members import Members
from moorage.state.fold import State
from tests.benchmarks.backlogs import GANGS
from tests.growth.support import all_is, calls, records, run
from tests.simulator.support import dies, flavor, job, node, pod_group, queues, simulate


def folded(log):
    state = State()
    for offset, record in enumerate(log):
        state.apply(offset, record)
    return state


@pytest.mark.parametrize("case", GANGS)
def test_each_pod_costs_as_many_calls_in_a_larger_workload(case):
    run(case, 4)
    assert calls(case, 320) < 2.1 * calls(case, 160)


@pytest.mark.parametrize("case", ["pods-job", "pods-group", "pods-replaced"])
def test_only_a_few_records_of_an_admission_are_large(case):
    facts = [each.fact for each in records(case, 400) if isinstance(each.fact, Admission | AdmissionPart)]
    sizes = sorted(map(len, map(msgspec.json.encode, facts)))
    assert len(sizes) > 50
    # A page of succeeded pods, or the start of one, is the most that any of the others has.
    assert sizes[-4] < (2000 if case == "pods-group" else 700)


@pytest.mark.parametrize("case", ["pods-job", "pods-group"])
def test_no_part_outlasts_its_admission(case):
    log = records(case, 80)
    assert any(isinstance(each.fact, AdmissionPart) for each in log)
    assert not folded(log).admission_parts


@pytest.mark.parametrize("case", ["pods-indexed", "pods-group"])
def test_a_compacted_log_gives_the_same_admission_and_occupants_in_any_order(case):
    log, random = records(case, 80), Random(0)
    ends = [at + 1 for at, each in enumerate(log) if isinstance(each.fact, Admission) and each.fact.apart]
    for end in ends[5::14]:
        live, latest = folded(log[:end]), {(each.tag, each.id): each for each in log[:end]}
        compacted = [each for each in latest.values() if each.fact]
        replayed = folded(random.sample(compacted, len(compacted)))
        assert replayed.admissions == live.admissions
        assert replayed.occupants == live.occupants
        [admission] = live.admissions.values()
        assert len(live.occupants) == admission.count < 80


def test_an_outdated_record_whose_parts_have_gone_does_not_stop_a_replay():
    head = next(e.fact for e in reversed(records("pods-group", 80)) if isinstance(e.fact, Admission) and e.fact.apart)
    assert folded([put(head)]).admissions[head.id].grants == head.grants
    assert not folded([put(head), Record("admission", head.id, None)]).admissions


def troubled(seed):
    """A large workload's pods end one by one, while nodes die under it and other work waits for what it gives back."""
    random, size = Random(seed), 40
    objects = [flavor("f"), *queues("q", {"f": {"cpu": 46}}), *(node(f"n{index}", 4) for index in range(12))]
    objects += (dies(f"n{index}", f"{random.randint(20, 300)}s") for index in random.sample(range(12), 2))
    seconds = [f"{random.randint(30, 400)}s" for _ in range(2 * size)]
    if seed % 4 == 3:
        objects += (pod_group("w", "q", 1, size=size, first=at, runtime=seconds[at]) for at in range(size))
    else:
        spec = {"completions": random.choice([size, 2 * size])} | ({"completionMode": "Indexed"} if seed % 2 else {})
        timed = {"annotations": {"moorage.dev/simulate-runtimes": ",".join(seconds)}}
        objects.append(job("w", "q", size, spec=spec, meta=timed))
    return objects + [job(f"j{index}", "q", random.randint(1, 8), runtime="3m", submit="1s") for index in range(8)]


@pytest.mark.parametrize("seed", range(12))
def test_a_workload_fares_the_same_whether_it_counts_as_large_or_not(seed):
    with all_is("small"):
        plain = simulate(*troubled(seed))
    with all_is("large"):
        assert simulate(*troubled(seed)) == plain


@pytest.mark.parametrize("seed", range(3))
def test_selections_follow_the_pods(seed):
    random, members, left_out = Random(seed), Members(), ()
    is_ready, rank = attrgetter("ready"), attrgetter("rank")
    for _ in range(1500):
        uid = f"p{random.randrange(26)}"
        pod = SimpleNamespace(id=uid, ready=random.random() < 0.5, rank=random.choice([None, *range(5)]))
        members.put(uid, pod if random.random() < 0.65 else None)
        left_out = (*left_out, uid) if random.random() < 0.8 else left_out[1:3]
        ready = {uid: pod for uid, pod in members.items() if pod.ready}
        ranked = sorted((pod.rank, uid) for uid, pod in members.items() if pod.rank is not None)
        assert members.where(is_ready) == ready
        assert members.besides(left_out, is_ready) == {uid: pod for uid, pod in ready.items() if uid not in left_out}
        assert sorted((key, uid) for key, pods in members.by(rank).items() for uid in pods) == ranked
        assert list(members.descending(rank)) == [members[uid] for _, uid in reversed(ranked)]
