"""`moorage release` resumes what Moorage holds, touches nothing else, and says what is left to do."""

import json
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from moorage.events.admissions import Grant, Stamp, Template
from moorage.kinds.job import JOB_POD_SET
from tests.kube.objects import job, manifest, pod, unique
from tests.live import operators
from tests.manifests.samples import controller, cron_job, template

QUEUE, STAMP, WAITING = "moorage.dev/queue-name", "moorage.dev/admission", "moorage.dev/waiting"
QUEUED = {QUEUE: "q"}


@pytest.fixture
def api(plane):
    return plane.api


@pytest.fixture
def namespace(api):
    return api.create(manifest("Namespace"))["metadata"]["name"]


@pytest.fixture
def create(api, namespace):
    return lambda item, **more: api.create(item | {"metadata": item["metadata"] | {"namespace": namespace} | more})


@pytest.fixture
def release(moorage, plane, namespace):
    return lambda *options: moorage("release", "--kubeconfig", plane.kubeconfig, "-n", namespace, *options)


@pytest.fixture
def suspended(api, namespace):
    return lambda: [item["metadata"]["name"] for item in api.list("Job", namespace) if item["spec"]["suspend"]]


def names(done):
    result = json.loads(done.stdout)
    return {
        key: [f"{e['kind']}/{e['name']}" for e in entries]
        for key, entries in result.items()
        if key != "dryRun" and entries
    }


def stamp_of(uid, own):
    grant = Grant(JOB_POD_SET, 2, {"cpu": "spot"}, {"cpu": 1000})
    return msgspec.json.encode(Stamp(uid, 1, "q", 0.0, (grant,), own)).decode()


def ours(item):
    item["spec"].get("template", item)["spec"]["schedulerName"] = "moorage"
    return item


def test_only_the_jobs_that_moorage_holds_are_resumed(api, namespace, create, release, suspended):
    create(job("waiting"), labels=QUEUED, annotations={WAITING: "no quota", "owner": "ada"})
    create(job("unseen"), labels=QUEUED)
    create(job("held"), labels=QUEUED, annotations={"moorage.dev/hold": "true"})
    create(job("kueues"), labels={"kueue.x-k8s.io/queue-name": "q"})
    create(job("own"))
    create(job("running", suspend=False), labels=QUEUED)
    before = api.list("Job", namespace)

    planned = release("--dry-run", "-o", "json")
    assert api.list("Job", namespace) == before
    done = release("-o", "json")

    assert (done.returncode, done.stderr) == (0, "")
    assert names(done) == names(planned) == {"resumed": ["Job/unseen", "Job/waiting"], "onHold": ["Job/held"]}
    assert suspended() == ["held", "kueues", "own"]
    assert api.get("Job", "waiting", namespace)["metadata"]["annotations"] == {"owner": "ada"}
    assert names(release("-o", "json")) == {"onHold": ["Job/held"]}


def test_a_job_whose_pods_queue_as_a_group_was_suspended_by_its_owner_and_stays_so(
    create, release, suspended, tmp_path
):
    def grouped(name):
        made = job(name)
        made["spec"]["template"]["metadata"] = {
            "labels": QUEUED | {"moorage.dev/pod-group-name": name},
            "annotations": {"moorage.dev/pod-group-total-count": "2"},
        }
        return made

    # With no labels of its own, it is given its template's.
    create(grouped("copied"))
    create(grouped("labelled"), labels={"team": "a"})
    create(grouped("queued"), labels=QUEUED)
    create(job("plain"))
    own = {"apiVersion": "moorage.dev/v1", "kind": "Configuration", "manageJobsWithoutQueueName": True}
    (tmp_path / "c.json").write_text(json.dumps(own))

    done = release("--config", tmp_path / "c.json", "-o", "json")

    assert names(done) == {"resumed": ["Job/plain", "Job/queued"]}
    assert suspended() == ["copied", "labelled"]


def test_the_configuration_says_which_jobs_and_schedulers_are_moorages(create, release, suspended, tmp_path):
    create(job("kueues"), labels={"kueue.x-k8s.io/queue-name": "q"})
    create(manifest("Pod", "packed", spec=pod()["spec"] | {"schedulerName": "packed"}))
    own = {"apiVersion": "moorage.dev/v1", "kind": "Configuration", "adoptKueueLabels": True}
    scheduler = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    (tmp_path / "c.json").write_text(json.dumps([own, scheduler | {"profiles": [{"schedulerName": "packed"}]}]))

    done = release("--config", tmp_path / "c.json", "-o", "json")

    assert names(done) == {"resumed": ["Job/kueues"], "recreate": ["Pod/packed"]}
    assert suspended() == []


def test_a_job_caught_in_mid_eviction_gets_its_own_template_back(api, namespace, create, release):
    started = job("evicted", suspend=False, parallelism=2)
    started["spec"]["template"]["spec"] |= {"nodeSelector": {"pool": "spot"}, "tolerations": [{"operator": "Exists"}]}
    uid = create(started, labels=QUEUED)["metadata"]["uid"]
    stamp = stamp_of(uid, Template(5, {"disk": "ssd"}))
    api.patch("Job", "evicted", {"status": {"startTime": "2027-01-15T08:00:00Z"}}, namespace, "status")
    api.patch("Job", "evicted", {"metadata": {"annotations": {STAMP: stamp}}, "spec": {"suspend": True}}, namespace)

    assert release().returncode == 0

    released = api.get("Job", "evicted", namespace)
    spec, pod_spec = released["spec"], released["spec"]["template"]["spec"]
    assert (spec["suspend"], spec["parallelism"], pod_spec["nodeSelector"]) == (False, 5, {"disk": "ssd"})
    assert "tolerations" not in pod_spec
    assert "annotations" not in released["metadata"]


