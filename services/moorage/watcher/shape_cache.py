"""A cache of pods' shapes. Replicas share an entry, and a pod still matches it after it is bound."""

from collections.abc import Collection
from hashlib import blake2b
from weakref import WeakValueDictionary

from msgspec.json import encode
from msgspec.structs import replace

from moorage.config.settings import Settings
from moorage.events.shape import Shape
from moorage.model import queue_labels
from moorage.model.meta import ObjectMeta
from moorage.model.pods import Pod, PodStatus
from moorage.model.profiles import PROFILE_ANNOTATIONS
from moorage.model.storage import Volume
from moorage.rules import unsupported
from moorage.rules.pod_limits import MAX_RESOURCES
from moorage.state.fold import State
from moorage.watcher.claim_uses import ClaimUses
from moorage.watcher.pods import shape_of

# The only annotations that affect a shape.
_ANNOTATIONS = frozenset(
    {
        *PROFILE_ANNOTATIONS,
        queue_labels.KUEUE_PARENT,
        *queue_labels.spellings(*queue_labels.ANNOTATIONS, *unsupported.ANNOTATIONS),
    }
)
_NO_STATUS = PodStatus()
_REMEMBERED = 16384


class PodShapes:
    """The cache key covers every input of a shape but the resources that nodes offer.

    Entries are weak references, so each is dropped once no pod has its shape.
    """

    def __init__(self, state: State, claims: ClaimUses) -> None:
        self._claims = claims
        self._state = state
        self._known = WeakValueDictionary[bytes, Shape]()
        self._offered = {name for node in state.nodes.values() for name in node.allocatable}
        # By uid, the pods that were left with only some of their requests, since they had too many.
        self._cut_down: dict[str, Pod] = {}

    def offer(self, resources: Collection[str]) -> list[Pod]:
        """Notes what a node offers. Returns the pods to project again, since they may request what is new."""
        if self._offered.issuperset(resources):
            return []
        self._offered.update(resources)
        self._known.clear()
        return list(self._cut_down.values())

    def forget(self, uid: str) -> None:
        self._cut_down.pop(uid, None)

    def of(self, pod: Pod, settings: Settings) -> Shape:
        """`settings` are those for the pod's namespace."""
        anonymous, uses = _anonymous(pod), self._claims.of_pod(pod) if pod.spec.resource_claims else ()
        key = blake2b(encode((anonymous, settings.kueue_labels, uses)), digest_size=16).digest()
        shape = self._known.get(key)
        if shape is None:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            shape = self._known[key] = self._state.shared(shape_of(anonymous, settings, self._offered, uses))
        if len(shape.requests) >= MAX_RESOURCES:
            self._cut_down[pod.metadata.uid] = pod
        elif self._cut_down:
            self.forget(pod.metadata.uid)
        return shape


def _anonymous(pod: Pod) -> Pod:
    """The pod without the fields that differ between replicas but do not affect its shape, such as its node."""
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    annotations, volumes, named = metadata.annotations, spec.volumes, False
    if annotations:
        annotations = {key: value for key, value in annotations.items() if key in _ANNOTATIONS}
    if volumes:
        # A volume that does not bear on scheduling, such as the service account's token, decodes to its name alone.
        volumes = tuple(volume for volume in volumes if volume != Volume(name=volume.name))
        # An ephemeral volume's volume claim is named after the pod and owned by it, so the name and uid must stay.
        named = any(volume.ephemeral for volume in volumes)
    return Pod(
        metadata=ObjectMeta(
            name=metadata.name if named else "",
            uid=metadata.uid if named else "",
            namespace=metadata.namespace,
            deletion_timestamp=metadata.deletion_timestamp,
            labels=metadata.labels,
            annotations=annotations,
            owner_references=metadata.owner_references,
            unreadable=metadata.unreadable,
        ),
        spec=replace(spec, node_name="", volumes=volumes),
        status=_sizes(pod)
        if status.container_statuses or status.init_container_statuses or spec.resources
        else _NO_STATUS,
    )


def _sizes(pod: Pod) -> PodStatus:
    """The parts of a status that say how much a pod uses while it is being resized."""
    status = pod.status
    resize = status.condition("PodResizePending")
    return PodStatus(
        conditions=(resize,) if resize else (),
        container_statuses=status.container_statuses,
        init_container_statuses=status.init_container_statuses,
        resources=status.resources if pod.spec.resources else None,
        allocated_resources=status.allocated_resources if pod.spec.resources else {},
    )
