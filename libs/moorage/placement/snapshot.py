"""The Cluster: one service's view of the nodes and their occupants, which is State plus what it has assumed."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from moorage.events.facts import Node
from moorage.events.shape import Shape
from moorage.placement.applied_profiles import AppliedProfiles
from moorage.placement.index.attachments import Attachments
from moorage.placement.index.budgets import Budgets
from moorage.placement.index.domains import Domains
from moorage.placement.index.node_metadata import NodeMetadata
from moorage.placement.index.node_table import NodeTable
from moorage.placement.index.pod_counts import PodCounts
from moorage.placement.index.resources import Resources
from moorage.placement.index.tallies import tally
from moorage.placement.index.volume_supply import VolumeSupply
from moorage.placement.replicas import ReplicaGroups
from moorage.placement.supplies import Supply, Volumes
from moorage.state.fold import State
from moorage.state.occupancy import Occupant
from moorage.state.table import Grouping, Index

if TYPE_CHECKING:
    from moorage.placement.devices.supply import DeviceSupply


class Cluster:
    """Keeps every index up to date with State, one change at a time.

    An occupant is a pod or a slot that counts on a node. A service can also `assume` an occupant that is not on the log
    yet, and `lift` one off its node to see what would then fit.
    """

    def __init__(self, state: State) -> None:
        self.state = state
        self.table = NodeTable()
        self.node_occupants = Index[str, Shape]()
        # The ids of the occupants that are being evicted, by the log or by decisions that this service has assumed.
        self.leaving: set[str] = set()
        self.resources = Resources(self.table, self.node_occupants, self.leaving)
        self.pod_counts = PodCounts(self.table, state.namespaces)
        self.attachments = Attachments(state, self.table)
        self.volume_supply = VolumeSupply(state)
        self._supplies: list[Supply] = [Volumes(self.attachments, self.volume_supply)]
        # False until the cluster has a ResourceSlice or a DeviceClass, or a pod asks for devices.
        self.has_devices = False
        self._devices: DeviceSupply | None = None
        self.services = Grouping(state.services, lambda service: service.namespace)
        self.budgets = Budgets(state.disruption_budgets)
        self.occupants: dict[str, Occupant] = {}
        self.domains = Domains(self.table, self.node_occupants)
        # Rises whenever an occupant is added or removed, even if only for a trial.
        self.moves = 0
        # Rises whenever `sync` finds a node changed, or an occupant on one that this service had not assumed there.
        self.surprises = 0
        self.metadata = NodeMetadata(state, self.table)
        self.profiles = AppliedProfiles(state)
        self.replicas = ReplicaGroups(self.table, self.profiles, self.occupants)
        # Occupants that this service counts in memory, and that are not on the log yet.
        self.assumed: dict[str, Occupant] = {}
        self._assumed_evictions: dict[str, int] = {}
        self._eviction_feed = state.evictions.follow()
        self._node_feed = state.nodes.follow()
        self._occupant_feed = state.occupants.follow()
        self._namespace_feed = state.namespaces.follow()
        # The default topology spread constraints select a pod's siblings through its Services and its controller.
        self._spreading_feeds = state.services.follow(), state.owners.follow()
        self._spreading_version = 0
        # The Placer's cache, by the key of a shape. It is here so that it is dropped with the columns that it reads.
        self.programs: dict[str, Any] = {}
        # How many programs for bulky pods have been built since the last sync.
        self.bulky_programs = 0

    @property
    def version(self) -> int:
        """While this number stays the same, a Program that `lasts` stays valid."""
        of_nodes = self.table.version + (self._devices.version if self._devices else 0)
        return of_nodes + self.pod_counts.version + self._spreading_version + self.profiles.version

    @property
    def devices(self) -> "DeviceSupply":
        """It is made, and its code imported, at the first use."""
        return self._devices or self._follow_devices()

    def wants_devices(self, shape: Shape) -> bool:
        return bool(shape.resource_claims) or (self.has_devices and self.devices.serves(shape))

    def counting_on_releases(self) -> AbstractContextManager[None]:
        """For a choice of victims, since nobody should be evicted for a device whose pod has gone already."""
        return self.devices.counting_on_releases() if self.has_devices else nullcontext()

    def sync(self) -> None:
        """Applies what has changed in State since the last call."""
        namespaces = self._namespace_feed.take()
        self.profiles.sync(namespaces_changed=bool(namespaces))
        for name in self._node_feed.take():
            self._set_node(name, self.state.nodes.get(name))
            self.surprises += 1
        if namespaces:
            self.pod_counts.drop_columns()
        self._spreading_version += sum(bool(feed.take()) for feed in self._spreading_feeds)
        for supply in self._supplies:
            supply.sync()
        for part in (self.services, self.budgets, self.metadata):
            part.sync()
        if not self.has_devices and (self.state.resource_slices or self.state.device_classes):
            self._follow_devices()
        for uid in self._occupant_feed.take():
            occupant = self.state.occupants.get(uid) or self.assumed.get(uid)
            if occupant != self.occupants.get(uid):
                self.surprises += occupant is not None
                self._move(uid, occupant)
        for uid in self._eviction_feed.take():
            self._update_leaving(uid)
        self.pod_counts.sync()
        if self.bulky_programs:
            self.bulky_programs = 0
            self.drop_programs()
            self.pod_counts.drop_columns()

    def drop_programs(self) -> None:
        """Frees the cached programs and masks. A program that is still in use stays correct."""
        self.programs.clear()
        self.table.forget()

    def assume_eviction(self, uid: str, sign: int) -> None:
        """Counts one more decision that evicts the occupant (`sign` 1), or one fewer (-1)."""
        tally(self._assumed_evictions, uid, sign)
        self._update_leaving(uid)

    def assume(self, uid: str, occupant: Occupant) -> None:
        self.assumed[uid] = occupant
        self.restore(uid)

    def forget(self, uid: str) -> None:
        """Undoes `assume`. The occupant still counts if the log has placed it meanwhile."""
        self.assumed.pop(uid, None)
        self.restore(uid)

    def lift(self, uid: str) -> None:
        """Takes an occupant off its node, in memory only, until `restore` is called."""
        self._move(uid, None)

    def restore(self, uid: str) -> None:
        """Puts an occupant where the log has it, or else where it is assumed, or else nowhere."""
        self._move(uid, self.state.occupants.get(uid) or self.assumed.get(uid))

    @contextmanager
    def without(self, uids: Iterable[str]) -> Iterator[None]:
        lifted = [uid for uid in uids if uid in self.occupants]
        for uid in lifted:
            self.lift(uid)
        try:
            yield
        finally:
            for uid in lifted:
                self.restore(uid)

    def preempting(self, uids: Iterable[str]) -> AbstractContextManager[object]:
        """`without` these occupants, and counting on releases."""
        if not self.has_devices:
            return self.without(uids)
        stack = ExitStack()
        stack.enter_context(self.counting_on_releases())
        stack.enter_context(self.without(uids))
        return stack

    def _follow_devices(self) -> "DeviceSupply":
        from moorage.placement.devices.supply import DeviceSupply

        self._devices = DeviceSupply(self.state, self.table, self.resources, self.occupants, self.leaving)
        self._supplies.append(self._devices)
        self.has_devices = True
        return self._devices

    def _update_leaving(self, uid: str) -> None:
        leaves = uid in self.state.evictions or uid in self._assumed_evictions
        if leaves != (uid in self.leaving):
            self.leaving ^= {uid}
            occupant = self.occupants.get(uid)
            if occupant and (row := self.table.rows.get(occupant.node)) is not None:
                self.resources.count_leaving(row, occupant.shape, 1 if leaves else -1)

    def _move(self, uid: str, occupant: Occupant | None) -> None:
        old = self.occupants.get(uid)
        if occupant == old:
            return
        self.moves += 1
        if old:
            del self.occupants[uid]
            self.node_occupants.discard(old.node, uid)
            self._count(uid, old, -1)
        if occupant:
            self.occupants[uid] = occupant
            self.node_occupants.add(occupant.node, uid, occupant.shape)
            self._count(uid, occupant, 1)

    def _count(self, uid: str, occupant: Occupant, sign: int) -> None:
        node, shape = occupant.node, occupant.shape
        self.replicas.count(occupant, sign)
        # The log may have a pod before its node, or after the node is gone. `_set_node` counts it if the node appears.
        row = self.table.rows.get(node)
        if row is not None:
            self.resources.count(row, shape, sign, self.node_occupants.members(node))
            self.pod_counts.count(row, shape, sign)
            if self.domains.is_counting:
                self.domains.count(row, shape, sign)
            if uid in self.leaving:
                self.resources.count_leaving(row, shape, sign)
        if shape.volume_claims or shape.disks or self.has_devices:
            for supply in self._supplies:
                (supply.reserve if sign > 0 else supply.release)(uid, occupant)

    def _set_node(self, name: str, node: Node | None) -> None:
        row = self.table.rows.get(name)
        # When a node is added or removed, its occupants are lifted first and restored afterwards. That counts them in a
        # new node's row, and leaves a removed node's row empty for reuse.
        with self.without(() if row is not None and node else self.node_occupants.members(name)):
            if node:
                row = self.table.put(node)
                self.resources.set_node(row, node)
                self.attachments.set_node(name)
                self.metadata.set_node(row)
            elif row is not None:
                self.table.remove(name)
                self.attachments.clear_row(row)
            if self._devices and row is not None:
                self._devices.set_node(row)
