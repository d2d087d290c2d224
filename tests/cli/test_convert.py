"""`moorage convert` changes what is Kueue's, and nothing else."""

import json

import pytest
import yaml

from moorage.manifests.from_kueue import convert
from moorage.manifests.references import dependents
from moorage.model.errors import BadInput
from tests.manifests.samples import (
    cluster_queue,
    container,
    controller,
    cron_job,
    damaged,
    job,
    manifest,
    member,
    pod,
    template,
)
from tests.simulator.operators import SWEEP, sweep

K, M = "kueue.x-k8s.io", "moorage.dev"
V1, V2 = f"{K}/v1beta1", f"{K}/v1beta2"
# Each would be read as something else if it were written bare.
TEXTS = ["y", "N", "on", "1e3", "08", "0o7", "0x1F", "1_000", ".5", "12:30", "2027-01-15", "~", "", "="]
TEXTS += ["two\nlines\n", " indented\n\n", "naïve ☃ 🚢", "\x1b[2J", "a\x85b\u2028c", "tab\t\r\n"]
SETTINGS = manifest("v1", "ConfigMap", data={f"k{n}": text for n, text in enumerate([*TEXTS, f"{K}/queue-name"])})


def queued(prefix, **more):
    return {"labels": {f"{prefix}/queue-name": "q", f"{prefix}/priority-class": "high"}, **more}


def batch(prefix, **pod_spec):
    metadata = queued(prefix, annotations={f"{prefix}/job-min-parallelism": "2", "example.com/note": "kept"})
    variable = {"name": "Q", "valueFrom": {"fieldRef": {"fieldPath": f"metadata.labels['{prefix}/queue-name']"}}}
    spec = template(restartPolicy="Never", containers=[container(env=[variable])], **pod_spec)
    return job(metadata, parallelism=3, backoffLimit=7, template=spec)


def selecting(prefix, **pod_spec):
    labels = {f"{prefix}/queue-name": "q"}
    selector = {"matchLabels": labels, "matchExpressions": [{"key": f"{prefix}/queue-name", "operator": "Exists"}]}
    return controller("StatefulSet", selector=selector, template=template({"labels": labels}, **pod_spec))


def merged(item, metadata=None, **spec):
    return item | {"metadata": item["metadata"] | (metadata or {}), "spec": item["spec"] | spec}


OURS = {"schedulerName": "moorage"}
DUMPED = {
    "uid": "u",
    "resourceVersion": "5",
    "generation": 2,
    "creationTimestamp": "2027-01-15T08:00:00Z",
    "managedFields": [{"manager": "kueue"}],
    "finalizers": [f"{K}/resource-in-use"],
    "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"},
}
OWN_GATE = {"name": "example.com/own"}
CASES = {
    "a v1beta1 queue": (
        cluster_queue(V1, cohort="all", admissionChecks=[], flavorFungibility={"whenCanPreempt": "Preempt"}),
        cluster_queue(cohortName="all", flavorFungibility={"whenCanPreempt": "MayStopSearch"}),
    ),
    "a dumped queue": (
        manifest(V2, "LocalQueue", metadata=DUMPED | {"labels": {"a": "b"}}, spec={"clusterQueue": "x"}, status={}),
        manifest(f"{M}/v1", "LocalQueue", metadata={"labels": {"a": "b"}}, spec={"clusterQueue": "x"}),
    ),
    "a cohort": (
        manifest(f"{K}/v1alpha1", "Cohort", spec={"parent": "all"}),
        manifest(f"{M}/v1", "Cohort", spec={"parentName": "all"}),
    ),
    "a flavor": (manifest(V2, "ResourceFlavor"), manifest(f"{M}/v1", "ResourceFlavor")),
    "a priority": tuple(manifest(version, "WorkloadPriorityClass", value=9) for version in (V1, f"{M}/v1")),
    "a Job": (batch(K), batch(M, **OURS)),
    "a CronJob": (cron_job(batch(K)), cron_job(batch(M, **OURS))),
    "a labelled CronJob": (
        cron_job(job(template=template(restartPolicy="Never")), {"name": "y", **queued(K)}),
        cron_job(job(queued(M), template=template(restartPolicy="Never", **OURS)), {"name": "y", **queued(M)}),
    ),
    "a Deployment": (
        controller(metadata=queued(K)),
        controller(metadata=queued(M), template=template({"labels": {"app": "a"} | queued(M)["labels"]}, **OURS)),
    ),
    "a selector": (selecting(K), selecting(M, **OURS)),
    "a gated pod": (
        merged(member(), {"finalizers": [f"{K}/managed"]}, schedulingGates=[{"name": f"{K}/admission"}, OWN_GATE]),
        merged(member(prefix=M), schedulingGates=[OWN_GATE], **OURS),
    ),
    "a profile's pod": (pod("packed", queued(M), schedulerName="packed"),) * 2,
    "a pod in no queue": (pod("plain", resourceClaims=[{"name": "a", "resourceClaimName": "b"}]),) * 2,
    "text": (SETTINGS, SETTINGS),
}


