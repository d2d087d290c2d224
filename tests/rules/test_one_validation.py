"""The webhook and the manifest loader give the same verdict on an object, and for the same cause."""

import json

import pytest

from moorage.manifests import load
from moorage.model.errors import BadInput
from tests.manifests.queue_mistakes import MISTAKES, SOUND
from tests.manifests.samples import cluster_queue, controller, cron_job, job, manifest, member, pod, template
from tests.webhook.test_rules import refusal

M, K = "moorage.dev", "kueue.x-k8s.io"
QUEUE = f"{M}/queue-name"
CLAIMS = [{"name": "gpu"}]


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
    ("this is a label, not an annotation", pod(metadata=marked(None, {QUEUE: "q"}))),
    ("this is a label, not an annotation", pod(metadata=queued(None, {QUEUE: "q"}))),
    ("this is an annotation, not a label", job(queued({f"{K}/job-min-parallelism": "1"}))),
    ("this is an annotation, not a label", controller(metadata=queued({f"{M}/profile": "p"}))),
    (f"did you mean {M}/priority-class?", job(queued({f"{M}/priorityclass": "high"}))),
    (f"did you mean {M}/profile?", job(queued(), template=template(marked(None, {f"{M}/profiles": "p"})))),
    ("does not support spec.resourceClaims", pod(metadata=queued(), resourceClaims=CLAIMS)),
    ("does not support spec.resourceClaims", job(queued(), template=template(resourceClaims=CLAIMS))),
    ("in the pod template, Moorage does not support", controller(template=template(queued(), resourceClaims=CLAIMS))),
    ("(elastic jobs)", cron_job(job(queued(None, {f"{K}/elastic-job": "true"})))),
    ("more than 10,000 pods", job(queued(), parallelism=10_001)),
    ("more than 10,000 pods", member(size="10001")),
    ("on a DaemonSet; put it on the pod template", controller("DaemonSet", queued())),
    ("on a DaemonSet", controller("DaemonSet", queued(), template=template(marked({QUEUE: ""})))),
    ("on a ReplicaSet", controller("ReplicaSet", queued(), template=template(marked({f"{K}/queue-name": "q"})))),
    ("on a RayJob; put it on the pod template", manifest("ray.io/v1", "RayJob", metadata=queued())),
    ("spec.topologyName", own("ResourceFlavor", topologyName="racks")),
    ("'b c' is not a label value", own("ResourceFlavor", nodeLabels={"a": "b c"})),
    ("not a valid key", own("ResourceFlavor", nodeTaints=[{"key": "a b", "effect": "NoSchedule"}])),
    ("In needs at least one", cluster_queue(namespaceSelector={"matchExpressions": [{"key": "a", "operator": "In"}]})),
    ("'Team A' cannot be a name", cluster_queue(cohortName="Team A")),
    ("spec.podSpec.resourceClaims", own("PlacementProfile", podSpec={"resourceClaims": CLAIMS})),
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
        pod(resourceClaims=CLAIMS),
        controller(template=template(resourceClaims=CLAIMS)),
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
