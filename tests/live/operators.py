"""Stands in for the operators, with small CRDs. It shares no code with Moorage's adapters."""

import json
from contextlib import suppress
from copy import deepcopy

from tests.live.objects import manifest
from tests.live.team import Team, pod_spec
from tests.rig.api import ApiError
from tests.rig.checks import QUEUE_LABEL

POD_GROUP = "scheduling.x-k8s.io/pod-group"
JOB_SET_NAME = "jobset.sigs.k8s.io/jobset-name"
_TRAINER, _LWS = "trainer.kubeflow.org/v1alpha1", "leaderworkerset.sigs.k8s.io"
_REPLICA_SPECS = {
    "PyTorchJob": ("pytorchReplicaSpecs", "Master"),
    "TFJob": ("tfReplicaSpecs", "Chief"),
    "JAXJob": ("jaxReplicaSpecs", None),
    "XGBoostJob": ("xgbReplicaSpecs", "Master"),
    "PaddleJob": ("paddleReplicaSpecs", "Master"),
    "MPIJob": ("mpiReplicaSpecs", "Launcher"),
}
KINDS = {
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "TrainJob": _TRAINER,
    **dict.fromkeys(_REPLICA_SPECS, "kubeflow.org/v1"),
    "MPIJob": "kubeflow.org/v2beta1",
    "RayCluster": "ray.io/v1",
    "RayJob": "ray.io/v1",
    "LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1",
    "PodGroup": "scheduling.x-k8s.io/v1alpha1",
}


def crd(api_version, kind):
    (group, version), plural = api_version.split("/"), f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    subresources = {"status": {}}
    if kind == "PyTorchJob":
        paths = {"specReplicasPath": ".spec.pytorchReplicaSpecs.Worker.replicas", "statusReplicasPath": ".status.count"}
        subresources["scale"] = paths
    spec = {
        "group": group,
        "scope": "Cluster" if kind.startswith("Cluster") else "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [
            {"name": version, "served": True, "storage": True, "schema": schema, "subresources": subresources}
        ],
    }
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec)


def install_crds(plane):
    kinds = KINDS | {"TrainingRuntime": _TRAINER, "ClusterTrainingRuntime": _TRAINER}
    plane.kubectl("apply", "-f", "-", input="\n".join(json.dumps(crd(kinds[kind], kind)) for kind in kinds))
    plane.kubectl("wait", "--for=condition=Established", "crd", "--all")


def _template():
    return {"spec": pod_spec()}


def replicated(name, pods, template=None):
    spec = {"parallelism": pods, "completions": pods, "backoffLimit": 0, "template": template or _template()}
    return {"name": name, "replicas": 1, "template": {"spec": spec}}


def runtime(name):
    job = replicated("node", 1, {"spec": pod_spec() | {"containers": [{"name": "node", "image": "none"}]}})
    job["template"]["metadata"] = {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}}
    return manifest(_TRAINER, "ClusterTrainingRuntime", name, spec={"template": {"spec": {"replicatedJobs": [job]}}})


def sample(kind, queue, name="work"):
    """As a user writes it. It has three pods of one CPU, though a RayJob's third is its smaller submitter."""
    workers = {"groupName": "gpu", "replicas": 2 if kind == "RayCluster" else 1, "template": _template()}
    ray = {"headGroupSpec": {"template": _template()}, "workerGroupSpecs": [workers]}
    if kind in _REPLICA_SPECS:
        field, first = _REPLICA_SPECS[kind]
        counts = {first: 1, "Worker": 2} if first else {"Worker": 3}
        spec = {field: {role: {"replicas": count, "template": _template()} for role, count in counts.items()}}
    else:
        spec = {
            "JobSet": {"replicatedJobs": [replicated("driver", 1), replicated("workers", 2)]},
            "TrainJob": {
                "runtimeRef": {"name": "torch"},
                "trainer": {"numNodes": 3, "resourcesPerNode": {"requests": {"cpu": 1}}},
            },
            "RayCluster": ray,
            "RayJob": {"shutdownAfterJobFinishes": True, "rayClusterSpec": ray},
            "LeaderWorkerSet": {
                "replicas": 1,
                "leaderWorkerTemplate": {"size": 3, "leaderTemplate": _template(), "workerTemplate": _template()},
            },
            "PodGroup": {"minMember": 3},
        }[kind]
    return manifest(KINDS[kind], kind, name, {QUEUE_LABEL: queue} if queue else {}, spec=spec)