@pytest.fixture
def converted(tmp_path):
    def converted(*items, **options):
        (tmp_path / "a.json").write_text(json.dumps(items))
        return convert([str(tmp_path / "a.json")], **options)

    return converted


@pytest.mark.parametrize("case", CASES)
def test_an_object_is_rewritten_once(converted, case):
    before, after = CASES[case]
    assert converted(before) == ([after], [])
    assert converted(after) == ([after], [])


def test_the_server_accepts_the_output_and_reads_its_text_as_text(plane, moorage):
    source = json.dumps([before for before, _ in CASES.values()])
    done = moorage("convert", "-", stdin=source)
    assert (done.returncode, done.stderr) == (0, "")

    assert len(plane.kubectl("apply", "-f", "-", input=done.stdout).splitlines()) == len(CASES)
    assert plane.api.get("ConfigMap", "x")["data"] == SETTINGS["data"]
    assert moorage("convert", "-", stdin=done.stdout).stdout == done.stdout
    as_json = json.loads(moorage("convert", "-", "-o", "json", stdin=source).stdout)
    assert as_json["items"] == list(yaml.safe_load_all(done.stdout))
    assert "\x1b" not in done.stdout


def test_what_anchors_share_is_converted_only_where_it_is_queued(tmp_path):
    (tmp_path / "a.yaml").write_text(
        yaml.safe_dump([plain := pod("a"), plain | {"metadata": {"name": "b"} | queued(K)}])
    )
    assert [item["spec"].get("schedulerName") for item in convert([str(tmp_path)]).objects] == [None, "moorage"]


def operators(metadata, **pod_spec):
    return manifest("example.com/v1", "Training", spec={"workers": [{"template": template(metadata, **pod_spec)}]})


def test_an_operators_pod_template_is_converted(converted):
    assert converted(operators(queued(K))).objects == [operators(queued(M), **OURS)]


def job_set(prefix, **pod_spec):
    pods = template({"annotations": {f"{prefix}/podset-required-topology": "rack"}}, **pod_spec)
    jobs = [{"name": "a", "template": {"spec": {"template": pods}}}]
    return manifest("jobset.x-k8s.io/v1alpha2", "JobSet", metadata=queued(prefix), spec={"replicatedJobs": jobs})


