"""What `explain`, the audit stream and `export` say of work that asks by ProvisioningRequest."""

import asyncio

import pytest

from moorage.events import audit
from moorage.model.controllers import Job
from moorage.model.pods import Pod
from moorage.model.provisioning_requests import REQUEST_KINDS
from moorage.model.queues import LocalQueue
from moorage.watcher.core import Watcher
from tests.auditor.support import name_of
from tests.binder.test_provisioning_requests import QUEUE, answer, asking, begin, pooled, requests
from tests.pipeline.world import scenario
from tests.query.test_sources_agree import answers, without_log
from tests.simulator.support import by_name, job, pod_group, simulate
from tests.whatif.support import audited, exported

OWN = {"annotations": {"provreq.kueue.x-k8s.io/ValidUntilSeconds": "60"}}


def said(world):
    """The states and messages that the log, the whole cluster and one namespace give."""
    kinds = set(Watcher.watches(world.settings)).difference(REQUEST_KINDS)
    sources = (
        (world.state, True),
        (without_log(world, kinds), True),
        (without_log(world, (Job, Pod, LocalQueue)), False),
    )
    reports = (answers(world, state, whole=whole)[0]["default", "j"] for state, whole in sources)
    return {(each.state, each.message) for each in reports}


@pytest.mark.parametrize("work", [job("j", "q", 2), pod_group("j", "q", 2)], ids=["job", "group"])
def test_every_source_gives_the_request_and_the_autoscalers_last_word(work):
    @scenario(asking(), QUEUE, work)
    async def _(world):
        await begin(world)
        name = requests(world)[0].metadata.name
        answer(world, "Accepted")
        await asyncio.sleep(1)
        reserved = "ClusterQueue q has reserved quota for 2 pods on flavor f"
        assert said(world) == {("Reserved", f"{reserved}; it waits for ProvisioningRequest {name}: no stock")}
        answer(world, "Failed")
        await asyncio.sleep(1)
        failed = f"ProvisioningRequest {name} failed: no stock; it is backing off before it is tried again"
        assert said(world) == {("Pending", failed)}


def test_history_bills_from_when_the_nodes_came_and_its_export_asks_again():
    events = audited(asking(), QUEUE, pooled("n", submit="20m"), job("j", "q", 2, runtime="5m", meta=OWN))
    reserved, admitted = (each for each in events if isinstance(each.data, audit.Admission))
    assert (name_of(reserved), name_of(admitted)) == ("reserved", "admitted")
    assert round((admitted.time - reserved.time).total_seconds()) == 1200
    [name] = admitted.data.provisioning_requests
    assert (name.startswith("j-1-"), reserved.data.provisioning_requests) == (True, (name,))

    documents = exported(events).documents
    [made] = (each for each in documents if each["kind"] == "Job")
    assert made["metadata"]["annotations"]["provreq.moorage.dev/ValidUntilSeconds"] == "60"
    assert by_name(simulate(documents)["workloads"])["j"]["admittedAt"] == pytest.approx(1200, abs=1)