def test_what_names_moorage_as_its_scheduler_is_listed(create, release):
    bound = ours(pod("bound"))
    bound["spec"]["nodeName"] = "n1"
    controllers = [
        controller(kind, template=template(schedulerName="moorage")) for kind in ("Deployment", "StatefulSet")
    ]
    for item in (
        ours(job("j", suspend=False)),
        ours(pod("p")),
        bound,
        pod("other"),
        cron_job(ours(job())),
        *controllers,
    ):
        create(item)

    edit = ["CronJob/x", "Deployment/x", "StatefulSet/x"]
    assert names(release("-o", "json")) == {"recreate": ["Job/j", "Pod/p"], "edit": edit}
    recreate, _ = release().stdout.split("\n\n")
    assert recreate.startswith("Recreate these")
    assert [line.split()[1:] for line in recreate.splitlines()[2:]] == [["Job", "j"], ["Pod", "p"]]


def test_every_namespace_is_released_unless_one_is_named(api, moorage, plane, release):
    name = api.create(job() | {"metadata": {"name": unique("job"), "labels": QUEUED}})["metadata"]["name"]

    assert release().stdout == "Moorage holds no Job, and nothing waits for it to schedule.\n"
    assert f"Job/{name}" in names(moorage("release", "--kubeconfig", plane.kubeconfig, "-o", "json"))["resumed"]
    assert "there is no namespace typo" in release("-n", "typo").stderr


def test_it_refuses_while_a_binder_in_any_namespace_holds_its_lease(api, namespace, create, release, suspended):
    def renewed(ago):
        return {"renewTime": (datetime.now(UTC) - timedelta(seconds=ago)).isoformat(timespec="microseconds")}

    create(job("waiting"), labels=QUEUED)
    spec = {"holderIdentity": "binder-1", "leaseDurationSeconds": 600, **renewed(1)}
    create(manifest("Lease", "moorage-binder", "coordination.k8s.io/v1", spec=spec))

    refused, planned = release(), release("--dry-run")
    assert (refused.returncode, refused.stdout, suspended()) == (1, "", ["waiting"])
    assert f"the binder binder-1 holds the Lease {namespace}/moorage-binder" in refused.stderr
    assert (planned.returncode, planned.stderr) == (0, refused.stderr.replace("error", "warning"))

    api.patch("Lease", "moorage-binder", {"spec": renewed(601)}, namespace)
    assert (release().returncode, suspended()) == (0, [])
    api.patch("Lease", "moorage-binder", {"spec": {"holderIdentity": "", **renewed(1)}}, namespace)
    assert release().returncode == 0


def test_a_job_that_the_server_will_not_resume_is_reported_and_the_rest_go_on(api, namespace, create, release):
    broken = create(job("broken"), labels=QUEUED)["metadata"]["uid"]
    stamp = stamp_of(broken, Template(-1))
    api.patch("Job", "broken", {"metadata": {"annotations": {STAMP: stamp}}}, namespace)
    create(job("sound"), labels=QUEUED)

    done = release("-o", "json")

    assert (done.returncode, names(done)) == (1, {"resumed": ["Job/sound"], "failed": ["Job/broken"]})
    assert "spec.parallelism" in json.loads(done.stdout)["failed"][0]["message"]
    api.delete("Job", "broken", namespace)


def test_an_operators_object_is_resumed_and_what_it_owns_is_left_to_its_operator(
    plane, api, namespace, create, release
):
    operators.install_crds(plane)
    torch, train, serve = (operators.sample(kind, "q") for kind in ("PyTorchJob", "TrainJob", "LeaderWorkerSet"))
    torch["spec"]["runPolicy"] = {"suspend": True}
    train["spec"]["suspend"] = True
    serve["spec"]["leaderWorkerTemplate"]["workerTemplate"]["spec"]["schedulerName"] = "moorage"
    create(torch, annotations={WAITING: "no quota"})
    create(torch, name="held", annotations={"moorage.dev/hold": "true"})
    create(torch, name="unqueued", labels={})
    create(serve)
    job_set = operators.sample("JobSet", "q")
    job_set["spec"]["suspend"] = True
    job_set = create(job_set, ownerReferences=operators.owned_by(create(train)))
    child = ours(operators.link("Job", "child", job_set, labels=QUEUED))
    child["spec"]["suspend"] = True
    create(child)

    assert names(release("-o", "json")) == {
        "resumed": ["TrainJob/work", "PyTorchJob/work"],
        "onHold": ["PyTorchJob/held"],
        "recreate": ["TrainJob/work"],
        "edit": ["LeaderWorkerSet/work"],
    }
    objects = [each for kind in ("PyTorchJob", "TrainJob", "JobSet", "Job") for each in api.list(kind, namespace)]
    still = [f"{each['kind']}/{each['metadata']['name']}" for each in objects if operators.is_suspended(each)]
    assert still == ["PyTorchJob/held", "PyTorchJob/unqueued", "JobSet/work", "Job/child"]
    assert "annotations" not in api.get("PyTorchJob", "work", namespace)["metadata"]
