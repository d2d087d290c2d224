"""The rules alone, with no server."""

import msgspec
import pytest

from moorage.config.settings import Settings
from moorage.model.queueing import Queueing
from moorage.model.selectors import having
from moorage.placement.profile import Profile
from moorage.webhook import checks
from moorage.webhook.patches import patch_for
from moorage.webhook.review import Context, Request
from tests.devices.limits import TOO_MANY_CLAIMS
from tests.webhook.objects import KUEUES, QUEUE, STAMP, cron_job, deployment, job, pod

SUSPEND = {"op": "add", "path": "/spec/suspend", "value": True}
TEMPLATE_SCHEDULER = {"op": "add", "path": "/spec/template/spec/schedulerName", "value": "moorage"}
POD_SCHEDULER = {"op": "add", "path": "/spec/schedulerName", "value": "moorage"}
DEFAULTED = [
    {"op": "add", "path": "/metadata/labels", "value": {}},
    {"op": "add", "path": "/metadata/labels/moorage.dev~1queue-name", "value": "default"},
]
ONLY_BATCH = Queueing(managed_namespaces=having({"tier": "batch"}))
EVERY_JOB = Queueing(manage_jobs_without_queue_name=True)


def asked(new, old=None, *, default=False, labels=None, moorage=False, **settings):
    kind = {"group": new["apiVersion"].rpartition("/")[0], "kind": new["kind"]}
    request = msgspec.convert({"uid": "1", "kind": kind, "namespace": "a", "object": new, "oldObject": old}, Request)
    return request, Context(Settings(**settings), "a", labels or {}, default, lambda queue: False, moorage)


def patch(*args, **kwargs):
    return patch_for(*asked(*args, **kwargs))


def refusal(*args, **kwargs):
    question = asked(*args, **kwargs)
    return "; ".join(checks.trespasses(*question) + checks.mistakes(*question))


def owned_by(api_version, kind):
    owner = {"apiVersion": api_version, "kind": kind, "name": "owner", "controller": True}
    return pod() | {"metadata": {"ownerReferences": [owner]}}


def test_a_queued_job_is_suspended_and_sent_to_moorage():
    assert patch(job({QUEUE: "q"})) == [TEMPLATE_SCHEDULER, SUSPEND]
    assert patch(job({QUEUE: "q"}, suspend=True)) == [TEMPLATE_SCHEDULER]
    assert patch(job()) == patch(pod()) == []


def test_a_pod_gets_the_first_profile_unless_it_names_another():
    profiles = (Profile(name="spread"), Profile(name="pack"))
    assert patch(pod({QUEUE: "q"}, schedulerName="other"), profiles=profiles) == [POD_SCHEDULER | {"value": "spread"}]
    assert patch(pod({QUEUE: "q"}, schedulerName="pack"), profiles=profiles) == []


def test_kueues_label_counts_only_when_adopted_in_a_managed_namespace():
    work = pod({KUEUES: "q"})
    assert patch(work) == patch(work, kueue_labels=True, queueing=ONLY_BATCH) == []
    assert patch(work, kueue_labels=True, queueing=ONLY_BATCH, labels={"tier": "batch"}) == [POD_SCHEDULER]
    assert patch(pod({QUEUE: "q"}), queueing=ONLY_BATCH) == [POD_SCHEDULER]


def test_a_default_queue_takes_unlabelled_work_in_a_managed_namespace():
    assert patch(job(), default=True) == [*DEFAULTED, TEMPLATE_SCHEDULER, SUSPEND]
    assert patch(owned_by("apps/v1", "ReplicaSet"), default=True) == [*DEFAULTED, POD_SCHEDULER]
    assert patch(pod({QUEUE: "q"}), default=True) == [POD_SCHEDULER]
    assert patch(job(), default=True, queueing=ONLY_BATCH) == []


@pytest.mark.parametrize(
    "work",
    [
        owned_by("batch/v1", "Job"),
        owned_by("apps/v1", "DaemonSet"),
        pod(annotations={"kubernetes.io/config.mirror": "hash"}),
    ],
)
def test_a_default_queue_leaves_pods_that_cannot_wait_alone(work):
    assert patch(work, default=True) == []


def test_naming_a_node_is_no_way_round_a_default_queue():
    assert patch(pod(nodeName="n")) == []
    changes = patch(pod(nodeName="n"), default=True)
    assert {"/spec/nodeName", "/spec/affinity"} <= {each["path"] for each in changes}
    assert [each for each in changes if each in DEFAULTED] == DEFAULTED


