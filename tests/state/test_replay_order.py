"""A compacted log gives its facts in another order, and every process must still reach the same conclusions."""

from itertools import permutations

from msgspec.structs import replace

from moorage.events.admissions import Admission
from moorage.events.decisions import Refusal
from moorage.events.records import put
from moorage.state.fold import State
from moorage.state.ranks import SlotMap
from tests.simulator.support import flavor, job, logged, node, pod_group, queues

QUEUE = flavor("f"), queues("q", {"f": {"cpu": 9}})


def folded(records):
    state = State()
    for offset, record in enumerate(records):
        state.apply(offset, record)
    return state


def in_every_order_of_pods(*objects):
    latest = {(record.tag, record.id): record for _, _, record in logged(*objects) if record.fact}
    pods = [record for record in latest.values() if record.tag == "pod"]
    others = [record for record in latest.values() if record.tag != "pod"]
    return [folded([*others, *order]) for order in permutations(pods)]


def test_an_incomplete_group_of_mixed_shapes_has_one_class():
    group = pod_group("g", "q", 1, 1, size=3) + pod_group("g", "q", 1, 2, size=3, first=1)
    first, second = (state.pending["group/default/g"] for state in in_every_order_of_pods(node("n"), *QUEUE, group))
    assert "waiting for all its 3 pods" in first.problem
    assert replace(first, since=0) == replace(second, since=0)


def test_a_running_group_gives_the_same_answers():
    def answers(state):
        workload = state.workloads["group/default/g"]
        [grant], [slots] = workload.admission.grants, workload.admission.slots
        slot_map = SlotMap(state, state.occupants, grant, replace(slots, nodes=()), workload.pods.values())
        return workload.kind.started(workload).name, workload.oldest_living.name, slot_map.occupied

    first, second = map(answers, in_every_order_of_pods(node("a", 1), node("b", 1), *QUEUE, pod_group("g", "q", 2)))
    assert first == second


def test_an_adoption_clears_a_refusal_that_was_judged_while_the_work_could_not_be_evicted():
    records = [
        record for _, _, record in logged(node("n", 1), *QUEUE, job("runs", "q"), job("waits", "q", submit="1s"))
    ]
    admission = [record.fact for record in records if isinstance(record.fact, Admission)][-1]
    refusal = [record.fact for record in records if isinstance(record.fact, Refusal)][-1]
    state = folded(record for record in records if record.tag not in ("admission", "refusal"))
    state.apply(state.offset + 1, put(replace(refusal, judged_at=state.offset)))
    assert refusal.id in state.active_refusals
    state.apply(state.offset + 1, put(replace(admission, adopted=True)))
    assert refusal.id not in state.active_refusals
