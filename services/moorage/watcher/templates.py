"""The pods that a Job will make, with what the API server will add to them."""

from collections.abc import Collection
from typing import cast

from msgspec.json import encode
from msgspec.structs import replace

from moorage.config.settings import Settings
from moorage.events.admissions import Template
from moorage.events.shape import Shape
from moorage.model.controllers import Job
from moorage.model.meta import Object, ObjectMeta, OwnerReference
from moorage.model.names import JOB_NAMES
from moorage.model.pods import Pod, PodSpec
from moorage.model.profiles import PROFILE_ANNOTATIONS, PlacementProfile, named_profiles
from moorage.model.selectors import flatten, matches
from moorage.rules.api_defaults import ApiDefaults
from moorage.rules.struct_defaults import completed
from moorage.watcher.pods import unqueued_shape

_UID_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_REMEMBERED = 4096


class TemplateShapes:
    """Many Jobs are alike, and most changes to one leave its template alone, so recent shapes are remembered."""

    def __init__(self, sources: Collection[Object]) -> None:
        self._defaults = ApiDefaults(each for each in sources if not isinstance(each, PlacementProfile))
        self._particular = [each for each in sources if isinstance(each, PlacementProfile) and _tells_jobs_apart(each)]
        self._recent: dict[bytes, Shape] = {}

    def of(self, job: Job, template: Template, settings: Settings) -> Shape:
        metadata = self._metadata(job)
        spec = replace(job.spec.template.spec, node_selector=template.node_selector, tolerations=template.tolerations)
        key = encode((metadata, spec, settings.kueue_labels))
        if key not in self._recent:
            if len(self._recent) >= _REMEMBERED:
                self._recent.clear()
            self._recent[key] = self._shape(Pod(metadata=metadata, spec=_pod_spec(spec)), settings)
        return self._recent[key]

    def _metadata(self, job: Job) -> ObjectMeta:
        """What names the Job is kept only where it could matter, so that Jobs can be twins."""
        written = job.spec.template.metadata
        annotations = {key: written.annotations[key] for key in PROFILE_ANNOTATIONS if key in written.annotations}
        particular = any(
            each.metadata.name in named_profiles(annotations) or matches(flatten(each.spec.pod_selector), _labels(job))
            for each in self._particular
        )
        return ObjectMeta(
            namespace=job.metadata.namespace,
            labels=_labels(job) if particular or _selects_pods(job.spec.template.spec) else _anonymous(written.labels),
            annotations=annotations,
            owner_references=(OwnerReference("Job", job.metadata.name, controller=True),) if particular else (),
        )

    def _shape(self, pod: Pod, settings: Settings) -> Shape:
        try:
            pod = self._defaults.pod(pod)
        except ValueError as error:
            return replace(unqueued_shape(pod, settings), unsupported=f"the API server would refuse its pods: {error}")
        return unqueued_shape(pod, settings)


def _pod_spec(spec: PodSpec) -> PodSpec:
    """The API server completes a pod, but not a template."""
    spec = replace(
        spec,
        containers=tuple(map(completed, spec.containers)),
        init_containers=tuple(map(completed, spec.init_containers)),
        # Each pod gets claims of its own, which do not exist yet.
        volumes=tuple(volume for volume in spec.volumes if not volume.ephemeral),
    )
    return cast(PodSpec, completed(spec))


def _tells_jobs_apart(profile: PlacementProfile) -> bool:
    keys = (requirement.key for requirement in flatten(profile.spec.pod_selector) or ())
    return bool(profile.spec.replicas) or any(key in JOB_NAMES or key in _UID_LABELS for key in keys)


def _selects_pods(spec: PodSpec) -> bool:
    affinities = spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity
    return bool(spec.topology_spread_constraints) or any(each.required or each.preferred for each in affinities)


def _anonymous(labels: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in labels.items() if key not in JOB_NAMES and key not in _UID_LABELS}


def _labels(job: Job) -> dict[str, str]:
    labels = job.spec.template.metadata.labels
    if job.spec.selector:
        # The API server has written them into the template, or was told not to.
        return labels
    return labels | dict.fromkeys(JOB_NAMES, job.metadata.name) | dict.fromkeys(_UID_LABELS, job.metadata.uid)
