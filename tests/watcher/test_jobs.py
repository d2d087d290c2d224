"""A Job's fact describes the pods that it will make, as its owner wrote it."""

import msgspec
import pytest

from moorage.events.admissions import Grant, Stamp, Template
from moorage.events.facts import Terms
from moorage.model.queueing import Queueing
from moorage.model.selectors import having
from moorage.model.taints import Toleration
from tests.simulator.support import ZONE, claim_spec, job, manifest

SPOT = {"nodeSelector": {"disk": "ssd", "pool": "spot"}, "tolerations": [{"key": "spot", "operator": "Exists"}]}


def stamped(uid, restore=None):
    stamp = Stamp(uid, 1, "cq", 0.0, (Grant("main", 2, {"cpu": "spot"}, {"cpu": 1000}),), restore)
    return {"annotations": {"moorage.dev/admission": msgspec.json.encode(stamp).decode()}}


def with_server_labels(made):
    name = made["metadata"]["name"]
    labels = {prefix + key: name for prefix in ("", "batch.kubernetes.io/") for key in ("job-name", "controller-uid")}
    made["spec"]["template"]["metadata"] = {"labels": labels | {"app": "x"}}
    made["spec"]["selector"] = {"matchLabels": {"batch.kubernetes.io/controller-uid": name}}
    return made


def test_only_a_job_in_a_queue_is_a_fact(watching):
    watched = watching()
    assert watched.see(job("plain", None)) == []
    fact = watched.fact(job("j", "q", 4, priority_class="high", min_pods=2, spec={"suspend": True}))
    assert (fact.shape.local_queue, fact.shape.pod_set_name, fact.shape.charge) == ("q", "main", {"cpu": 1000})
    assert (fact.count, fact.suspended, fact.annotated, fact.from_kueue) == (4, True, True, False)
    assert fact.terms == Terms(priority_class="high", min_count=2)
    assert watched.fact(job("j", None)) is None


def test_a_job_without_a_label_can_be_managed_but_not_in_an_unmanaged_namespace(watching):
    watched = watching(queueing=Queueing(manage_jobs_without_queue_name=True))
    assert watched.fact(job("j", None)).shape.local_queue == "default"
    assert watched.fact(job("system", None, namespace="kube-system")) is None
    assert "a gang of more than" in watched.fact(job("huge", None, 10**6)).shape.unsupported


def test_a_stamped_job_keeps_its_queue_without_its_label_unless_the_stamp_is_anothers(watching):
    watched = watching(job("j", "q"), job("copy", "q"))
    assert watched.fact(job("j", None, meta=stamped("j"))).shape.local_queue == "q"
    assert watched.fact(job("copy", None, meta=stamped("j"))) is None


