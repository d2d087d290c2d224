"""The webhook and the manifest loader give the same verdict on an object, and for the same cause."""

import json
from functools import reduce
from operator import getitem

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from moorage.manifests import load
from moorage.model.errors import BadInput
from moorage.model.queue_labels import ANNOTATIONS, LABELS
from tests.devices.limits import TOO_MANY_CLAIMS
from tests.manifests.queue_mistakes import MISTAKES, SOUND
from tests.manifests.samples import cluster_queue, controller, cron_job, job, manifest, member, pod, template
from tests.webhook.test_rules import patch, refusal

M, K = "moorage.dev", "kueue.x-k8s.io"
QUEUE = f"{M}/queue-name"
OWNED = {"ownerReferences": [{"apiVersion": "example.com/v1", "kind": "App", "name": "a", "uid": "1"}]}
IN_A_GROUP = {f"{K}/pod-group-name": "g", f"{K}/pod-group-total-count": "2"}


def marked(labels=None, annotations=None):
    return {"labels": {"app": "a", **(labels or {})}, "annotations": annotations or {}}


def queued(labels=None, annotations=None):
    return marked({QUEUE: "q", **(labels or {})}, annotations)


def own(kind, **spec):
    return manifest(f"{M}/v1", kind, spec=spec)


GOOD = {
    "a plain pod": pod(),
    "a queued Job": job(queued({f"{M}/priority-class": "high", f"{M}/max-exec-time-seconds": "60"})),
    "Kueue's spelling": job(marked({f"{K}/queue-name": "q"})),
    "a minimum below the size": job(queued(None, {f"{M}/job-min-parallelism": "2"}), parallelism=3),
    "a group's member": member(),
    "a feature that is switched off": job(queued(None, {f"{K}/elastic-job": "false"})),
    "a queued Deployment": controller(metadata=queued(), template=template(queued())),
    "a ReplicaSet with its template's labels": controller("ReplicaSet", queued(), template=template(queued())),
    "a queued CronJob": cron_job(job(queued())),
    "an operator's object in no queue": manifest("ray.io/v1", "RayJob"),
    "a group named by an annotation": pod(metadata=queued(None, IN_A_GROUP)),
    "a Job that takes its labels from a group": job(template=template(member(prefix=M)["metadata"] | {"name": ""})),
    "a DaemonSet with a copy of its owner's labels": controller("DaemonSet", queued() | OWNED),
    "a Service with a copy of a misplaced key": manifest("v1", "Service", metadata=marked(None, {QUEUE: "q"})),
    "a profile": own("PlacementProfile", podSpec={"nodeSelector": {"a": "b"}}),
    **{name: own(kind, **spec) for name, (kind, spec) in SOUND.items()},
}
BAD = [
    (f"{QUEUE} must be a name of small letters", job(marked({QUEUE: "Team_A"}))),
    (f"{M}/priority-class must be a name", pod(metadata=queued({f"{M}/priority-class": "High"}))),
    (f"spec.template.metadata.labels: {QUEUE} must be a name", controller(template=template(marked({QUEUE: "A"})))),
    ("max-exec-time-seconds must be a whole number", job(queued({f"{M}/max-exec-time-seconds": "1h"}))),
    ("max-exec-time-seconds must be a whole number", job(marked({f"{K}/max-exec-time-seconds": "0"}))),
    ("must be below the Job's pod count, 1", job(queued(None, {f"{M}/job-min-parallelism": "1"}))),
    ("must be below the Job's pod count, 1", cron_job(job(marked(None, {f"{M}/job-min-parallelism": "1"})))),
    (f"needs the annotation {K}/pod-group-total-count", member(size="")),
    (f"needs the label {M}/pod-group-name", pod(metadata=queued(None, {f"{M}/pod-group-total-count": "2"}))),
    ("must be a name of at most 253", pod(metadata=queued(None, IN_A_GROUP | {f"{K}/pod-group-name": "a/b"}))),
    (f"did you mean {QUEUE}?", job(marked({f"{M}/queuename": "q"}))),
    ("this is a label, not an annotation", pod(metadata=marked(None, {QUEUE: "q"}))),
    ("this is a label, not an annotation", pod(metadata=queued(None, {QUEUE: "q"}))),
    ("this is an annotation, not a label", job(queued({f"{K}/job-min-parallelism": "1"}))),
    ("this is an annotation, not a label", controller(metadata=queued({f"{M}/profile": "p"}))),
    (f"did you mean {M}/priority-class?", job(queued({f"{M}/priorityclass": "high"}))),
    (f"did you mean {M}/profile?", job(queued(), template=template(marked(None, {f"{M}/profiles": "p"})))),
    (
        "does not support a pod with more than 32 resource claims",
        pod(metadata=queued(), resourceClaims=TOO_MANY_CLAIMS),
    ),
    (
        "does not support a pod with more than 32 resource claims",
        job(queued(), template=template(resourceClaims=TOO_MANY_CLAIMS)),
    ),
    (
        "in the pod template, Moorage does not support",
        controller(template=template(queued(), resourceClaims=TOO_MANY_CLAIMS)),
    ),
    ("(elastic jobs)", cron_job(job(queued(None, {f"{K}/elastic-job": "true"})))),
    ("more than 10,000 pods", job(queued(), parallelism=10_001)),
    ("more than 10,000 pods", member(size="10001")),
    ("on a DaemonSet; put it on the pod template", controller("DaemonSet", queued())),
    ("on a DaemonSet", controller("DaemonSet", queued(), template=template(marked({QUEUE: ""})))),
    ("on a ReplicaSet", controller("ReplicaSet", queued(), template=template(marked({f"{K}/queue-name": "q"})))),
    ("on a RayService; put it on the pod template", manifest("ray.io/v1", "RayService", metadata=queued())),
    ("'b c' is not a label value", own("ResourceFlavor", nodeLabels={"a": "b c"})),
    ("not a valid key", own("ResourceFlavor", nodeTaints=[{"key": "a b", "effect": "NoSchedule"}])),
    ("In needs at least one", cluster_queue(namespaceSelector={"matchExpressions": [{"key": "a", "operator": "In"}]})),
    ("'Team A' cannot be a name", cluster_queue(cohortName="Team A")),
    ("spec.podSpec.resourceClaims", own("PlacementProfile", podSpec={"resourceClaims": TOO_MANY_CLAIMS})),
    ("cannot be set when a pod is created", own("PlacementProfile", podSpec={"ephemeralContainers": [{"name": "a"}]})),
    (
        "needs the effect NoExecute",
        own("PlacementProfile", podSpec={"tolerations": [{"key": "a", "tolerationSeconds": 1}]}),
    ),
    *((each.message, own(each.kind, **each.spec)) for each in MISTAKES),
]


