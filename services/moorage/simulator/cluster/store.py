"""The simulated API server's objects."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any, TypeVar, cast

from msgspec.structs import asdict, replace

from moorage.model.adapters import Adapter, OperatorObject
from moorage.model.cluster import Namespace, Node
from moorage.model.controllers import Job
from moorage.model.devices import ResourceClaim
from moorage.model.errors import BadInput
from moorage.model.meta import Object, ObjectMeta
from moorage.model.pods import Pod
from moorage.model.profiles import PlacementProfile
from moorage.model.queues import LocalQueue
from moorage.model.storage import PersistentVolumeClaim
from moorage.rules.api_defaults import ApiDefaults
from moorage.rules.mutation import DEFAULT_QUEUE
from moorage.rules.naming import ALPHABET
from moorage.simulator.cluster.agenda import Agenda
from moorage.simulator.cluster.operated import Operated, with_added_tolerations
from moorage.simulator.cluster.pods import with_initial_status
from moorage.simulator.cluster.webhook import Webhook

T = TypeVar("T", bound=Object)
# Namespace and name.
Key = tuple[str, str]

_LONGEST_PREFIX = 58
# Shares no factor with the alphabet's length, so that stepping by it visits every suffix once.
_STRIDE = 8_868_113


class Store:
    def __init__(
        self,
        agenda: Agenda,
        defaults: ApiDefaults,
        webhook: Webhook,
        input_uids: Iterable[str],
        adapters: Sequence[Adapter],
    ) -> None:
        self.operated = Operated(adapters, self.get)
        self._agenda = agenda
        self._defaults = defaults
        self._webhook = webhook
        self._objects: defaultdict[type[Object], dict[Key, Any]] = defaultdict(dict)
        self._listeners: defaultdict[type[Object], list[Callable[[Any, Any], None]]] = defaultdict(list)
        self._version = 0
        self._input_uids = set(input_uids)
        self._uids = count(1)
        self._suffixes = count(_STRIDE, _STRIDE)
        self.changed_at = 0.0
        # The last step of the admission of a new pod or resource claim. It raises an error to refuse it.
        self.check_quota: Callable[[Pod | ResourceClaim], None] = lambda item: None
        # By name. A node that was never here is not among them, since a dump may leave out the nodes of its pods.
        self.deleted_nodes: set[str] = set()

    def get(self, kind: type[T], key: Key) -> T | None:
        return self._objects[kind].get(key)

    def all(self, kind: type[T]) -> list[T]:
        """In the order they were created."""
        return list(self._objects[kind].values())

    def everything(self) -> list[Object]:
        return [item for objects in self._objects.values() for item in objects.values()]

    def listen(self, kind: type[T], listener: Callable[[T | None, T | None], None]) -> Callable[[], None]:
        """`listener` gets the object before and after each change, as it is made. Returns how to stop."""
        self._listeners[kind].append(listener)
        return lambda: self._listeners[kind].remove(listener)

    def create(self, item: T) -> T:
        # First, because an object that has a uid is taken to have had its defaults.
        item = cast(T, self._admit(item))
        if isinstance(item, Pod | ResourceClaim):
            self.check_quota(item)
        kind, metadata = type(item), item.metadata
        key = (metadata.namespace, metadata.name or self._generate_name(kind, metadata))
        if key in self._objects[kind]:
            raise BadInput(f"a {kind.__name__} named {key[1]} exists already")
        metadata = replace(
            metadata,
            name=key[1],
            uid=metadata.uid or self._new_uid(),
            resource_version=self._next_version(),
            generation=metadata.generation or 1,
            creation_timestamp=metadata.creation_timestamp or self._agenda.timestamp(),
        )
        item = self._objects[kind][key] = replace(item, metadata=metadata)
        if kind is Node:
            self.deleted_nodes.discard(key[1])
        self._tell(kind, None, item)
        return item

    def update(self, item: T, metadata: ObjectMeta | None = None, **changes: object) -> T:
        """Stores `item`, which must be the current version, with some of its fields replaced."""
        kind = type(item)
        generation = item.metadata.generation + ("spec" in changes and changes["spec"] != getattr(item, "spec", None))
        metadata = replace(metadata or item.metadata, resource_version=self._next_version(), generation=generation)
        changed = self._objects[kind][key_of(item)] = replace(item, metadata=metadata, **changes)
        self._tell(kind, item, changed)
        return changed

    def supersede(self, item: T, version: T) -> None:
        """Stores `version` in place of `item`, whose uid it must have."""
        if isinstance(version, PlacementProfile):
            self._webhook.forget(version.metadata.name)
            self._webhook.accept(version)
        self.update(item, **asdict(version))

    def remove(self, item: Object) -> None:
        if isinstance(item, PlacementProfile):
            self._webhook.forget(item.metadata.name)
        elif isinstance(item, Node):
            self.deleted_nodes.add(item.metadata.name)
        self._tell(type(item), self._objects[type(item)].pop(key_of(item)), None)

    def _admit(self, item: Object) -> Object:
        if isinstance(item, (Pod, Job)):
            return self._admit_work(item)
        if isinstance(item, OperatorObject) and self.operated.adapter_of(item):
            return self._admit_operated(item)
        if isinstance(item, PlacementProfile):
            self._webhook.accept(item)
        return self._defaults.volume_claim(item) if isinstance(item, PersistentVolumeClaim) else item

    def _admit_work(self, item: Pod | Job) -> Pod | Job:
        labels = self._namespace_labels(item)
        try:
            # Profiles first. A real server fills in its defaults before the webhook, but again after it.
            item = self._webhook.with_profiles(item, labels)
            item = with_initial_status(self._defaults.pod(item)) if isinstance(item, Pod) else self._defaults.job(item)
        except ValueError as error:
            raise BadInput(str(error)) from None
        if isinstance(item, Pod) and item.metadata.generate_name and self.operated.has_queued_owner(item):
            return self._webhook.admit_owned(item)
        return self._webhook.admit(item, labels, has_default_queue=self._has_default_queue(item))

    def _admit_operated(self, item: OperatorObject) -> OperatorObject:
        adapter, labels = self.operated.adapters[type(item).__name__], self._namespace_labels(item)
        item = with_added_tolerations(self.operated.reading(item), self._defaults)
        return self._webhook.admit_operated(adapter, item, labels, has_default_queue=self._has_default_queue(item))

    def _namespace_labels(self, item: Object) -> dict[str, str]:
        namespace = self.get(Namespace, ("", item.metadata.namespace))
        return namespace.metadata.labels if namespace else {}

    def _has_default_queue(self, item: Object) -> bool:
        return self.get(LocalQueue, (item.metadata.namespace, DEFAULT_QUEUE)) is not None

    def _tell(self, kind: type[Object], old: Object | None, new: Object | None) -> None:
        self.changed_at = self._agenda.clock()
        for listener in self._listeners[kind]:
            listener(old, new)

    def _next_version(self) -> str:
        self._version += 1
        return str(self._version)

    def _new_uid(self) -> str:
        while (uid := f"00000000-0000-4000-8000-{next(self._uids):012x}") in self._input_uids:
            pass
        return uid

    def _generate_name(self, kind: type[Object], metadata: ObjectMeta) -> str:
        while True:
            name = metadata.generate_name[:_LONGEST_PREFIX] + spell(next(self._suffixes), 5)
            if (metadata.namespace, name) not in self._objects[kind]:
                return name


def key_of(item: Object) -> Key:
    return item.metadata.namespace, item.metadata.name


def spell(number: int, length: int) -> str:
    """The last digits of `number`, in the alphabet of generated names."""
    letters = ""
    for _ in range(length):
        number, digit = divmod(number, len(ALPHABET))
        letters += ALPHABET[digit]
    return letters
