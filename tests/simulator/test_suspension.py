"""Queued Jobs in the simulated Kubernetes: the webhook, the binder's writes, and the Job controller's answer."""

from datetime import timedelta

from msgspec.structs import replace

from moorage.events.admissions import Template
from moorage.events.writes import ClearStartTime, PatchJob, PatchPod, SetStatus
from moorage.model.controllers import Job
from moorage.model.queues import ClusterQueue
from moorage.model.taints import Toleration
from tests.simulator.support import controller, deployment, job, manifest, node, pod, queues

SPOT = Template(2, {"pool": "spot"}, (Toleration("spot", "Exists"),))


def patch(bench, **changes):
    current = bench.get(Job, "j")
    fields = {"generation": current.metadata.generation, "annotated": bool(current.metadata.annotations)} | changes
    return bench.write(PatchJob(current.ref, **fields))


def clear_start_time(bench):
    current = bench.get(Job, "j")
    return bench.write(ClearStartTime(current.ref, current.metadata.generation))


def test_the_webhook_suspends_queued_jobs_from_files_and_cron_jobs_but_not_from_a_dump(cluster):
    template = job("t", "q")
    schedule = {"schedule": "@daily", "jobTemplate": {"metadata": template["metadata"], "spec": template["spec"]}}
    bench = cluster(
        job("written", "q"),
        manifest("batch/v1", "CronJob", "nightly", spec=schedule),
        job("kueue", None, namespace="kube-system", labels={"kueue.x-k8s.io/queue-name": "q"}),
        job("dumped", "q", meta={"uid": "dumped"}),
        job("plain", None),
    )
    specs = [(each.spec.suspend, each.spec.template.spec.scheduler_name) for each in bench.store.all(Job)]
    assert specs == [(True, "moorage")] * 3 + [(False, "default-scheduler")] * 2
    assert [name.split("-")[0] for name in bench.names()] == ["dumped", "plain"]


def test_a_default_queue_takes_in_what_controllers_make_but_not_a_daemon_sets_pods(cluster):
    bench = cluster(node("n"), deployment("web", 1), controller("DaemonSet", "d"), queues("default", {"f": {"cpu": 1}}))
    labels = {name.split("-")[0]: bench.pod(name).metadata.labels for name in bench.names()}
    assert {name: own.get("moorage.dev/queue-name") for name, own in labels.items()} == {"web": "default", "d": None}


def test_only_a_change_to_the_spec_raises_the_generation_and_a_stale_one_is_refused(cluster):
    bench = cluster(job("j", "q"))
    assert patch(bench, annotations={"why": "full"}) == patch(bench, suspend=True) == 200
    assert bench.get(Job, "j").metadata.generation == 1
    assert patch(bench, suspend=False, annotations={"why": None}) == 200
    assert (bench.get(Job, "j").metadata.generation, bench.get(Job, "j").metadata.annotations) == (2, {})
    assert patch(bench, generation=1, suspend=True) == 422


def test_a_patch_that_is_wrong_about_the_annotations_changes_nothing(cluster):
    bench = cluster(job("j", "q", runtime="1m"))
    before = bench.get(Job, "j")
    assert patch(bench, suspend=False, annotations={"absent": None}) == 422
    assert patch(bench, suspend=False, annotations={"why": "full"}, annotated=False) == 422
    assert bench.get(Job, "j") == before


def test_a_template_changes_only_while_suspended_with_no_start_time(cluster):
    bench = cluster(job("j", "q", 4))
    assert patch(bench, suspend=False, template=SPOT) == 200
    assert [bench.pod(name).spec.node_selector for name in bench.names()] == [{"pool": "spot"}] * 2
    assert patch(bench, template=Template(4)) == clear_start_time(bench) == 422
    assert patch(bench, template=replace(SPOT, parallelism=3)) == patch(bench, suspend=True) == 200
    assert patch(bench, template=Template(4)) == 422
    assert clear_start_time(bench) == patch(bench, template=Template(4)) == 200


def test_a_job_counts_its_pods_loses_them_on_suspension_and_makes_the_rest_on_resumption(cluster):
    bench = cluster(node("n"), job("j", "q", 3, runtime="1m"))

    def status():
        now = bench.get(Job, "j").status
        return now.active, now.ready, now.succeeded, now.start_time and now.start_time - bench.start

    assert status() == (0, 0, 0, None)
    patch(bench, suspend=False)
    bench.bind(bench.pending()[0])
    bench.advance(50)
    bench.bind(bench.pending()[0])
    assert status() == (3, 2, 0, timedelta(0))
    bench.advance(70)
    patch(bench, suspend=True)
    assert status() == (0, 0, 1, timedelta(0))
    bench.advance(200)
    assert len(bench.names()) == 1
    patch(bench, suspend=False)
    assert status() == (2, 0, 1, timedelta(seconds=200))


def test_a_deadline_starts_again_on_resumption(cluster):
    bench = cluster(job("j", "q", spec={"activeDeadlineSeconds": 60}))
    patch(bench, suspend=False)
    bench.advance(30)
    patch(bench, suspend=True)
    patch(bench, suspend=False)
    bench.advance(89)
    assert bench.get(Job, "j").status.conditions == ()
    bench.advance(90)
    assert [each.reason for each in bench.get(Job, "j").status.conditions] == ["DeadlineExceeded"]


def test_tolerations_are_added_to_a_pod_at_the_version_that_was_seen(cluster):
    bench = cluster(pod("p"))
    before = bench.pod("p")
    write = PatchPod(before.ref, before.metadata.resource_version, False, {}, SPOT.tolerations)
    assert [bench.write(write), bench.write(write)] == [200, 409]
    assert bench.pod("p").spec.tolerations == before.spec.tolerations + SPOT.tolerations


def test_a_status_is_taken_only_for_a_queue_that_exists(cluster):
    bench = cluster(queues("q", {"f": {"cpu": 1}}))
    ref = bench.get(ClusterQueue, "q").ref
    refs = ref, replace(ref, name="other"), replace(ref, uid="other")
    assert [bench.write(SetStatus(each, {})) for each in refs] == [200, 404, 422]