def owned_by(owner):
    own = {key: owner["metadata"][key] for key in ("name", "uid")}
    return [{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True, **own}]


def child(api_version, kind, name, owner, spec, **metadata):
    metadata = {"name": name, "ownerReferences": owned_by(owner), **metadata}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def link(kind, name, owner, **metadata):
    """An object of a built-in kind that can stand between an owner and its pods, and that makes none itself."""
    if kind == "Pod":
        return child("v1", kind, name, owner, pod_spec(), **metadata)
    if kind == "Job":
        return child("batch/v1", kind, name, owner, {"parallelism": 0, "template": _template()}, **metadata)
    template = {"metadata": {"labels": {"link": name}}, "spec": pod_spec(restartPolicy="Always")}
    spec = {"replicas": 0, "selector": {"matchLabels": {"link": name}}, "template": template}
    return child("apps/v1", kind, name, owner, spec, **metadata)


def is_suspended(item):
    return item["spec"].get("runPolicy", item["spec"]).get("suspend", False)


class OperatedTeam(Team):
    """Its operators work while a test waits, as its kubelets do. They need Kubernetes' Job controller."""

    def __init__(self, cluster, name):
        super().__init__(cluster, name)
        self._kinds = {}

    def operate(self, item):
        owned = {"TrainJob": ["JobSet"], "RayJob": ["RayCluster"]}.get(item["kind"], [])
        self._kinds |= dict.fromkeys((item["kind"], *owned))
        return self.create(item)

    def wait(self, condition, what):
        return super().wait(lambda: self._step() or condition(), what)

    def operated_pods(self):
        """All but those of the Jobs that the team submitted itself."""
        return [each for each in self.pods() if each["metadata"]["name"].startswith("work")]

    def end(self, kind):
        """Its pods succeed, and its operator says so. A kind that never ends is deleted."""
        self._kinds.clear()
        if kind in ("RayCluster", "LeaderWorkerSet"):
            self.api.delete(kind, "work", self.name)
            self.api.delete_all("Pod", self.name)
            return
        condition = {"JobSet": "Completed", "TrainJob": "Complete"}.get(kind, "Succeeded")
        status = {"conditions": [{"type": condition, "status": "True"}]}
        status = {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"} if kind == "RayJob" else status
        for each in self.operated_pods():
            self.kubelet.set_phase(each, "Succeeded")
        self.api.patch(kind, "work", {"status": status}, self.name, "status")

    def _step(self):
        for kind in self._kinds:
            for item in self.api.list(kind, self.name):
                self._have = {each["metadata"]["name"]: each for each in self.pods()}
                getattr(self, "_kubeflow" if kind in _REPLICA_SPECS else f"_{kind.lower()}")(item)

    def _find(self, kind, name):
        return next(iter(self.api.list(kind, self.name, fieldSelector=f"metadata.name={name}")), None)

    def _keep(self, made, *, suspend=None):
        """Creates it, or else brings its suspend field up to date."""
        kind, name = made["kind"], made["metadata"]["name"]
        change = {} if suspend is None else {"suspend": suspend}
        if (found := self._find(kind, name)) is None:
            return self.create(made | {"spec": made["spec"] | change})
        return self.patch(kind, name, {"spec": change}) if change and is_suspended(found) != suspend else found

    def _keep_pod(self, name, owner, template, labels, *, wanted=True):
        if wanted and name not in self._have:
            metadata = template.get("metadata", {})
            metadata = metadata | {"labels": metadata.get("labels", {}) | labels}
            self._have[name] = self.create(child("v1", "Pod", name, owner, template["spec"], **metadata))
        elif not wanted and name in self._have and "deletionTimestamp" not in self._have[name]["metadata"]:
            with suppress(ApiError):
                self.api.request("DELETE", f"/api/v1/namespaces/{self.name}/pods/{name}")

    def _jobset(self, item):
        for each in item["spec"]["replicatedJobs"]:
            name, spec = item["metadata"]["name"], deepcopy(each["template"]["spec"]) | {"completionMode": "Indexed"}
            labels = {JOB_SET_NAME: name, "jobset.sigs.k8s.io/replicatedjob-name": each["name"]}
            spec["template"].setdefault("metadata", {})["labels"] = labels | {"jobset.sigs.k8s.io/job-index": "0"}
            made = child("batch/v1", "Job", f"{name}-{each['name']}-0", item, spec, labels=labels)
            self._keep(made, suspend=is_suspended(item))

    def _trainjob(self, item):
        trainer, spec = item["spec"]["trainer"], runtime("")["spec"]["template"]["spec"]
        job = spec["replicatedJobs"][0]["template"]["spec"]
        job |= dict.fromkeys(("parallelism", "completions"), trainer["numNodes"])
        job["template"]["spec"]["containers"][0]["resources"] = trainer["resourcesPerNode"]
        self._keep(child(KINDS["JobSet"], "JobSet", item["metadata"]["name"], item, spec), suspend=is_suspended(item))

    def _kubeflow(self, item):
        name = item["metadata"]["name"]
        for role, each in item["spec"][_REPLICA_SPECS[item["kind"]][0]].items():
            key = "job-role" if item["kind"] == "MPIJob" else "replica-type"
            labels = {"training.kubeflow.org/job-name": name, f"training.kubeflow.org/{key}": role.lower()}
            if role == "Launcher":
                spec = {"backoffLimit": 0, "template": each["template"] | {"metadata": {"labels": labels}}}
                self._keep(child("batch/v1", "Job", f"{name}-launcher", item, spec), suspend=is_suspended(item))
                continue
            for index in range(each["replicas"]):
                own = labels | {"training.kubeflow.org/replica-index": str(index)}
                pod_name = f"{name}-{role.lower()}-{index}"
                self._keep_pod(pod_name, item, each["template"], own, wanted=not is_suspended(item))

    def _raycluster(self, item):
        name, spec = item["metadata"]["name"], item["spec"]
        head = spec["headGroupSpec"] | {"groupName": "headgroup", "replicas": 1}
        for group in (head, *spec["workerGroupSpecs"]):
            labels = {"ray.io/cluster": name, "ray.io/group": group["groupName"]}
            for index in range(2):
                wanted = index < group["replicas"] and not is_suspended(item)
                self._keep_pod(f"{name}-{group['groupName']}-{index}", item, group["template"], labels, wanted=wanted)

    def _rayjob(self, item):
        """As KubeRay does, it copies all its marks to a new cluster for each start, and submits once that is ready."""
        name, metadata = item["metadata"]["name"], item["metadata"]
        if is_suspended(item):
            for kind in ("RayCluster", "Job"):
                if self._find(kind, name):
                    self.api.delete(kind, name, self.name)
            for each in self.operated_pods():
                self._keep_pod(each["metadata"]["name"], item, {}, {}, wanted=False)
            return
        marks = {key: metadata.get(key, {}) for key in ("labels", "annotations")}
        self._keep(child("ray.io/v1", "RayCluster", name, item, item["spec"]["rayClusterSpec"], **marks))
        if [each["status"]["phase"] for each in self.operated_pods()] == ["Running"] * 2:
            template = _template()
            template["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "500m", "memory": "200Mi"}}
            self._keep(child("batch/v1", "Job", name, item, {"template": template}))

    def _leaderworkerset(self, item):
        name, templates = item["metadata"]["name"], item["spec"]["leaderWorkerTemplate"]
        leaders = self._keep(link("StatefulSet", name, item))
        for group in range(item["spec"]["replicas"]):
            labels = {f"{_LWS}/name": name, f"{_LWS}/group-index": str(group)}
            leader = f"{name}-{group}"
            if leader not in self._have and self._find("StatefulSet", leader):
                self.api.delete("StatefulSet", leader, self.name)
            self._keep_pod(leader, leaders, templates["leaderTemplate"], labels | {f"{_LWS}/worker-index": "0"})
            if "deletionTimestamp" not in self._have[leader]["metadata"]:
                workers = self._keep(link("StatefulSet", leader, self._have[leader]))
                for index in range(1, templates["size"]):
                    own = labels | {f"{_LWS}/worker-index": str(index)}
                    self._keep_pod(f"{leader}-{index}", workers, templates["workerTemplate"], own)

    def _podgroup(self, item):
        name = item["metadata"]["name"]
        for index in range(item["spec"]["minMember"]):
            if f"{name}-{index}" not in self._have:
                self.create(manifest("v1", "Pod", f"{name}-{index}", {POD_GROUP: name}, spec=pod_spec()))
