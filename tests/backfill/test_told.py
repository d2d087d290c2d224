"""Reservations in `explain`, the audit stream and `export`."""

import pytest

from moorage.events import audit
from moorage.model.controllers import Job
from moorage.model.pods import Pod
from moorage.model.queues import LocalQueue
from moorage.query.explain import Explainer
from moorage.query.snapshot import Snapshot
from moorage.watcher.core import Watcher
from tests.backfill.support import cluster, work
from tests.pipeline.world import scenario
from tests.query.test_sources_agree import answers, now, without_log
from tests.simulator.operators import kubeflow
from tests.simulator.support import flavor, job, node, pod, queues
from tests.whatif.support import START, audited, decisions, exported

RUNNING, HEAD = work("running", 8, 100, 101), work("head", 8, 60, at=1, pods=2)


def test_every_source_says_who_has_the_reservation_and_whom_it_holds_back():
    @scenario(cluster(2), RUNNING, HEAD, work("long", 1, 5, 600, at=2), pod("plain", gpus=1, submit="2m"))
    async def _(world):
        world.start()
        await world.loop.rest(600)
        rebuilt = without_log(world, Watcher.watches(world.settings))
        own = answers(world, without_log(world, (Job, Pod, LocalQueue)), whole=False)[0]
        for reports in answers(world, world.state)[0], answers(world, rebuilt)[0], own:
            head, long = reports["default", "head"], reports["default", "long"]
            assert "room is reserved for it, and it starts by 2024-01-01T01:41:00Z" in head.message
            assert long.message.endswith(
                "ClusterQueue q, and it may take 10h to run and stop, which is too long to go first"
            )
            assert (head.message_now, long.message_now, long.admission) == (None, None, None)
        for state in world.state, rebuilt:
            [plain] = (
                Explainer(Snapshot(state, [], world.settings, None, now(world), whole=True)).named("pod", "plain").pods
            )
            assert plain.message.endswith("only work with a limit on its run time may use it meanwhile")


def test_the_audit_stream_has_each_promise_and_its_withdrawal():
    events = audited(
        cluster(2), work("endless", 8, None), work("short", 8, 5, 10), HEAD, work("long", 1, 5, at=9), until="30h"
    )
    told = [each for each in events if isinstance(each, audit.Promised | audit.Unpromised)]
    assert [(type(each), each.subject, round(each.time.timestamp() - START)) for each in told] == [
        (audit.Promised, "default/job/head", 60),
        (audit.Unpromised, "default/job/head", 86460),
    ]
    assert (told[0].data.starts_by, told[0].data.flavors, sorted(told[0].data.nodes)) == (None, ("f",), ["n0", "n1"])
    [timed] = (each for each in audited(cluster(2), RUNNING, HEAD) if isinstance(each, audit.Promised))
    assert timed.data.starts_by.timestamp() - START == 101 * 60


@pytest.mark.parametrize(
    "other",
    [
        work("other", 1, 5, at=2, spec={"activeDeadlineSeconds": 600}),
        work("other", 1, 5, 98, at=2, grace=2),
        pod("other", None, gpus=1, queue="q", submit="2m", runtime="5m", spec={"activeDeadlineSeconds": 600}),
    ],
    ids=["Job's deadline", "grace period", "pod's deadline"],
)
def test_an_export_has_the_limits_that_decided_who_went_first(other):
    events = audited(cluster(2), RUNNING, HEAD, other)
    assert decisions(audited(exported(events).documents)) == decisions(events)


def test_a_kubeflow_jobs_deadline_is_its_limit_in_a_simulation_and_in_an_export():
    other = kubeflow("PyTorchJob", "other", replicas={"Master": 1}, submit="2m", runtime="9h")
    other["spec"]["runPolicy"] = {"activeDeadlineSeconds": 600}
    cpus = node("n", 8), flavor("f"), queues("q", {"f": {"cpu": 8}}, queueingStrategy="Backfill")
    running = job("running", "q", cpu=4, runtime="100m", spec={"activeDeadlineSeconds": 7000})
    events = audited(*cpus, running, job("head", "q", cpu=8, submit="1m", runtime="1m"), other)
    assert [step[:2] for step in decisions(events)["other"]] == [("admitted", 120), ("released", 750)]
    assert decisions(audited(exported(events).documents))["other"][0] == decisions(events)["other"][0]
