"""The writes of queueing change only what they name, and only the object that they were meant for."""

import pytest
from msgspec.structs import replace

from moorage.events.admissions import Template
from moorage.events.writes import ClearStartTime, PatchJob, PatchPod
from moorage.kube.client import connect
from moorage.model.taints import Toleration
from tests.kube.objects import job, pod, ref, until, version
from tests.rig.kubernetes import ControlPlane

STAMP = "moorage.dev/admission"
SPOT = Toleration("spot", "Exists", effect="NoSchedule")
SPOT_JSON = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}


@pytest.fixture(scope="module")
def plane(shared_control_plane):
    shared_control_plane.start_controllers("job")
    return shared_control_plane


@pytest.fixture
def created(api):
    return api.create(job())


def current(api, item):
    return api.get(item["kind"], item["metadata"]["name"])


def patch(item, **changes):
    return PatchJob(ref(item), item["metadata"]["generation"], "annotations" in item["metadata"], **changes)


def annotate(api, item, annotations):
    return api.patch("Job", ref(item).name, {"metadata": {"annotations": annotations}})


async def test_a_job_is_started_evicted_restored_and_started_elsewhere(client, api, created):
    async def write(**changes):
        return await client.write(patch(current(api, created), **changes))

    def status():
        return current(api, created)["status"]

    own, spot = Template(3), Template(2, {"pool": "spot"}, (SPOT,))
    assert (await write(annotations={STAMP: "1"}, suspend=False, template=spot)).ok
    await until(lambda: status().get("active") == 2)
    first = api.list("Pod", "default", labelSelector=f"job-name={ref(created).name}")
    assert [(p["spec"]["nodeSelector"], p["spec"]["tolerations"][0]) for p in first] == [
        ({"pool": "spot"}, SPOT_JSON)
    ] * 2

    assert (await write(template=own)).status == 422
    assert (await write(suspend=True)).ok
    await until(lambda: not status().get("active"))
    for _ in range(2):
        assert (await client.write(ClearStartTime(ref(created), current(api, created)["metadata"]["generation"]))).ok
    assert "startTime" not in status()
    assert (await write(annotations={STAMP: None}, template=own)).ok
    restored = current(api, created)
    assert restored["spec"] == created["spec"]
    assert "annotations" not in restored["metadata"]

    assert (await write(annotations={STAMP: "2"}, suspend=False, template=Template(3, {"pool": "owned"}))).ok
    await until(lambda: status().get("active") == 3)
    again = current(api, created)
    assert again["spec"]["template"]["spec"]["nodeSelector"] == {"pool": "owned"}
    assert again["metadata"]["annotations"] == {STAMP: "2"}


async def test_a_job_whose_spec_has_changed_is_left_alone(client, api, created):
    edited = api.patch("Job", ref(created).name, {"spec": {"parallelism": 1}})

    assert (await client.write(patch(created, annotations={STAMP: "1"}, suspend=False))).status == 422
    assert (await client.write(ClearStartTime(ref(created), created["metadata"]["generation"]))).status == 422
    assert current(api, created)["spec"] == edited["spec"]


async def test_another_job_of_the_same_name_is_left_alone(client, api, created):
    old = replace(ref(created), uid="an-earlier-job")

    for write in (PatchJob(old, 1, False, suspend=False), ClearStartTime(old, 1)):
        assert (await client.write(write)).status == 422
    assert current(api, created)["spec"]["suspend"]


async def test_a_running_job_keeps_its_start_time(client, api):
    running = api.create(job(suspend=False))
    await until(lambda: "startTime" in current(api, running)["status"])

    assert (await client.write(ClearStartTime(ref(running), 1))).status == 422


async def test_annotations_that_arrived_unseen_are_never_wiped(client, api, created):
    annotated = annotate(api, created, {"owner": "ada"})

    assert (await client.write(patch(created, annotations={STAMP: "1"}, suspend=False))).status == 422
    assert (await client.write(patch(annotated, annotations={STAMP: "1"}))).ok
    assert current(api, created)["metadata"]["annotations"] == {"owner": "ada", STAMP: "1"}


async def test_a_job_is_not_started_without_its_stamp_when_its_annotations_went_unseen(client, api, created):
    annotated = annotate(api, created, {"owner": "ada"})
    annotate(api, created, None)

    assert (await client.write(patch(annotated, annotations={STAMP: "1"}, suspend=False))).status == 422
    assert current(api, created)["spec"]["suspend"]


async def test_removing_an_annotation_that_is_gone_changes_nothing(client, api, created):
    annotated = annotate(api, created, {"owner": "ada"})

    assert (await client.write(patch(annotated, annotations={STAMP: None}, template=Template(1)))).status == 422
    assert current(api, created)["spec"] == created["spec"]


async def test_tolerations_are_added_to_a_pods_own_at_its_version(client, api):
    written = pod()
    written["spec"]["tolerations"] = [{"key": "own", "operator": "Exists"}]
    created = api.create(written)

    assert (
        await client.write(PatchPod(replace(ref(created), uid="other"), version(created), False, {}, (SPOT,)))
    ).status == 422
    assert (await client.write(PatchPod(ref(created), version(created), False, {}, (SPOT,)))).ok
    assert (await client.write(PatchPod(ref(created), version(created), False, {}, (SPOT,)))).status == 409
    assert current(api, created)["spec"]["tolerations"] == [*created["spec"]["tolerations"], SPOT_JSON]


async def test_a_toleration_that_the_server_refuses_is_reported_in_its_words(client, api):
    created = api.create(pod())

    written = await client.write(PatchPod(ref(created), version(created), False, {}, (Toleration("not a key"),)))

    assert (written.status, "not a key" in written.message) == (422, True)


@pytest.mark.server
async def test_a_pod_without_tolerations_gets_its_first(tmp_path):
    with ControlPlane(
        ["--disable-admission-plugins=DefaultTolerationSeconds,ServiceAccount"], log_dir=tmp_path
    ) as bare:
        created = bare.api.create(pod())
        async with connect(str(bare.kubeconfig)) as client:
            write = PatchPod(ref(created), version(created), False, {}, (SPOT,))
            assert [(await client.write(write)).status for _ in range(2)] == [200, 409]

        assert "tolerations" not in created["spec"]
        assert current(bare.api, created)["spec"]["tolerations"] == [SPOT_JSON]