def test_managing_every_job_suspends_unlabelled_jobs_but_no_pods():
    assert patch(job(), queueing=EVERY_JOB) == [TEMPLATE_SCHEDULER, SUSPEND]
    assert patch(pod(), queueing=EVERY_JOB) == []
    assert f"give it the label {QUEUE}" in refusal(job(), job(suspend=True), queueing=EVERY_JOB)
    assert refusal(job(), job(suspend=True)) == ""


def test_a_cron_jobs_label_reaches_its_jobs():
    assert patch(cron_job({QUEUE: "q"}))[-1]["path"] == "/spec/jobTemplate/metadata/labels/moorage.dev~1queue-name"


def test_what_cannot_be_read_is_left_for_the_api_server_to_word():
    assert patch(job({QUEUE: "q"}, parallelism=-1)) == []


@pytest.mark.parametrize(
    ("work", "why"),
    [
        (job({QUEUE: "Team_A"}), "must be a name of small letters"),
        (job({QUEUE: "q", "moorage.dev/max-exec-time-seconds": "1h"}), "must be a whole number"),
        (job({QUEUE: "q"}, {"moorage.dev/job-min-parallelism": "0"}, parallelism=4), "must be a whole number"),
        (job({QUEUE: "q"}, {"moorage.dev/job-min-parallelism": "3"}, parallelism=4, completions=3), "pod count, 3"),
        (job({QUEUE: "q"}, {"moorage.dev/priority-class": "high"}), "is a label, not an annotation"),
        (job({QUEUE: "q", "moorage.dev/job-min-parallelism": "1"}), "is an annotation, not a label"),
        (pod({QUEUE: "q", "moorage.dev/pod-group-name": "g"}), "needs the annotation"),
        (pod({QUEUE: "q"}, {"moorage.dev/pod-group-total-count": "2"}), "needs the label"),
        (pod({QUEUE: "q"}, resourceClaims=TOO_MANY_CLAIMS), "does not support a pod with more than 32 resource claims"),
        (deployment({QUEUE: "q"}, "DaemonSet"), "on a DaemonSet"),
    ],
)
def test_a_mistake_is_named_but_does_not_block_other_changes(work, why):
    assert why in refusal(work)
    assert refusal(work | {"status": {}}, work) == ""


def test_admitted_work_keeps_its_terms_until_it_ends():
    admitted = job({QUEUE: "q", "moorage.dev/priority-class": "low"}, {STAMP: "{}"})
    moved = job({QUEUE: "other"}, {STAMP: "{}"}, parallelism=9)
    assert f"{QUEUE}, moorage.dev/priority-class, spec.parallelism cannot change" in refusal(moved, admitted)
    assert refusal(job({QUEUE: "q", "moorage.dev/priority-class": "high"}, {STAMP: "{}"}), admitted) == ""
    assert refusal(moved, admitted | {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}) == ""


def test_an_admitted_job_may_change_to_moorages_spelling():
    assert refusal(job({QUEUE: "q"}, {STAMP: "{}"}), job({KUEUES: "q"}, {STAMP: "{}"}), kueue_labels=True) == ""


def test_moorage_may_admit_a_job_at_its_minimum():
    least = {"moorage.dev/job-min-parallelism": "2"}
    waiting = job({QUEUE: "q"}, least, parallelism=4, suspend=True)
    assert refusal(job({QUEUE: "q"}, least | {STAMP: "{}"}, parallelism=2), waiting, moorage=True) == ""


@pytest.mark.parametrize("make", [job, pod])
def test_work_cannot_leave_its_queue_where_there_is_a_default(make):
    assert "cannot be removed" in refusal(make(), make({QUEUE: "q"}), default=True)
    assert refusal(make(), make({QUEUE: "q"})) == ""


def test_a_label_added_too_late_for_the_scheduler_name_is_warned_of():
    old = pod(schedulerName="default-scheduler")
    (warning,) = checks.warnings(*asked(pod({QUEUE: "q"}, schedulerName="default-scheduler"), old))
    assert "stay with default-scheduler" in warning


def test_joining_a_queue_makes_old_mistakes_count():
    wrong = {"moorage.dev/max-exec-time-seconds": "1h"}
    assert refusal(job(wrong, parallelism=2), job(wrong)) == ""
    assert "must be a whole number" in refusal(job(wrong | {QUEUE: "q"}), job(wrong))


def test_what_cannot_be_read_is_refused_only_in_a_queue():
    assert refusal(pod(preemptionPolicy="Sometimes")) == ""
    assert "spec.preemptionPolicy: " in refusal(pod({QUEUE: "q"}, preemptionPolicy="Sometimes"))
