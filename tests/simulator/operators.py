"""Manifests of operators' objects."""

from tests.simulator.support import manifest, pod_spec

QUEUE = "moorage.dev/queue-name"


def template(cpu=1, *, runtime=None, annotations=None, **fields):
    timed = {"moorage.dev/simulate-runtime": runtime} if runtime else {}
    return {"metadata": {"annotations": timed | (annotations or {})}, "spec": pod_spec(cpu, **fields)}


def operated(api_version, kind, name, spec, *, queue="q", priority_class=None, labels=None, **options):
    own = {QUEUE: queue, "moorage.dev/priority-class": priority_class}
    labels = {key: value for key, value in own.items() if value} | (labels or {})
    return manifest(api_version, kind, name, labels=labels, spec=spec, **options)


def replicated(name, pods=1, cpu=1, *, jobs=1, completions=None, after=None, **fields):
    """`after` is by the name of each replicated job that it depends on: Ready or Complete."""
    job = {"spec": {"parallelism": pods, "completions": completions or pods, "template": template(cpu, **fields)}}
    depends = {"dependsOn": [{"name": name, "status": status} for name, status in after.items()]} if after else {}
    return {"name": name, "replicas": jobs, "template": job, **depends}


def job_set(name, *jobs, spec=None, **options):
    return operated(
        "jobset.x-k8s.io/v1alpha2", "JobSet", name, {"replicatedJobs": list(jobs), **(spec or {})}, **options
    )


def kubeflow(kind, name, *, cpu=1, spec=None, replicas, **options):
    """`replicas` is by replica type."""
    field = {"XGBoostJob": "xgb"}.get(kind, kind.removesuffix("Job").lower()) + "ReplicaSpecs"
    specs = {role: {"replicas": count, "template": template(cpu)} for role, count in replicas.items()}
    version = "kubeflow.org/v2beta1" if kind == "MPIJob" else "kubeflow.org/v1"
    return operated(version, kind, name, {field: specs, **(spec or {})}, **options)


def _ray(workers, cpu):
    group = {"groupName": "gpu", "replicas": workers, "template": template(cpu)}
    return {"headGroupSpec": {"template": template(cpu)}, "workerGroupSpecs": [group]}


def ray_cluster(name, workers, cpu=1, **options):
    return operated("ray.io/v1", "RayCluster", name, _ray(workers, cpu), **options)


def ray_job(name, workers, cpu=1, *, spec=None, **options):
    spec = {"shutdownAfterJobFinishes": True, "rayClusterSpec": _ray(workers, cpu), **(spec or {})}
    return operated("ray.io/v1", "RayJob", name, spec, **options)


def leader_worker_set(name, replicas, size, cpu=1, *, spec=None, **options):
    templates = {"size": size, "leaderTemplate": template(cpu), "workerTemplate": template(cpu)}
    spec = {"replicas": replicas, "leaderWorkerTemplate": templates, **(spec or {})}
    return operated("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", name, spec, **options)


def training_runtime(name, **options):
    pods = {"spec": {"containers": [{"name": "node", "image": "torch"}]}}
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}
    job = {"name": "node", "template": {"metadata": {"labels": labels}, "spec": {"template": pods}}}
    spec = {"mlPolicy": {"numNodes": 1}, "template": {"spec": {"replicatedJobs": [job]}}}
    return manifest("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime", name, spec=spec, **options)


def train_job(name, runtime_name, nodes, cpu=1, **options):
    trainer = {"numNodes": nodes, "resourcesPerNode": {"limits": {"cpu": cpu}}}
    spec = {"runtimeRef": {"name": runtime_name}, "trainer": trainer}
    return operated("trainer.kubeflow.org/v1alpha1", "TrainJob", name, spec, **options)


def pod_group_object(name, least, **options):
    return operated("scheduling.x-k8s.io/v1alpha1", "PodGroup", name, {"minMember": least}, **options)


SWEEP = {
    "apiVersion": "moorage.dev/v1",
    "kind": "Configuration",
    "workloadKinds": [
        {
            "apiVersion": "example.com/v1",
            "kind": "Sweep",
            "suspend": "spec.paused",
            "podSets": [{"name": "trials", "template": "spec.trial", "count": [{"path": "spec.trials"}]}],
            "succeeded": [{"path": "status.phase", "in": ["Done"]}],
        }
    ],
}


def sweep(name, trials, cpu=1, **options):
    """Of a kind that only the configuration SWEEP knows."""
    return operated("example.com/v1", "Sweep", name, {"trials": trials, "trial": template(cpu)}, **options)
