"""The JobSet that Kubeflow Trainer makes of a TrainJob and the runtime that it names."""

from collections.abc import Callable

from moorage.model.adapters import OperatorObject, operator_kind
from moorage.model.field_paths import value_at, with_value
from moorage.model.meta import Json, part_of, qualified
from moorage.rules.errors import FieldError
from moorage.rules.strategic_merge import merged

_API_VERSION = "trainer.kubeflow.org/v1alpha1"
CLUSTER_RUNTIME = operator_kind(_API_VERSION, "ClusterTrainingRuntime", "clustertrainingruntimes", namespaced=False)
RUNTIME = operator_kind(_API_VERSION, "TrainingRuntime", "trainingruntimes")
RUNTIME_KINDS = (CLUSTER_RUNTIME, RUNTIME)

# Finds an object by its kind, and by its name or NAMESPACE/NAME.
Lookup = Callable[[type[OperatorObject], str], OperatorObject | None]

_STEP = ("template", "metadata", "labels", "trainer.kubeflow.org/trainjob-ancestor-step")
_POD = ("template", "spec", "template")
# The name of the container that trains, and of an MPI runtime's job of workers.
_NODE = "node"


class MissingRuntime(FieldError):
    """The TrainJob may be quite right, and be waiting for its runtime to be made."""


def runtime_of(spec: Json) -> tuple[type[OperatorObject], str]:
    """The kind and the name of the runtime that a TrainJob's spec refers to."""
    reference = part_of(spec, "runtimeRef")
    return RUNTIME if reference.get("kind") == RUNTIME.__name__ else CLUSTER_RUNTIME, str(reference.get("name", ""))


def job_set_of(train_job: OperatorObject, lookup: Lookup) -> Json:
    """Raises FieldError."""
    kind, name = runtime_of(train_job.spec)
    name = qualified(train_job.metadata.namespace if kind.namespaced else "", name)
    if (runtime := lookup(kind, name)) is None:
        raise MissingRuntime(f"{kind.__name__} {name} does not exist", "spec", "runtimeRef")
    job_set = part_of(runtime.spec, "template")
    jobs = [
        _trained(job, train_job.spec, runtime.spec) for job in _mappings(part_of(job_set, "spec"), "replicatedJobs")
    ]
    for patch in (
        part_of(each, "trainingRuntimeSpec", "template") for each in _mappings(train_job.spec, "runtimePatches")
    ):
        job_set = job_set | {"metadata": merged(part_of(job_set, "metadata"), part_of(patch, "metadata"))}
        by_name = {str(each.get("name")): each for each in _mappings(part_of(patch, "spec"), "replicatedJobs")}
        jobs = [_patched(job, by_name.get(str(job.get("name")), {})) for job in jobs]
    made: Json = with_value(job_set, ("spec", "replicatedJobs"), jobs)
    return made


def _trained(job: Json, spec: Json, runtime: Json) -> Json:
    """Gives the job that trains the TrainJob's number of nodes, and its resources for each."""
    trainer, policy = part_of(spec, "trainer"), part_of(runtime, "mlPolicy")
    nodes, is_trainer = trainer.get("numNodes", policy.get("numNodes")), value_at(job, _STEP) == "trainer"
    if "mpi" in policy:
        # The launcher has the trainer's label, and there is one of it. It may be one of the nodes as well.
        launcher_trains = bool(part_of(policy, "mpi").get("runLauncherAsNode"))
        if job.get("name") == _NODE:
            is_trainer, nodes = True, max(nodes - launcher_trains, 1) if isinstance(nodes, int) else nodes
        else:
            is_trainer, nodes = is_trainer and launcher_trains, None
    if is_trainer and nodes is not None:
        job = with_value(
            job, ("template", "spec"), part_of(job, "template", "spec") | {"parallelism": nodes, "completions": nodes}
        )
    container = (*_POD, "spec", "containers", f"name={_NODE}")
    if is_trainer and (resources := part_of(trainer, "resourcesPerNode")) and value_at(job, container):
        job = with_value(job, (*container, "resources"), resources)
    return job


def _patched(job: Json, patch: Json) -> Json:
    for path in (("template", "metadata"), (*_POD, "metadata"), (*_POD, "spec")):
        if changes := part_of(patch, *path):
            job = with_value(job, path, merged(part_of(job, *path), changes))
    return job


def _mappings(content: Json, key: str) -> list[Json]:
    items = content.get(key)
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []
