"""Each check of reservations passes on a small scene, and fails once the code that it guards is taken out."""

from moorage.binder.commit.backfill import Backfill
from moorage.solver.reserved_room import ReservedRoom
from tests.faults.scenes import broken_in_scene, restart
from tests.simulator.support import flavor, job, node, queues

LIMIT = "moorage.dev/max-exec-time-seconds"
CLUSTER = [
    node("n", 8, 2**30, labels={"pool": "a"}),
    flavor("a", nodeLabels={"pool": "a"}),
    queues("q", {"a": {"cpu": 8}}, queueingStrategy="Backfill"),
]


def test_work_that_delays_a_reservation_is_caught(monkeypatch):
    running = job("running", "q", 4, labels={LIMIT: "100"}, runtime="90s")
    scene = [*CLUSTER, running, job("head", "q", 8, submit="5s", runtime="1s"), job("long", "q", submit="15s")]
    assert broken_in_scene(monkeypatch.setattr, scene, [restart]) is None
    monkeypatch.setattr(ReservedRoom, "binding", lambda *_: [])
    assert broken_in_scene(monkeypatch.setattr, scene, [restart]) == "backfill"


def test_blocked_work_with_no_reservation_is_caught(monkeypatch):
    scene = [*CLUSTER, job("running", "q", 4), job("head", "q", 8, submit="5s")]
    assert broken_in_scene(monkeypatch.setattr, scene, []) is None
    monkeypatch.setattr(Backfill, "_first", lambda *_: None)
    assert broken_in_scene(monkeypatch.setattr, scene, []) == "backfill"
