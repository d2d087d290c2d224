"""What the controllers that make pods have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from moorage.manifests import input_limits
from moorage.model.errors import BadInput
from moorage.model.meta import Object, ObjectMeta, OwnerReference
from moorage.model.pods import Pod, PodTemplate
from moorage.simulator.cluster.agenda import Agenda
from moorage.simulator.cluster.resource_quotas import Forbidden, Lack, ResourceQuotas
from moorage.simulator.cluster.store import Key, Store, key_of

T = TypeVar("T", bound=Object)


class Controllers:
    """Passes each change of a pod to the controller of its owner, which is known by kind and name."""

    def __init__(self, store: Store, agenda: Agenda, quotas: ResourceQuotas) -> None:
        self.store = store
        self.agenda = agenda
        self.quotas = quotas
        # By kind, how to make a controller look at one of its objects again.
        self.wakers: dict[type[Object], Callable[[Key], None]] = {}
        self.by_kind: dict[str, Callable[[Key, Pod | None, Pod | None], None]] = {}
        # The owners that arrive together with their children. Each must see all of those before it makes any more.
        self.parents: set[tuple[str, Key]] = set()
        # The operators' objects whose pods the simulated operator makes, by kind and key.
        self.operated: set[tuple[str, Key]] = set()
        # How many seconds it takes to free a resource claim once its pods are done.
        self.claim_lag = 0.0
        self._made = 0
        store.listen(Pod, self._pod_changed)

    def make_pod(
        self,
        owner: Object,
        template: PodTemplate,
        *,
        name: str = "",
        prefix: str = "",
        labels: Mapping[str, str] = {},
        lacking: int = 1,
        node: str = "",
    ) -> Pod | None:
        """None if a ResourceQuota refuses the pod. The owner is then synced again when there may be room.

        `lacking` is how many pods the owner still wants, this one included. A DaemonSet gives the pod's `node` instead.
        """
        self._made += 1
        # Loading cannot foresee how many pods DaemonSets and CronJobs will make.
        if self._made > input_limits.OBJECTS:
            raise BadInput(f"{owner.ref}: controllers have made more than the limit of {input_limits.OBJECTS:,} pods")
        metadata = ObjectMeta(
            name=name,
            generate_name=prefix or f"{owner.metadata.name}-",
            namespace=owner.metadata.namespace,
            labels={**template.metadata.labels, **labels} if labels else template.metadata.labels,
            annotations=template.metadata.annotations,
            owner_references=owned_by(owner),
        )
        try:
            return self.store.create(Pod(metadata=metadata, spec=template.spec))
        except Forbidden as error:
            self._made -= 1
            self.quotas.refused(owner, node, Lack(lacking, str(error)), self.wakers[type(owner)])
            return None
        except BadInput as error:
            raise BadInput(f"{owner.ref} cannot make a pod: {error}") from None

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        before, after = old and old.metadata.owner_references, new and new.metadata.owner_references
        if old and new and before is not after and old.metadata.controller != new.metadata.controller:
            # To the owner that it has lost, the pod has gone.
            self._pod_changed(old, None)
            old = None
        pod = new or old
        if pod and (owner := pod.metadata.controller) and (listener := self.by_kind.get(owner.kind)):
            listener((pod.metadata.namespace, owner.name), old, new)


class Controller(ABC, Generic[T]):
    """Makes what the objects of one kind are missing. It never scales down."""

    kind: type[T]

    def __init__(self, controllers: Controllers) -> None:
        self.controllers = controllers
        self.store = controllers.store
        self.agenda = controllers.agenda
        self.store.listen(self.kind, self._owner_changed)
        controllers.wakers[self.kind] = self.wake

    @abstractmethod
    def sync(self, owner: T) -> None: ...

    def wake(self, key: Key) -> None:
        self.agenda.soon(self._sync, key)

    def _sync(self, key: Key) -> None:
        owner = self.store.get(self.kind, key)
        if owner and owner.metadata.deletion_timestamp is None:
            self.controllers.quotas.lacking.pop(owner.ref, None)
            self.sync(owner)

    def _owner_changed(self, old: T | None, new: T | None) -> None:
        if old and new is None:
            self.controllers.quotas.lacking.pop(old.ref, None)
        if new is None:
            return
        if old is None and (self.kind.__name__, key_of(new)) not in self.controllers.parents:
            # At once, so that its pods take its place in the order of the input.
            self._sync(key_of(new))
        else:
            self.wake(key_of(new))


class PodController(Controller[T]):
    def __init__(self, controllers: Controllers) -> None:
        super().__init__(controllers)
        controllers.by_kind[self.kind.__name__] = self.pod_changed

    @abstractmethod
    def pod_changed(self, owner: Key, old: Pod | None, new: Pod | None) -> None:
        """The owner may not exist, or not yet."""


def owned_by(owner: Object) -> tuple[OwnerReference, ...]:
    return (OwnerReference(type(owner).__name__, owner.metadata.name, owner.api_version, owner.metadata.uid, True),)