def train_job(prefix):
    pods = {"metadata": {"annotations": {f"{prefix}/podset-preferred-topology": "rack"}}, "spec": {"containers": []}}
    jobs = [{"name": "node", "template": {"spec": {"template": pods}}}]
    patches = [{"trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}}}]
    spec = {"runtimeRef": {"name": "torch"}, "runtimePatches": patches}
    return manifest("trainer.kubeflow.org/v1alpha1", "TrainJob", metadata=queued(prefix), spec=spec)


def pod_group(prefix):
    return manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", metadata=queued(prefix), spec={"minMember": 2})


def test_operators_kinds_are_converted_with_their_templates(converted):
    objects, warnings = converted(job_set(K), train_job(K), pod_group(K))

    assert (objects, warnings) == ([job_set(M, **OURS), train_job(M), pod_group(M)], [])


def test_a_kind_of_ones_own_is_converted_with_its_configuration(moorage, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(SWEEP))
    given = json.dumps(sweep("s", 2, queue=None, labels={f"{K}/queue-name": "q"}))

    done = moorage("convert", "-", "--config", str(tmp_path / "config.json"), stdin=given)

    assert yaml.safe_load(done.stdout)["metadata"]["labels"] == {f"{M}/queue-name": "q"}
    assert "on a Sweep" in moorage("convert", "-", stdin=given).stderr


def test_what_its_owner_may_not_expect_gives_a_warning(converted):
    owned = manifest(V2, "Workload", metadata={"ownerReferences": [{"kind": "Job", "name": "x"}]})
    objects, (replaced, left_out) = converted(batch(K, schedulerName="other"), owned)

    assert objects == [batch(M, **OURS)]
    assert replaced.endswith("Job default/x: schedulerName other is replaced by moorage")
    assert "Workload x: left out" in left_out


UNSUPPORTED = {
    "admission checks": cluster_queue(V1, admissionChecks=["a"]),
    "the kind MultiKueueCluster": manifest(V2, "MultiKueueCluster"),
    "the kind Workload": manifest(V2, "Workload"),
    "Kueue's Configuration": {"apiVersion": f"config.{V2}", "kind": "Configuration"},
    "queue-name on a RayService": manifest("ray.io/v1", "RayService", metadata=queued(K)),
    "elastic jobs": job(queued(K, annotations={f"{K}/elastic-job": "true"})),
    "admission-gated-by": operators(queued(K, annotations={f"{K}/admission-gated-by": "a"})),
}


@pytest.mark.parametrize("feature", UNSUPPORTED)
def test_what_is_unsupported_is_refused_by_name_or_listed(converted, feature):
    with pytest.raises(BadInput, match=feature):
        converted(UNSUPPORTED[feature])
    objects, [warning] = converted(UNSUPPORTED[feature], SETTINGS, skip_unsupported=True)
    assert (objects, feature in warning) == ([SETTINGS], True)


def test_two_spellings_that_differ_are_refused(converted):
    with pytest.raises(BadInput, match="differ; keep one"):
        converted(job({"labels": {f"{K}/queue-name": "a", f"{M}/queue-name": "b"}}))


def test_a_fault_prints_no_object(moorage):
    done = moorage("convert", "-", stdin=json.dumps([SETTINGS, cluster_queue(V2, quota={"nominalQuota": -1})]))
    assert (done.returncode, done.stdout) == (2, "")
    assert "ClusterQueue x: spec.resourceGroups[0].flavors[0].resources[0].nominalQuota: -1 is negative" in done.stderr


def test_damage_raises_nothing_but_bad_input(converted):
    sound = (controller(metadata=queued(K)), CASES["a gated pod"][0], CASES["a dumped queue"][0], operators(queued(K)))
    messages = []
    for content in (content for item in sound for content in damaged(item)):
        try:
            converted(content)
        except BadInput as error:
            messages.append(str(error))
    assert messages
    assert all("a.json" in message for message in messages)


def test_what_names_a_skipped_object_is_skipped_too(converted):
    chain = [
        merged(job(queued(K)), {"name": "in-the-queue"}),
        cron_job(job(queued(K))),
        operators(queued(K)),
        manifest(V2, "LocalQueue", "q", spec={"clusterQueue": "x"}),
        manifest(V2, "ClusterQueue", "x", spec={"concurrentAdmissionPolicy": {}}),
    ]
    sound = [
        manifest(V2, "LocalQueue", "q", {"namespace": "other"}, spec={"clusterQueue": "f"}),
        manifest(V2, "ClusterQueue", "f", spec={"cohortName": "undeclared"}),
        job(queued(K, namespace="other")),
    ]

    objects, warnings = converted(*chain, *sound, skip_unsupported=True)

    assert objects == converted(*sound).objects
    assert len(warnings) == len(chain)
    assert "Job default/in-the-queue: skipped: it names LocalQueue default/q, which is left out" in warnings[1]
    assert "LocalQueue default/q: skipped: it names ClusterQueue x, which is left out" in warnings[4]


def test_what_is_left_out_is_followed_through_flavors_and_cohorts():
    groups = cluster_queue()["spec"]["resourceGroups"]
    chain = [
        manifest(V2, "ClusterQueue", "member", spec={"cohortName": "child"}),
        manifest(V2, "Cohort", "child", spec={"parentName": "root"}),
        manifest(V2, "Cohort", "root", spec={"resourceGroups": groups}),
        manifest(V2, "ResourceFlavor", "f", spec={"topologyName": "racks"}),
    ]
    named = ["Cohort child", "Cohort root", "ResourceFlavor f", "Topology racks"]
    assert dependents(chain, [("", "Topology", "racks")]) == dict(enumerate(named))


def test_a_stateful_sets_pod_loses_what_kueue_wrote_for_itself(converted):
    marks = {"pod-suspending-parent": "statefulset", "pod-group-total-count": "2", "pod-group-serving": "true"}
    annotations = {f"{K}/{key}": text for key, text in marks.items()} | {f"{K}/pod-group-name": "db", "note": "kept"}
    [after] = converted(pod("db-0", queued(K, annotations=annotations))).objects
    assert after == pod("db-0", queued(M, annotations={"note": "kept"}), **OURS)