@pytest.fixture
def loader_says(tmp_path):
    def says(content):
        (tmp_path / "a.json").write_text(json.dumps(content))
        try:
            load([str(tmp_path / "a.json")])
        except BadInput as error:
            return str(error)
        return ""

    return says


@pytest.mark.parametrize("name", GOOD)
def test_both_accept(loader_says, name):
    assert (loader_says(GOOD[name]), refusal(GOOD[name], kueue_labels=True)) == ("", "")


@pytest.mark.parametrize(("cause", "content"), BAD, ids=[cause for cause, _ in BAD])
def test_both_refuse_for_the_same_cause(loader_says, cause, content):
    webhook_says = refusal(content, kueue_labels=True)
    assert cause in webhook_says
    assert webhook_says in loader_says(content)


@pytest.mark.parametrize(
    "content",
    [
        pod(resourceClaims=TOO_MANY_CLAIMS),
        controller(template=template(resourceClaims=TOO_MANY_CLAIMS)),
        job(marked({f"{K}/queue-name": "Team_A", f"{K}/priorityclass": "a", f"{K}/job-min-parallelism": "1"})),
    ],
)
def test_the_webhook_leaves_alone_what_is_another_schedulers_or_kueues(loader_says, content):
    assert loader_says(content)
    assert refusal(content) == ""


def test_only_a_dump_may_show_a_job_at_its_minimum(loader_says):
    started = job(queued(None, {f"{M}/job-min-parallelism": "2"}) | {"uid": "1"}, parallelism=2)
    assert loader_says(started) == ""
    # A new object has its uid by the time that the webhook validates it.
    assert "must be below" in refusal(started)


NAMES = (*LABELS, *ANNOTATIONS, "queuename", "pod-group-serving", "prebuilt-workload-name", "pod-suspending-parent")
KEYS = st.sampled_from([f"{prefix}/{name}" for prefix in (M, K) for name in NAMES])
MARKS = st.dictionaries(KEYS, st.sampled_from(["q", "Team_A", "2", "0", "", "statefulset"]), max_size=2)
# Most marks mean something only in a queue, or beside another.
METADATA = st.builds(
    lambda usual, labels, annotations: {"labels": usual[0] | labels, "annotations": usual[1] | annotations},
    st.sampled_from([({}, {}), ({QUEUE: "q"}, {}), ({QUEUE: "q"}, IN_A_GROUP)]),
    MARKS,
    MARKS,
)


@st.composite
def work(draw):
    outer, pods = draw(METADATA) | draw(st.sampled_from([{}, OWNED])), draw(METADATA)
    pods = template(marked(**pods))
    kind = draw(st.sampled_from(["Pod", "Job", "CronJob", "Deployment", "DaemonSet", "ReplicaSet", "SparkApplication"]))
    match kind:
        case "Pod":
            return pod(metadata=outer)
        case "Job":
            # The API server does this before it asks the webhook.
            return job(outer | {"labels": outer["labels"] or pods["metadata"]["labels"]}, template=pods, parallelism=3)
        case "CronJob":
            return cron_job(job(draw(METADATA), template=pods, parallelism=3), outer)
        case "SparkApplication":
            return manifest("sparkoperator.k8s.io/v1beta2", kind, metadata=outer)
    return controller(kind, outer, template=pods)


def mutated(content):
    """As the validating webhook sees it, after the mutating one."""
    content = json.loads(json.dumps(content))
    for operation in patch(content, kueue_labels=True):
        *parents, last = (step.replace("~1", "/") for step in operation["path"].split("/")[1:])
        reduce(getitem, parents, content)[last] = operation["value"]
    return content


@settings(max_examples=300, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(work())
def test_both_say_the_same_of_any_marks_on_any_kind(loader_says, content):
    first_fault = refusal(mutated(content), kueue_labels=True).partition("; ")[0]
    said = loader_says(content)
    assert bool(said) == bool(first_fault)
    assert first_fault in said
