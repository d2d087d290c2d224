"""What the LocalQueue's status lets somebody see who has rights in one namespace, against what an admin sees."""

import msgspec
import pytest
from msgspec.structs import replace

from moorage.cli.get_tables import queue_sections
from moorage.events.writes import SetStatus
from moorage.model.controllers import Job
from moorage.model.errors import BadInput
from moorage.model.pods import Pod
from moorage.model.queue_status import LocalQueueStatus
from moorage.model.queues import LocalQueue
from moorage.query.explain import Explainer
from moorage.query.listed import listed_queues
from moorage.query.queues import queue_reports
from moorage.query.snapshot import Snapshot
from tests.backfill.support import cluster, nodes, queue, work
from tests.budgets.support import gpu_hours, local_queue
from tests.estimates.test_status import until
from tests.pipeline.world import scenario
from tests.query.support import moorage, parsed, printed, rows
from tests.query.test_sources_agree import now, without_log
from tests.simulator.operators import job_set, replicated
from tests.simulator.support import GPU, flavor, job, pod_group

BY_USAGE = {"admissionMode": "UsageBasedAdmissionFairSharing"}
SHARED = [
    nodes(2),
    flavor("f"),
    queue("q", 8, cohortName="all", budgets=[gpu_hours(900)], admissionScope=BY_USAGE),
    queue("lender", 8, cohortName="all"),
    local_queue("ours", [gpu_hours(100)], namespace="team"),
    local_queue("secret", [gpu_hours(200)], namespace="other"),
    work("runs", 8, None, 60, queue="ours", namespace="team"),
    work("secret-runs", 4, None, 30, queue="secret", namespace="other"),
    work("secret-waits", 8, 5, 30, at=1, queue="secret", namespace="other"),
    work("waits", 4, 5, 30, at=2, pods=2, queue="ours", namespace="team"),
]


def both_views(world):
    written = {each.object.name: each.status for each in world.writes if isinstance(each, SetStatus)}
    statuses = {"team/ours": msgspec.convert(written["ours"], LocalQueueStatus)}
    state = without_log(world, (Job, Pod, LocalQueue))
    own = Snapshot(state, [], world.settings, "team", now(world), whole=False, statuses=statuses)
    return own, Snapshot(world.state, [], world.settings, "team", now(world), whole=True)


def without_amounts(budgets):
    """A status has them as of its last write."""
    return sorted((each.queue, each.size, round(each.spent + each.committed, 3)) for each in budgets)


def test_position_start_quota_share_and_budgets_are_the_admins():
    @scenario(SHARED)
    async def _(world):
        await until(world, 3)
        own, whole = (Explainer(each).named("job", "waits") for each in both_views(world))
        (mine,), (true,) = own.workloads, whole.workloads
        assert (mine.position, mine.latest_start, mine.gpus) == (true.position, true.latest_start, 8)
        assert (mine.position, own.cluster_queue.weighted_share, own.cluster_queue.quotas[0].usage) == (2, 250, "12")
        assert own.cluster_queue == whole.cluster_queue
        assert without_amounts(mine.budgets) == without_amounts(true.budgets) == [("q", 900, 14), ("team/ours", 100, 8)]
        assert [each.of for each in mine.fair_sharing] == ["team/ours"]


def test_get_queues_gives_the_cluster_queue_whole_and_no_name_of_another_namespace():
    @scenario(SHARED)
    async def _(world):
        await until(world, 3)
        own, whole = both_views(world)
        (mine,), true = listed_queues(own), next(each for each in queue_reports(whole) if each.name == "q")
        assert replace(mine, budgets=(), fair_sharing=()) == replace(true, budgets=(), fair_sharing=())
        text = "\n".join(queue_sections([mine], own))
        assert ["team/ours", "q", "1", "1", "8", GPU] in rows(text)
        assert ("ClusterQueue q" in text, "LocalQueue team/ours" in text, "secret" in text) == (True, True, False)


def test_gpus_are_counted_for_all_pods_in_every_state_and_kind():
    held = {"meta": {"annotations": {"moorage.dev/hold": "true"}}}
    work_of_each_kind = (
        job("runs", "q", 2, gpus=4),
        job("waits", "q", 3, gpus=8),
        job("held", "q", 2, gpus=1, **held),
        job("none", "q"),
        pod_group("group", "q", 5, gpus=2),
        job_set("set", replicated("a", 2, gpus=3), replicated("b", 1, gpus=1)),
    )
    found = parsed("get workloads --at 1s", cluster(1), *work_of_each_kind)["workloads"]
    expected = {"runs": 8, "waits": 24, "held": 2, "none": 0, "group": 10, "set": 7}
    assert {each["name"]: each["gpus"] for each in found} == expected
    assert "GPUS" not in printed("get workloads", cluster(1), job("none", "q"))


def test_at_answers_as_of_a_simulated_time():
    scene = cluster(1), work("first", 8, 30, 60), work("second", 8, None, 30, at=10)

    def states(options):
        return {each["name"]: each["state"] for each in parsed(f"get workloads {options}", *scene)["workloads"]}

    assert states("--at 5m") == {"first": "Admitted"}
    assert states("--at 35m") == {"second": "Admitted"}
    assert states("--at 45m --default-runtime 10m") == {}
    (second,) = parsed("explain job/second --at 20m", *scene)["workloads"]
    assert (second["ageSeconds"], second["latestStart"]) == (600, "2024-01-01T01:00:00Z")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("--at 1h", "needs -f"), ("-f x --at soon", "--at"), ("-f x --default-runtime 1h", "needs --at")],
)
def test_a_misuse_of_at_is_named(arguments, cause):
    with pytest.raises(BadInput, match=cause):
        moorage("explain", *arguments.split())
