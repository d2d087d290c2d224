"""The flavor assigner alone: the order of tenants, and what it does while requests are unanswered."""

from moorage.config.settings import Settings
from moorage.events import facts
from moorage.events.admissions import Template
from moorage.events.decisions import Refusal
from moorage.events.records import delete, put
from moorage.events.work import Awaited, Deferred, Nomination
from moorage.flavor_assigner.core import FlavorAssigner
from tests.quota.support import FAIR, Books, cpus, queue, shape
from tests.simulator.support import cohort


class Desk(Books):
    def __init__(self, *manifests, **options):
        super().__init__(*manifests, **options)
        self.assigner = FlavorAssigner(self.state, Settings(queueing=self.queueing), 0)
        self.requests = {}

    def submit(self, name, queue, cpu=1, priority=0):
        pods = shape(queue, {"cpu": cpu}, priority=priority)
        fields = {"generation": 1, "template": Template(1), "count": 1, "suspended": True}
        self.write(put(facts.Job(id=name, name=name, shape=pods, created=next(self.clock), **fields)))
        return name

    def step(self, *nominated):
        """What is sent, in order: each workload with the names of its plans, or "deferred"."""
        inbox = [Nomination(workload=id, attempt=0, offset=self.state.offset) for id in nominated]
        sent = []
        for work in self.assigner.step(0, inbox).work:
            if isinstance(work, Deferred):
                sent.append(f"{work.workload} deferred")
            elif isinstance(work, Awaited):
                self.awaited = work.workload
            else:
                self.requests[work.workload] = work
                sent.append(f"{work.workload} {','.join(plan.name for plan in work.plans) or 'refused'}")
        return sent

    def commit(self, id):
        self.admit(self.state.pending[id], self.requests[id].plans[0])

    def refuse(self, id):
        key, offset = self.state.pending[id].class_key, self.state.offset
        self.write(put(Refusal(id=key, judged_at=offset, reason="WaitingForQuota", message="")))


def test_queues_take_turns_and_those_that_need_not_borrow_go_first():
    desk = Desk(queue("x", 0, cohort="all"), queue("y", 9, cohort="all"), queue("alone", 1))
    ids = [desk.submit("x1", "x", priority=9), desk.submit("x2", "x"), desk.submit("y1", "y"), desk.submit("y2", "y")]
    assert desk.step(*ids) == ["y1 a", "x1 a", "y2 a", "x2 a"]
    assert desk.step(desk.submit("solo", "alone")) == ["solo a"]
    assert {request.owner for request in desk.requests.values()} == {"cohort/all", "alone"}
    assert desk.step() == []


def test_under_fair_sharing_the_lowest_share_goes_first_at_each_level():
    members = [queue(name, 0, cohort="east") for name in "xy"]
    desk = Desk(
        cohort("all", cpus(a=20)), cohort("east", parent="all"), *members, queue("z", 0, cohort="all"), queueing=FAIR
    )
    desk.run("running", "x", 1)
    assert desk.step(desk.submit("x1", "x", 2, priority=9), desk.submit("y1", "y", 2), desk.submit("z1", "z", 4)) == [
        "y1 a",
        "z1 a",
        "x1 a",
    ]


def test_a_tree_waits_for_a_head_that_has_not_been_nominated():
    desk = Desk(queue("x", 0, cohort="all"), queue("y", 1, cohort="all"))
    desk.submit("owner", "y")
    assert desk.step(desk.submit("borrower", "x")) == ["borrower deferred"]
    assert desk.step() == []
    assert desk.step("owner") == ["owner a"]
    desk.commit("owner")
    assert desk.step() == ["borrower refused"]


def test_a_tree_moves_on_when_the_head_that_it_waits_for_is_deleted():
    desk = Desk(queue("x", 0, cohort="all"), queue("y", 1, cohort="all"))
    desk.submit("owner", "y")
    desk.step(desk.submit("borrower", "x"))
    desk.write(delete(facts.Job, "owner"))
    assert desk.step() == ["borrower a"]


def test_what_fails_only_for_an_assumed_plan_is_deferred_and_keeps_its_quota():
    desk = Desk(cohort("all", cpus(a=10)), *(queue(name, 0, cohort="all") for name in "xyz"))
    ids = desk.submit("first", "x", 4), desk.submit("second", "y", 8), desk.submit("third", "z", 3)
    assert desk.step(*ids) == ["first a", "second deferred", "third deferred"]
    desk.refuse("first")
    assert desk.step() == ["second a"]


def test_the_binder_is_told_of_the_lowest_request_that_deferred_work_still_waits_for():
    desk = Desk(cohort("all", cpus(a=10)), *(queue(name, 0, cohort="all") for name in "xyz"))
    desk.step(desk.submit("low", "x", 4), desk.submit("middle", "y", 3, priority=1))
    assert (desk.step(desk.submit("high", "z", 8, priority=2)), desk.awaited) == (["high deferred"], "low")
    desk.refuse("low")
    assert (desk.step(), desk.awaited) == ([], "middle")


def test_nobody_is_evicted_and_no_flavor_is_lost_for_an_assumed_plan():
    desk = Desk(queue("x", 2, within="LowerPriority"), queue("y", cpus(a=2, b=9)))
    desk.run("low", "x", priority=-1)
    assert desk.step(desk.submit("x1", "x"), desk.submit("x2", "x")) == ["x1 a", "x2 deferred"]
    assert desk.step(desk.submit("y1", "y", 2), desk.submit("y2", "y")) == ["y1 a,b", "y2 deferred"]
    desk.commit("x1")
    desk.commit("y1")
    assert sorted(desk.step()) == ["x2 a", "y2 b"]
    assert desk.requests["x2"].plans[0].victims == ("low",)


def test_assumed_plans_count_towards_the_order_of_flavors():
    x = queue("x", cpus(a=1, b=1), cohort="all", flavorAssignmentStrategy="MinimizeBorrowing")
    desk = Desk(x, cohort("all", cpus(a=9, b=9)))
    assert desk.step(desk.submit("one", "x"), desk.submit("two", "x")) == ["one a,b", "two b,a"]


def test_assumed_plans_behind_it_in_its_own_queue_do_not_count_against_it():
    desk = Desk(queue("x", 1))
    assert desk.step(desk.submit("low", "x")) == ["low a"]
    assert desk.step(desk.submit("high", "x", priority=1)) == ["high a"]


def test_a_repeated_nomination_is_requested_again():
    desk = Desk(queue("x", 1))
    assert desk.step(desk.submit("one", "x")) == desk.step("one") == ["one a"]


def behind_a_strict_head(**policy):
    desk = Desk(queue("x", 4, cohort="all", queueingStrategy="StrictFIFO", **policy), queue("y", 1, cohort="all"))
    desk.run("running", "x", 2)
    assert desk.step(desk.submit("head", "x", 4)) == ["head refused"]
    desk.refuse("head")
    return desk


def test_a_refused_strict_head_keeps_its_quota_from_borrowers():
    desk = behind_a_strict_head()
    assert desk.step(desk.submit("borrower", "y", 2), desk.submit("modest", "y")) == ["borrower refused", "modest a"]
    request = desk.requests["borrower"]
    assert request.passed_over == (("", "the cohort's unused quota is held for the head of StrictFIFO ClusterQueue x"),)
    assert request.shortfalls == ()


def test_a_strict_head_that_can_always_reclaim_keeps_nothing():
    desk = behind_a_strict_head(reclaim="Any")
    assert desk.step(desk.submit("borrower", "y", 2)) == ["borrower a"]
