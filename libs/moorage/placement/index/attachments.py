"""Counts the distinct volumes that each CSI driver has attached to each node, and keeps the driver's limit there."""

from array import array
from collections.abc import Iterator
from typing import NamedTuple

from moorage.events.shape import Shape
from moorage.model.disks import MIGRATED_TO, csi_identity
from moorage.model.meta import qualified
from moorage.placement.index.node_table import Ints, NodeTable, Reals
from moorage.placement.index.tallies import tally_in
from moorage.placement.kernel import kernel
from moorage.state.fold import State
from moorage.state.table import Index


class Attachable(NamedTuple):
    driver: str
    # The volume's handle or, if the volume does not exist yet, a key for its volume claim.
    name: str


class _User(NamedTuple):
    """Something that keeps volumes attached to a node: a pod, or a VolumeAttachment if `shape` is None."""

    node: str
    shape: Shape | None
    volumes: tuple[Attachable, ...]
    # The keys of the volume claims, volumes and storage classes that were read to work out `volumes`.
    read: tuple[str, ...]


class Attachments:
    def __init__(self, state: State, table: NodeTable) -> None:
        self._state = state
        self._table = table
        self._feeds = {name: state.tables[name].follow() for name in ("claim", "volume", "storage-class")}
        self._attachment_feed = state.attachments.follow()
        self._limit_feed = state.volume_limits.follow()
        self._users: dict[str, _User] = {}
        # For each key in some user's `read`, the users to work out again when that object changes.
        self._readers = Index[str, None]()
        # How many users each volume has on each node. `_by_pods` leaves out VolumeAttachments.
        self._by_node: dict[str, dict[Attachable, int]] = {}
        self._by_pods: dict[Attachable, dict[str, int]] = {}
        self._attached: dict[str, Reals] = {}
        self._limits: dict[str, Reals] = {}
        # By driver, a mask of the nodes whose CSINode does not list it.
        self._missing: dict[str, Ints] = {}

    def columns(self, shape: Shape) -> list[tuple[Reals, Reals, Reals]]:
        """Three columns for each driver that the pod uses: volumes attached, the limit, and volumes that the pod adds.

        As in kube-scheduler, a volume counts as added unless another pod on the node uses it, even if it is attached.
        """
        by_driver: dict[str, list[Attachable]] = {}
        for volume in self._resolve("", shape, []):
            by_driver.setdefault(volume.driver, []).append(volume)
        result = []
        for driver, volumes in by_driver.items():
            attached, limit = self._driver(driver)
            new = array("d", [len(volumes)]) * len(attached)
            for volume in volumes:
                rows = (self._table.rows.get(node) for node in self._by_pods.get(volume, ()))
                kernel.add_at(new, array("i", [row for row in rows if row is not None]), -1)
            result.append((attached, limit, new))
        return result

    def missing_drivers(self, shape: Shape) -> dict[str, Ints]:
        """For each of the pod's drivers that must be installed first, a mask of the nodes on which it is not."""
        drivers = (self._state.drivers.get(volume.driver) for volume in self._resolve("", shape, []))
        required = dict.fromkeys(driver.id for driver in drivers if driver and driver.must_be_installed)
        for driver in required:
            self._driver(driver)
        return {driver: self._missing[driver] for driver in required}

    def sync(self) -> None:
        for name, feed in self._feeds.items():
            for id in feed.take():
                for key in list(self._readers.members(f"{name}/{id}")):
                    user = self._users[key]
                    if user.shape:
                        self.set_pod(key, user.node, user.shape)
                    else:
                        self._sync_attachment(key)
        for id in self._attachment_feed.take():
            self._sync_attachment(id)
        for node in self._limit_feed.take():
            self.set_node(node)

    def set_node(self, node: str) -> None:
        if (row := self._table.rows.get(node)) is not None:
            for driver in self._attached:
                self._fill(driver, node, row)

    def clear_row(self, row: int) -> None:
        for driver, attached in self._attached.items():
            attached[row], self._limits[driver][row] = 0, kernel.UNLIMITED

    def set_pod(self, uid: str, node: str, shape: Shape | None) -> None:
        """Counts the pod's volumes on the node, or stops counting them if `shape` is None."""
        read: list[str] = []
        self._set_user(uid, _User(node, shape, self._resolve(uid, shape, read), tuple(read)) if shape else None)

    def _sync_attachment(self, id: str) -> None:
        attachment = self._state.attachments.get(id)
        if attachment is None:
            self._set_user(id, None)
            return
        volume = self._state.volumes.get(attachment.volume)
        volumes = (Attachable(volume.driver, volume.handle),) if volume and volume.driver else ()
        self._set_user(id, _User(attachment.node, None, volumes, (f"volume/{attachment.volume}",)))

    def _resolve(self, uid: str, shape: Shape, read: list[str]) -> tuple[Attachable, ...]:
        """The pod's distinct attachable volumes. The keys of the objects consulted are appended to `read`."""
        inline = (Attachable(*csi_identity(d.source, d.name)) for d in shape.disks if d.source in MIGRATED_TO)
        return tuple(dict.fromkeys((*inline, *self._of_volume_claims(uid, shape, read))))

    def _of_volume_claims(self, uid: str, shape: Shape, read: list[str]) -> Iterator[Attachable]:
        state = self._state
        for use in shape.volume_claims:
            if use.template:
                read.append(f"storage-class/{use.template.storage_class}")
                storage_class = state.storage_classes.get(use.template.storage_class)
                if storage_class and storage_class.provisioner:
                    # No two occupants share the volume of a template, though they share a shape.
                    yield Attachable(storage_class.provisioner, f"template/{uid}/{use.name}")
                continue
            id = qualified(shape.namespace, use.name)
            read.append(f"claim/{id}")
            if claim := state.volume_claims.get(id):
                read += (f"volume/{claim.volume}", f"storage-class/{claim.storage_class}")
                volume, storage_class = state.volumes.get(claim.volume), state.storage_classes.get(claim.storage_class)
                if volume and volume.driver:
                    yield Attachable(volume.driver, volume.handle)
                elif not volume and storage_class and storage_class.provisioner:
                    yield Attachable(storage_class.provisioner, f"claim/{id}")

    def _set_user(self, key: str, user: _User | None) -> None:
        if old := self._users.pop(key, None):
            self._count(old, -1)
            for fact in old.read:
                self._readers.discard(fact, key)
        if user:
            self._users[key] = user
            self._count(user, 1)
            for fact in user.read:
                self._readers.add(fact, key, None)

    def _count(self, user: _User, sign: int) -> None:
        row = self._table.rows.get(user.node)
        for volume in user.volumes:
            attached, _ = self._driver(volume.driver)
            if user.shape:
                tally_in(self._by_pods, volume, user.node, sign)
            if tally_in(self._by_node, user.node, volume, sign) and row is not None:
                attached[row] += sign

    def _driver(self, driver: str) -> tuple[Reals, Reals]:
        if driver not in self._attached:
            self._attached[driver], self._limits[driver] = self._table.reals(), self._table.reals(kernel.UNLIMITED)
            self._missing[driver] = self._table.ints()
            for node, row in self._table.rows.items():
                self._fill(driver, node, row)
        return self._attached[driver], self._limits[driver]

    def _fill(self, driver: str, node: str, row: int) -> None:
        limits = self._state.volume_limits.get(node)
        self._limits[driver][row] = limits.limits.get(driver, kernel.UNLIMITED) if limits else kernel.UNLIMITED
        self._missing[driver][row] = not (limits and (driver in limits.limits or driver in limits.unlimited))
        self._attached[driver][row] = sum(volume.driver == driver for volume in self._by_node.get(node, ()))
