import pytest

from moorage.events.facts import Job
from tests.auditor.scenario import Scenario
from tests.live.cluster import Cluster
from tests.simulator.support import flavor, job, logged, node, pod, pod_group, queues

DAY_OF_WORK = [
    node("n", 8),
    flavor("f", costPerHour={"cpu": "100m"}),
    queues("a", {"f": {"cpu": 2}}, cohortName="all"),
    queues("b", {"f": {"cpu": 2}}, cohortName="all", preemption={"reclaimWithinCohort": "Any"}),
    job("borrower", "a", pods=2, cpu=2, runtime="2h"),
    job("owner", "b", cpu=2, submit="1h", runtime="1h"),
    job("alike", "a", cpu=3, submit="150m", runtime="1h", copies=2),
    job("late-alike", "a", cpu=3, submit="3h", runtime="1h"),
    pod("low", 8, priority=0, submit="10h"),
    pod("high", 8, priority=10, submit="11h", runtime="1h"),
    pod_group("ring", "b", 1, size=2, submit="23h", runtime="30m"),
    pod_group("ring", "b", 1, size=2, first=1, submit="23h", runtime="3h"),
    pod("forever", 1, queue="a", submit="25h"),
]


@pytest.fixture(scope="module")
def history(shared_control_plane, kafka, tmp_path_factory):
    """The scenario, played to its end. Moorage still runs."""
    folder = tmp_path_factory.mktemp("history")
    cluster, scenario = Cluster(shared_control_plane, folder), Scenario(kafka, f"{folder.name}.", folder)
    try:
        scenario.play(cluster)
        yield scenario
    finally:
        cluster.stop()


@pytest.fixture(scope="session")
def log():
    """The simulator's `state` for DAY_OF_WORK, as (offset, time, record). It begins at midnight."""
    entries = logged(*DAY_OF_WORK)
    start = min(record.fact.created for _, _, record in entries if isinstance(record.fact, Job))
    return [(offset, start + at, record) for offset, at, record in entries]
