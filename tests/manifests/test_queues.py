"""Queue objects, and the labels and annotations of queued work, are read as Kueue reads them."""

import pytest

from moorage.model.meta import ObjectMeta
from moorage.rules.queueing_labels import read_terms
from tests.manifests.queue_mistakes import MISTAKES, SOUND
from tests.manifests.samples import cluster_queue, cron_job, job, manifest, member, pod, template

K = "kueue.x-k8s.io"
QUEUED = {f"{K}/queue-name": "q"}


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda mistake: mistake.message)
def test_a_broken_rule_is_named(refusal, mistake):
    assert mistake.message in refusal(manifest(f"{K}/v1beta2", mistake.kind, spec=mistake.spec))


@pytest.mark.parametrize("case", SOUND)
def test_what_keeps_the_rules_loads(objects, case):
    kind, spec = SOUND[case]
    [item] = objects(manifest("moorage.dev/v1", kind, spec=spec))
    assert len(item.spec.resource_groups) == len(spec["resourceGroups"])


@pytest.mark.parametrize(
    ("version", "field"), [("v1alpha1", "parent"), ("v1beta1", "parent"), ("v1beta1", "parentName")]
)
def test_a_cohorts_parent_is_read_in_each_spelling(objects, version, field):
    assert objects(manifest(f"{K}/{version}", "Cohort", spec={field: "all"}))[0].spec.parent_name == "all"


def test_a_dump_loads_without_kueues_workloads_and_gates(read):
    gates = [{"name": name} for name in (f"{K}/admission", "example.com/own", f"{K}/topology")]
    loaded = read(
        pod(
            metadata={"labels": QUEUED | {f"{K}/managed": "true", f"{K}/local-queue-name": "q"}}, schedulingGates=gates
        ),
        manifest(f"{K}/v1beta2", "Workload", spec={"queueName": "q", "podSets": []}),
        cluster_queue(f"{K}/v1beta2", admissionScope={"admissionMode": "NoAdmissionFairSharing"})
        | {"status": {"a": 1}},
        manifest(f"{K}/v1beta2", "WorkloadPriorityClass", value=7),
    )
    gated, _, priority = (each.object for each in loaded.objects)
    assert [gate.name for gate in gated.spec.scheduling_gates] == ["example.com/own"]
    assert (priority.value, loaded.skipped) == (7, [])


def test_a_job_without_labels_joins_its_templates_queue(objects):
    assert objects(job(template=template({"labels": QUEUED})))[0].metadata.labels == QUEUED


def test_a_gang_is_as_large_as_the_pods_that_run_at_once(objects):
    assert objects(job({"labels": QUEUED}, parallelism=20_000, completions=10_000))[0].spec.size == 10_000


@pytest.mark.parametrize("written", [cron_job(job({"labels": QUEUED})), cron_job(job(), {"labels": QUEUED})])
def test_a_cron_jobs_jobs_join_its_queue(objects, written):
    assert objects(written)[0].spec.job_template.metadata.labels == QUEUED


def least(count):
    return {"labels": QUEUED, "annotations": {f"{K}/job-min-parallelism": count}}


WRONG = {
    f"label {K}/max-exec-time-seconds must be a whole number": [job({"labels": {f"{K}/max-exec-time-seconds": "1h"}})],
    f"annotation {K}/job-min-parallelism must be a whole number": [cron_job(job(least("0")))],
    "must be below the Job's pod count, 3": [job(least("3"), parallelism=5, completions=3)],
    f"needs the annotation {K}/pod-group-total-count": [member(size="")],
    f"needs the label {K}/pod-group-name": [pod(metadata={"annotations": {f"{K}/pod-group-total-count": "2"}})],
    "must be those of its member at a.yaml, line 1": [member("a"), member("b", size="3")],
    "pod group g: queue-name": [member("a"), member("b", queue="other")],
    "this is an annotation, not a label": [job({"labels": {f"{K}/job-min-parallelism": "1"}})],
    "this is a label, not an annotation": [job({"annotations": {f"{K}/priority-class": "high"}})],
    f"did you mean {K}/priority-class?": [job({"labels": {f"{K}/priorityclass": "high"}})],
    "spec.cohortName: 'Team A' cannot be a name": [cluster_queue(cohortName="Team A")],
    "older name of cohortName": [cluster_queue(f"{K}/v1beta1", cohort="a", cohortName="b")],
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_label_or_name_is_named(refusal, message):
    assert message in refusal(*WRONG[message])


def test_kueues_spellings_count_only_when_asked_for_and_yield_to_moorages():
    labels = {f"{K}/priority-class": "low", "moorage.dev/priority-class": "high", f"{K}/max-exec-time-seconds": "60"}
    annotations = {f"{K}/pod-group-total-count": "4", "moorage.dev/job-min-parallelism": "2"}
    annotations |= {"provreq.moorage.dev/size": "1", f"provreq.{K}/size": "2"}
    metadata = ObjectMeta(labels=labels | {f"{K}/pod-group-name": "g"}, annotations=annotations)
    own = {"priority_class": "high", "max_seconds": 0, "min_count": 2, "group": "", "group_size": 0}
    own |= {"provisioning_parameters": (("size", "1"),)}

    assert read_terms(metadata, kueue=False) == own
    assert read_terms(metadata, kueue=True) == own | {"max_seconds": 60, "group": "g", "group_size": 4}
