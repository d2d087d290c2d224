"""Many reservations at once."""

from moorage.state.outlook import Outlook
from tests.benchmarks.command_inputs import blocked_queues
from tests.query.support import parsed


def test_what_a_node_must_keep_is_found_from_its_own_reservations_alone(monkeypatch):
    compared, end_of = [], Outlook.end_of
    monkeypatch.setattr(Outlook, "end_of", lambda self, other: compared.append(None) or end_of(self, other))
    parsed("get workloads", *blocked_queues(queues := 20))
    # Each search looks at every other reservation once, and not at every pair of them.
    assert 0 < len(compared) <= queues**2
