"""What kubectl prints for a queue or a priority class that does not exist."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from moorage.model.errors import Unavailable
from moorage.model.queues import LocalQueue
from moorage.webhook.mirrors import Mirror
from moorage.webhook.missing_names import MissingNames
from tests.live import operators
from tests.live.objects import manifest
from tests.rig.install import kubernetes_programs
from tests.webhook.objects import KUEUES, QUEUE, cron_job, deployment, inside, job, local_queue, pod
from tests.webhook.test_rules import asked

CLASS = "moorage.dev/priority-class"


@pytest.fixture(scope="module")
def others(plane, webhook):
    """The priority classes, and a namespace whose queues are nearer to each misspelling than the caller's are."""
    operators.install_crds(plane)
    plane.api.create(manifest("moorage.dev/v1", "WorkloadPriorityClass", "urgent", value=100))
    plane.api.create(manifest("scheduling.k8s.io/v1", "PriorityClass", "batch-low", value=1))
    plane.api.create(manifest("v1", "Namespace", "rivals"))
    for name in ("trainign", "secret-project"):
        plane.api.create(inside("rivals", local_queue(name)))


@pytest.fixture
def apply(plane, others, ns, tmp_path_factory):
    """Applies objects as alice, and returns her warnings."""
    own = [f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={tmp_path_factory.getbasetemp() / 'kubectl'}", f"-n={ns}"]
    command = [kubernetes_programs() / "kubectl", *own, "--as=alice", "--as-group=system:masters", "apply", "-f", "-"]

    def apply(*objects, flags=()):
        text = "\n".join(map(json.dumps, objects))
        done = subprocess.run([*command, *flags], input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [line.removeprefix("Warning: ") for line in done.stderr.splitlines()]

    return apply


def no_queue(name, namespace, advice):
    return f"there is no LocalQueue {name} in namespace {namespace}, so this work cannot start; {advice}"


def on_template(work, **labels):
    work["spec"]["template"].setdefault("metadata", {}).setdefault("labels", {}).update(labels)
    return work


def on_first_template(job_set, queue):
    on_template(job_set["spec"]["replicatedJobs"][0]["template"], **{QUEUE: queue})
    return job_set


WORK = {
    "Job": lambda queue: job({QUEUE: queue}),
    "Kueue's label": lambda queue: job({KUEUES: queue}),
    "Pod": lambda queue: pod({QUEUE: queue}),
    "Deployment": lambda queue: deployment({QUEUE: queue}),
    "a Deployment's template": lambda queue: on_template(deployment(), **{QUEUE: queue}),
    "CronJob": lambda queue: cron_job({QUEUE: queue}),
    "a JobSet's template": lambda queue: on_first_template(operators.sample("JobSet", ""), queue),
    **{kind: lambda queue, kind=kind: operators.sample(kind, queue) for kind in ("JobSet", "RayJob", "PodGroup")},
}


@pytest.mark.parametrize("work", WORK)
def test_a_misspelt_queue_is_warned_of_once_and_the_right_one_is_not(apply, ns, work):
    # In one apply, so that the watch has no time to show the queue.
    assert apply(local_queue("training"), local_queue("serving"), WORK[work]("training")) == []
    misspelt = WORK[work]("trainign")
    misspelt["metadata"]["name"] = "misspelt"
    assert apply(misspelt) == [no_queue("trainign", ns, "did you mean training?")]


def test_only_the_callers_own_queues_are_offered(apply, ns):
    work, dry = job({QUEUE: "secret-projcet"}), ["--dry-run=server"]
    assert apply(work, flags=dry) == [no_queue("secret-projcet", ns, "nor is there any other")]
    apply(local_queue("gpu"), local_queue("projects"))
    assert apply(work, flags=dry) == [no_queue("secret-projcet", ns, "the nearest is projects")]


def test_a_change_of_queue_is_warned_of(apply, ns):
    assert apply(local_queue("training"), job({QUEUE: "training"})) == []
    assert apply(job({QUEUE: "traning"})) == [no_queue("traning", ns, "did you mean training?")]


def test_both_kinds_of_priority_class_are_checked_in_queued_work_alone(apply):
    def work(name, labels, pod_class):
        made = job(labels, name=name)
        made["spec"]["template"]["spec"]["priorityClassName"] = pod_class
        return made

    assert apply(local_queue("default"), work("right", {QUEUE: "default", CLASS: "urgent"}, "batch-low")) == []
    expected = [
        "there is no WorkloadPriorityClass urgnet, so this work cannot start; did you mean urgent?",
        "there is no PriorityClass batchlow, so this work cannot start; did you mean batch-low?",
    ]
    assert apply(work("wrong", {QUEUE: "default", CLASS: "urgnet"}, "batchlow")) == expected
    assert apply(work("defaulted", {CLASS: "urgnet"}, "batchlow")) == expected
    unqueued = deployment()
    unqueued["spec"]["template"]["spec"]["priorityClassName"] = "batchlow"
    assert apply(unqueued) == []


class TestWithNoServer:
    @pytest.fixture
    def names(self):
        async def list_in(kind, namespace):
            client.lists += 1
            raise Unavailable("the server is busy")

        client, queues = SimpleNamespace(list_in=list_in, lists=0), Mirror(LocalQueue)
        namespace = asked(job())[0].namespace
        queues.objects = dict.fromkeys([(namespace, "training"), ("rivals", "trainign")])
        return MissingNames(client, queues), client

    async def test_the_watch_answers_if_the_server_does_not(self, names):
        (warning,) = await names[0].warnings(*asked(job({QUEUE: "trainign"})))
        assert warning.endswith("did you mean training?")

    async def test_work_that_is_right_or_is_made_by_a_controller_costs_no_request(self, names):
        missing, client = names
        made = pod({QUEUE: "trainign"})
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": True}
        made["metadata"]["ownerReferences"] = [owner]
        for work in (job(), job({QUEUE: "training"}), made):
            assert await missing.warnings(*asked(work)) == []
        assert client.lists == 0
