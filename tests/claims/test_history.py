"""The audit stream says which devices there are and who has them, and an export replays that."""

import msgspec
import pytest

from moorage.events import audit
from tests.auditor.support import name_of
from tests.claims import objects as claims
from tests.claims.objects import DRIVER, asking, gpu, making, using, wanting
from tests.claims.support import QUOTA, being, devices_by_pod, mapped
from tests.conformance.differential.devices import generate
from tests.placement.support import explain
from tests.simulator.support import GPU, flavor, job, node, pod, pod_group, queues, simulate
from tests.whatif.support import HOUR, audited, decisions, exported, timed

SECRET = {"config": [{"opaque": {"driver": DRIVER, "parameters": {"password": "swordfish"}}}]}
CONFIG = mapped(claims.mapping())
CLUSTER = [
    node("n0", 16),
    claims.slice_of("n0", [*(gpu(index, type="whole") for index in range(5)), gpu(9, shared=True, type="shared")]),
    claims.device_class("gpu", being("type", "whole"), extendedResourceName=GPU, **SECRET),
    claims.template("one", asking(**SECRET)),
    flavor("f"),
    queues("q", {"f": {"cpu": 16, QUOTA: 9, GPU: 9}}),
]
WORK = [
    claims.device_class("share", being("type", "shared")),
    claims.template("share", asking(wanting(of="share", memory="30Gi"))),
    claims.claim("named"),
    job("train", "q", 2, template=making("one"), runtime="2h"),
    pod_group("serve", "q", 2, spec=using("named"), runtime="3h", submit="1m"),
    pod("plugin", gpus=1, queue="q", runtime="4h", submit="2m"),
    pod("notebook", spec=making("share"), runtime="5h", submit="3m"),
    pod("second", spec=making("share"), submit="70m"),
    job("large", "q", 5, template=making("one"), runtime="1h", submit="80m"),
]


def test_events_carry_devices_and_no_opaque_parameters():
    events = audited(CLUSTER, *WORK, config=CONFIG)

    told = [each for each in events if each.subject == "default/pod/notebook" and name_of(each) in ("placed", "bound")]
    share = {"driver": DRIVER, "pool": "n0", "device": "gpu-9", "consumed_capacity": {"memory": "30Gi"}}
    assert [each.data.devices for each in told] == [
        (audit.Device(claim="gpu", request="gpu", device_class="share", **share),)
    ] * 2
    assert {"ResourceSlice", "DeviceClass"} <= {each.data.kind for each in events if name_of(each) == "changed"}
    assert b"swordfish" not in msgspec.json.encode(events)


@pytest.mark.parametrize("since", [0, HOUR])
def test_an_export_replays_the_same_history(since):
    events = audited(CLUSTER, *WORK, config=CONFIG)
    export = exported(events, since)

    replayed = audited(export.documents, start=since, config=CONFIG)

    assert decisions(replayed, since) == decisions(events, since)
    assert decisions(events)["large"][0][:2] == ("admitted", 4 * HOUR + 120)
    later = devices_by_pod(simulate(export.documents, config=CONFIG, until=f"{4 * HOUR - since}s"))
    assert {name: len(each) for name, each in later.items()} == {"plugin": 1, "notebook": 1}
    assert [each for each in export.losses if "devices" in each] == []


def test_a_template_that_was_replaced_is_exported_as_two():
    larger = claims.template("one", asking(wanting(3)), meta=timed(update="1h"))
    pods = pod("early", spec=making("one")), pod("late", spec=making("one"), submit="2h")

    result = simulate(exported(audited(CLUSTER, larger, *pods)).documents)

    assert {name: len(each) for name, each in devices_by_pod(result).items()} == {"early": 1, "late": 3}


@pytest.mark.parametrize("seed", range(3))
def test_exported_slices_classes_and_claims_give_the_same_answers(seed):
    def answers(objects):
        return {name: [each["feasible"] for each in one["nodes"]] for name, one in explain(objects).items()}

    # No pod is bound, since there is no node yet. Without a pod, an allocated claim is not in history.
    objects = [each for each in generate(seed).objects if "status" not in each or each["kind"] == "Node"]
    events = audited([each for each in objects if each["kind"] != "Node"])
    nodes = [each for each in objects if each["kind"] == "Node"]

    assert answers(nodes + exported(events).documents) == answers(objects)
