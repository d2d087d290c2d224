"""Predicts the shape of the pods that a Job will make, including the defaults that the API server will give them."""

from collections.abc import Collection, Iterator, Sized
from typing import cast

from msgspec.json import encode
from msgspec.structs import replace

from moorage.config.settings import Settings
from moorage.events.admissions import Template
from moorage.events.shape import ClaimRequest, ClaimUse, Shape
from moorage.model.controllers import Job
from moorage.model.meta import Object, ObjectMeta, OwnerReference
from moorage.model.names import CONTROLLER_UIDS, JOB_NAMES
from moorage.model.pods import Pod, PodSpec
from moorage.model.profiles import PROFILE_ANNOTATIONS, PlacementProfile, named_profiles
from moorage.model.queue_labels import TOPOLOGY_ANNOTATIONS, spellings
from moorage.model.selectors import flatten, matches
from moorage.model.storage import PersistentVolumeClaim
from moorage.rules.api_defaults import ApiDefaults
from moorage.rules.struct_defaults import completed
from moorage.watcher.claim_uses import ClaimUses
from moorage.watcher.expected_tolerations import Added
from moorage.watcher.pods import topology_of, unqueued_shape
from moorage.watcher.storage import volume_claim

_ANNOTATIONS = (*PROFILE_ANNOTATIONS, *spellings(*TOPOLOGY_ANNOTATIONS))
# The cache holds twice as many shapes as there are Jobs, within these bounds.
_FEWEST_REMEMBERED, _MOST_REMEMBERED = 64, 4096
# In bytes. An entry outlasts its Job, so a large one is not kept.
_LARGEST_REMEMBERED = 8 * 1024


class TemplateShapes:
    """Caches recent shapes, since many Jobs are alike and most updates of a Job leave its template alone.

    It must be replaced when any of its `sources` changes.
    """

    def __init__(self, sources: Collection[Object], claims: ClaimUses, jobs: Sized) -> None:
        self._claims = claims
        self._jobs = jobs
        self._defaults = ApiDefaults(each for each in sources if not isinstance(each, PlacementProfile))
        self._per_job_profiles = [
            each for each in sources if isinstance(each, PlacementProfile) and _tells_jobs_apart(each)
        ]
        self._recent: dict[bytes, Shape] = {}

    def of(self, job: Job, template: Template, added: Added, settings: Settings) -> Shape:
        metadata = self._metadata(job)
        spec = replace(job.spec.template.spec, node_selector=template.node_selector, tolerations=template.tolerations)
        key = encode((metadata, spec, added, settings.kueue_labels))
        shape = self._recent.get(key) or self._shape(Pod(metadata=metadata, spec=_pod_spec(spec)), added, settings)
        if len(key) <= _LARGEST_REMEMBERED:
            if len(self._recent) >= min(_FEWEST_REMEMBERED + 2 * len(self._jobs), _MOST_REMEMBERED):
                self._recent.clear()
            self._recent[key] = shape
        return (
            replace(shape, resource_claims=self._claims.of_template(job.metadata, spec))
            if spec.resource_claims
            else shape
        )

    def _metadata(self, job: Job) -> ObjectMeta:
        """The metadata of the Job's pods.

        The Job's name and uid are normally left out, so that Jobs that are otherwise alike fall into one equivalence
        class. They stay if a PlacementProfile, or the pods' own affinity or spread constraints, could select by them.
        """
        written = job.spec.template.metadata
        annotations = {key: written.annotations[key] for key in _ANNOTATIONS if key in written.annotations}
        per_job = any(
            each.metadata.name in named_profiles(annotations) or matches(flatten(each.spec.pod_selector), _labels(job))
            for each in self._per_job_profiles
        )
        return ObjectMeta(
            namespace=job.metadata.namespace,
            labels=_labels(job) if per_job or _selects_pods(job.spec.template.spec) else _anonymous(written.labels),
            annotations=annotations,
            owner_references=(OwnerReference("Job", job.metadata.name, controller=True),) if per_job else (),
        )

    def _shape(self, pod: Pod, added: Added, settings: Settings) -> Shape:
        try:
            pod, claims = self._defaults.predicted(pod), tuple(self._volume_claims(pod.spec))
        except ValueError as error:
            return replace(unqueued_shape(pod, settings), unsupported=f"the API server would refuse its pods: {error}")
        pod = replace(pod, spec=replace(pod.spec, tolerations=pod.spec.tolerations + added.to(pod.spec)))
        shape = replace(unqueued_shape(pod, settings), volume_claims=claims)
        shape = replace(shape, unsupported=shape.unsupported or topology_of(pod.metadata, settings)[1])
        # No scheduler is asked about a pod that names its node, so its room must be found there before it is made.
        return (
            replace(shape, node_affinity=shape.node_affinity.on_node(node)) if (node := pod.spec.node_name) else shape
        )

    def _volume_claims(self, spec: PodSpec) -> Iterator[ClaimUse]:
        for volume in spec.volumes:
            if volume.persistent_volume_claim:
                yield ClaimUse(volume.persistent_volume_claim.claim_name)
            elif volume.ephemeral:
                template = volume.ephemeral.volume_claim_template
                made = PersistentVolumeClaim(
                    metadata=ObjectMeta(annotations=template.metadata.annotations), spec=template.spec
                )
                claim = volume_claim("", self._defaults.volume_claim(made))
                yield ClaimUse(f"*-{volume.name}", template=ClaimRequest.of(claim))


def _pod_spec(spec: PodSpec) -> PodSpec:
    """Fills in the defaults that the API server gives to a pod but not to a template, such as requests from limits."""
    spec = replace(
        spec,
        containers=tuple(map(completed, spec.containers)),
        init_containers=tuple(map(completed, spec.init_containers)),
    )
    return cast(PodSpec, completed(spec))


def _tells_jobs_apart(profile: PlacementProfile) -> bool:
    """Whether it may treat two identical Jobs differently: it counts replicas, or selects by a Job's name or uid."""
    keys = (requirement.key for requirement in flatten(profile.spec.pod_selector) or ())
    return bool(profile.spec.replicas) or any(key in JOB_NAMES or key in CONTROLLER_UIDS for key in keys)


def _selects_pods(spec: PodSpec) -> bool:
    affinities = spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity
    return bool(spec.topology_spread_constraints) or any(each.required or each.preferred for each in affinities)


def _anonymous(labels: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in labels.items() if key not in JOB_NAMES and key not in CONTROLLER_UIDS}


def _labels(job: Job) -> dict[str, str]:
    """The labels that its pods will have: the template's, and those that give the Job's name and uid."""
    labels = job.spec.template.metadata.labels
    if job.spec.selector:
        # The API server has already added them to the template, unless manualSelector told it not to.
        return labels
    return labels | dict.fromkeys(JOB_NAMES, job.metadata.name) | dict.fromkeys(CONTROLLER_UIDS, job.metadata.uid)