def test_the_shape_has_what_the_api_server_will_add_to_the_pods(watching):
    limits = [{"type": "Container", "defaultRequest": {"memory": "1Gi", "cpu": "5"}}]
    scheduling = {"nodeSelector": {"runtime": "vm"}}
    watched = watching(
        manifest("v1", "LimitRange", "limits", spec={"limits": limits}),
        manifest("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=7),
        manifest("node.k8s.io/v1", "RuntimeClass", "vm", overhead={"podFixed": {"cpu": "250m"}}, scheduling=scheduling),
    )
    containers = [{"name": "main", "resources": {"limits": {"cpu": 2}}}]
    template = {"containers": containers, "priorityClassName": "urgent", "runtimeClassName": "vm"}
    fact = watched.fact(job("j", "q", template=template))
    assert fact.shape.requests == fact.shape.charge == {"cpu": 2250, "memory": 2**30}
    assert (fact.shape.priority, fact.shape.node_selector) == (7, having({"runtime": "vm"}))
    assert [each.toleration_seconds for each in fact.shape.tolerations] == [300, 300]
    assert fact.template == Template(1)


def test_a_job_is_projected_again_as_its_priority_class_comes_and_goes(watching):
    watched = watching(job("j", "q", template={"priorityClassName": "urgent"}), job("other", "q"))
    urgent = manifest("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=7)
    missing = watched.state.controllers["j"]
    assert "there is no PriorityClass urgent" in missing.shape.unsupported
    [record] = watched.see(urgent)
    assert (record.fact.shape.priority, record.fact.shape.unsupported) == (7, "")
    watched.delete(urgent)
    assert watched.state.controllers["j"] == missing


def test_a_deleted_job_does_not_come_back_when_a_default_changes(watching):
    watched = watching(job("j", "q"))
    watched.delete(job("j", "q"))
    assert watched.see(manifest("scheduling.k8s.io/v1", "PriorityClass", "all", value=1, globalDefault=True)) == []


def test_an_admissions_changes_are_undone_but_a_running_job_counts_the_pods_it_has(watching):
    watched = watching()
    written = watched.fact(job("j", "q", 8, template={"nodeSelector": {"disk": "ssd"}}, spec={"suspend": True}))
    admitted = {"template": SPOT, "meta": stamped("j", written.template)}
    running = watched.fact(job("j", "q", 8, spec={"parallelism": 2}, **admitted))
    evicted = watched.fact(job("j", "q", 8, spec={"parallelism": 2, "suspend": True}, **admitted))
    assert running.shape == evicted.shape == written.shape
    assert running.template == evicted.template == Template(8, {"disk": "ssd"})
    assert (running.count, evicted.count) == (2, 8)
    adopted = watched.fact(job("adopted", "q", template=SPOT, meta=stamped("adopted")))
    assert adopted.template == Template(1, SPOT["nodeSelector"], (Toleration("spot", "Exists"),))


@pytest.mark.parametrize(
    ("parallelism", "completions", "succeeded", "count"),
    [(4, 10, 6, 4), (4, 10, 7, 3), (4, 2, 0, 2), (4, None, 1, 3), (1, 1, 1, 1), (0, 3, 0, 0), (2, 2, 3, 0)],
)
def test_pods_that_will_not_run_again_are_not_counted(watching, parallelism, completions, succeeded, count):
    made = job("j", "q", parallelism, spec={"completions": completions}, status={"succeeded": succeeded})
    assert watching().fact(made).count == count


def test_its_status_says_whether_it_has_started_is_ready_and_has_finished(watching):
    def flags(**status):
        fact = watching().fact(job("j", "q", 3, status=status))
        return fact.has_start_time, fact.ready, fact.finished

    assert flags(ready=2, conditions=[{"type": "Suspended", "status": "True"}]) == (False, False, False)
    assert flags(startTime="2024-01-01T00:00:00Z", ready=2, succeeded=1) == (True, True, False)
    assert flags(conditions=[{"type": "Failed", "status": "True"}]) == (False, False, True)


def test_jobs_alike_share_a_shape_unless_their_terms_could_select_their_own_pods(watching):
    def shapes(**template):
        return [watching().fact(with_server_labels(job(name, "q", template=template))).shape for name in "ab"]

    a, b = shapes(volumes=[{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}}])
    assert (a.key, a.labels, [use.name for use in a.volume_claims]) == (b.key, {"app": "x"}, ["*-scratch"])
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}
    a, b = shapes(topologySpreadConstraints=[spread | {"matchLabelKeys": ["job-name"]}])
    assert a.key != b.key
    assert a.spread[0].selector == having({"job-name": "a"})


def test_a_job_for_another_scheduler_is_foreign(watching):
    ours, theirs = (watching().fact(job("j", "q", template={"schedulerName": name})) for name in ("moorage", "other"))
    assert (ours.foreign, theirs.foreign) == (False, True)
    assert ours.shape.profile == theirs.shape.profile == "moorage"


def test_a_bad_label_is_the_reason_that_it_cannot_start(watching):
    fact = watching().fact(job("j", "q", labels={"moorage.dev/max-exec-time-seconds": "soon"}))
    assert "moorage.dev/max-exec-time-seconds must be a whole number" in fact.shape.unsupported
