"""One service's picture of the nodes and their pods: `state`, plus what the service has assumed."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from moorage.events.facts import Node
from moorage.events.shape import Shape
from moorage.placement.attachments import Attachments
from moorage.placement.catalogue import PlacementProfiles
from moorage.placement.census import Census
from moorage.placement.images import Images
from moorage.placement.metadata import Metadata
from moorage.placement.nodes import NodeTable
from moorage.placement.replicas import ReplicaGroups
from moorage.placement.resources import Resources
from moorage.placement.supply import Supply
from moorage.state.fold import State
from moorage.state.seats import Seat
from moorage.state.table import Grouping, Index


class Cluster:
    def __init__(self, state: State) -> None:
        self.state = state
        self.table = NodeTable()
        self.resources = Resources(self.table)
        self.census = Census(self.table, state.namespaces)
        self.images = Images()
        self.attachments = Attachments(state, self.table)
        self.supply = Supply(state)
        self.services = Grouping(state.services, lambda service: service.namespace)
        self.budgets = Grouping(state.budgets, lambda budget: budget.namespace)
        self.seats: dict[str, Seat] = {}
        self.residents = Index[str, Shape]()
        # Rises whenever a pod comes or goes.
        self.moves = 0
        self.metadata = Metadata(state, self.table)
        self.profiles = PlacementProfiles(state)
        self.replicas = ReplicaGroups(self.table, self.profiles, self.seats)
        # Pods that this service has put somewhere, though the log has not.
        self.assumed: dict[str, Seat] = {}
        self._node_feed = state.nodes.follow()
        self._seat_feed = state.seats.follow()
        self._namespace_feed = state.namespaces.follow()
        self._spreading_feeds = state.services.follow(), state.owners.follow()
        self._spreading_version = 0

    @property
    def version(self) -> int:
        """While it stays the same, filters and scores built for a pod without volumes stay valid."""
        return self.table.version + self.census.version + self._spreading_version + self.profiles.version

    def sync(self) -> None:
        namespaces = self._namespace_feed.take()
        self.profiles.sync(namespaces_changed=bool(namespaces))
        for name in self._node_feed.take():
            self._set_node(name, self.state.nodes.get(name))
        if namespaces:
            self.census.drop_columns()
        self._spreading_version += sum(bool(feed.take()) for feed in self._spreading_feeds)
        for part in (self.attachments, self.supply, self.services, self.budgets, self.metadata):
            part.sync()
        for uid in self._seat_feed.take():
            self.restore(uid)

    def assume(self, uid: str, seat: Seat) -> None:
        self.assumed[uid] = seat
        self.restore(uid)

    def forget(self, uid: str) -> None:
        """Leaves it where the log has it, if anywhere."""
        self.assumed.pop(uid, None)
        self.restore(uid)

    def lift(self, uid: str) -> None:
        """Takes a pod off its node for a trial, until `restore`."""
        self._move(uid, None)

    def restore(self, uid: str) -> None:
        self._move(uid, self.state.seats.get(uid) or self.assumed.get(uid))

    @contextmanager
    def without(self, uids: Iterable[str]) -> Iterator[None]:
        lifted = [uid for uid in uids if uid in self.seats]
        for uid in lifted:
            self.lift(uid)
        try:
            yield
        finally:
            for uid in lifted:
                self.restore(uid)

    def _move(self, uid: str, seat: Seat | None) -> None:
        old = self.seats.get(uid)
        if seat == old:
            return
        self.moves += 1
        if old:
            del self.seats[uid]
            self.replicas.count(old, -1)
            self.residents.discard(old.node, uid)
            self._count(old.node, old.shape, -1)
            if old.shape.claims or old.shape.disks:
                self.attachments.unseat(uid)
                self.supply.count(uid, old, -1)
        if seat:
            self.seats[uid] = seat
            self.replicas.count(seat, 1)
            self.residents.add(seat.node, uid, seat.shape)
            self._count(seat.node, seat.shape, 1)
            if seat.shape.claims or seat.shape.disks:
                self.attachments.seat(uid, seat.node, seat.shape)
                self.supply.count(uid, seat, 1)

    def _count(self, node: str, shape: Shape, sign: int) -> None:
        # A pod may come before its node, or outlast it.
        row = self.table.rows.get(node)
        if row is not None:
            self.resources.count(row, shape, sign, self.residents.members(node))
            self.census.count(row, shape, sign)

    def _set_node(self, name: str, node: Node | None) -> None:
        row = self.table.rows.get(name)
        old = None if row is None else self.table.nodes[row]
        # Its pods come and go with it, so that a row is empty when it is reused.
        with self.without(() if old and node else self.residents.members(name)):
            if node:
                row = self.table.put(node)
                self.resources.set_node(row, node)
                self.attachments.set_node(name)
                self.metadata.set_node(row)
            elif row is not None:
                self.table.remove(name)
                self.attachments.clear_row(row)
        if row is not None:
            self.images.replace(row, old, node)
