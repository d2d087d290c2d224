"""A cache of pods' shapes. Replicas share an entry, and a pod still matches it after it is bound."""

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
from moorage.state.fold import State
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
    """An entry is never outdated, because its cache key covers every input of the shape that can change.

    Entries are weak references, so each is dropped once no pod has its shape.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._known = WeakValueDictionary[bytes, Shape]()

    def of(self, pod: Pod, settings: Settings) -> Shape:
        """`settings` are those for the pod's namespace."""
        pod = _anonymous(pod)
        key = blake2b(encode((pod, settings.kueue_labels)), digest_size=16).digest()
        shape = self._known.get(key)
        if shape is None:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            shape = self._known[key] = self._state.shared(shape_of(pod, settings))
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
        ),
        spec=replace(spec, node_name="", volumes=volumes),
        status=_sizes(status) if status.container_statuses or status.init_container_statuses else _NO_STATUS,
    )


def _sizes(status: PodStatus) -> PodStatus:
    """The parts of a status that say how much a pod uses while it is being resized."""
    resize = status.condition("PodResizePending")
    return PodStatus(
        conditions=(resize,) if resize else (),
        container_statuses=status.container_statuses,
        init_container_statuses=status.init_container_statuses,
    )
