"""What the binder does for each proposal must not grow with the backlog."""

from moorage.binder.transaction import Transaction
from tests.backfill.support import cluster, starts, work
from tests.simulator.support import job


def test_work_that_can_never_fit_is_not_looked_at_for_each_proposal(monkeypatch):
    asked, is_admitted = [], Transaction.is_admitted
    monkeypatch.setattr(Transaction, "is_admitted", lambda self, id: asked.append(id) or is_admitted(self, id))
    hopeless = [work(f"large-{index}", 9, 10, 20) for index in range(100)]
    small = [job(f"small-{index}", "q", 1, None, submit="1m") for index in range(100)]
    assert starts(cluster(2), hopeless, small, until="2m")["small-99"] == 1
    assert len(asked) < len(hopeless) * len(small) / 2
