"""Who holds which devices.

A resource claim's devices are known from up to three places: the claim itself once it is allocated, the choices of the
occupants that use it, and a placement whose pod has gone. A Holding joins those, so that the devices count once.
"""

from array import array
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from moorage.events.devices import ClaimChoice, DeviceChoice, ResourceClaim
from moorage.model.devices import DELETE_PROTECTION
from moorage.placement.devices.capacity import qualified_name
from moorage.placement.devices.inventory import Inventory, PoolId, Stock
from moorage.placement.index.node_table import Ints
from moorage.state.fold import State
from moorage.state.occupancy import Occupant
from moorage.state.table import Index

# A device, and the amounts of a share of it. None takes it whole.
Take = tuple[Stock, "Ints | None"]


@dataclass(eq=False, slots=True)
class Holding:
    # The id of a claim that pods name. For one that is made for a pod: its namespace, the pod's uid and `made_for`.
    key: Hashable
    # Only allocated claims are here, by id. There is seldom more than one.
    claims: dict[str, ResourceClaim] = field(default_factory=dict)
    # The choices of occupants, and of placements that have no occupant, by their ids.
    users: dict[str, ClaimChoice] = field(default_factory=dict)
    lingering: dict[str, ClaimChoice] = field(default_factory=dict)
    # What counts now, and the stocks that it has been taken from.
    devices: tuple[DeviceChoice, ...] = ()
    taken: list[Take] = field(default_factory=list)

    @property
    def occupants(self) -> set[str]:
        """The ids of all that must leave for its devices to be freed."""
        return {*self.users, *(each.uid for claim in self.claims.values() for each in claim.reserved_for)}


def key_of(claim: ResourceClaim) -> Hashable:
    return (claim.object.namespace, claim.owner, claim.made_for) if claim.owner and claim.made_for else claim.id


def amounts_of(stock: Stock, chosen: DeviceChoice) -> "Ints | None":
    if chosen.consumed is None or not stock.shared:
        return None
    consumed = {qualified_name(chosen.driver, name): amount for name, amount in chosen.consumed}
    return array("q", [consumed.get(qualified_name(chosen.driver, each.name), 0) for each in stock.device.capacity])


@contextmanager
def trying(takes: Collection[Take], sign: int) -> Iterator[None]:
    """Takes devices (`sign` 1) or frees them (-1) for a moment. Nothing cached by node may be asked meanwhile."""
    for stock, amounts in takes:
        stock.take(amounts, sign)
    try:
        yield
    finally:
        for stock, amounts in takes:
            stock.take(amounts, -sign)


class Holdings:
    def __init__(self, state: State, inventory: Inventory, present: Mapping[str, Occupant]) -> None:
        """`present` are the occupants that count. One that the log has and this lacks has been lifted."""
        self._state = state
        self._inventory = inventory
        self._present = present
        self.all: dict[Hashable, Holding] = {}
        # The holdings whose claims' pods have all gone, so that the claim controller is about to free them.
        self.releasing: dict[Holding, None] = {}
        self._excused: set[Holding] = set()
        self._of_claim: dict[str, Holding] = {}
        # By a consumer's uid, the allocated claims that are reserved for it.
        self.reserved = Index[str, Holding]()
        self._chosen: dict[str, list[Holding]] = {}
        self._lingering: dict[str, list[Holding]] = {}
        self._in_pool: dict[PoolId, dict[Holding, None]] = {}

    def of(self, occupant: str) -> list[Holding]:
        return list(dict.fromkeys((*self._chosen.get(occupant, ()), *self.reserved.members(occupant).values())))

    def of_claim(self, id: str) -> Holding | None:
        """None if the claim is neither allocated nor chosen for."""
        return self._of_claim.get(id) or self.all.get(id)

    def node_of(self, user: str) -> str:
        return (self._present.get(user) or self._state.placements[user]).node

    def set_claim(self, id: str, claim: ResourceClaim | None) -> None:
        if old := self._of_claim.pop(id, None):
            for consumer in old.claims.pop(id).reserved_for:
                self.reserved.discard(consumer.uid, id)
        if claim and claim.devices is not None:
            new = self._of_claim[id] = self._holding(key_of(claim))
            new.claims[id] = claim
            for consumer in claim.reserved_for:
                self.reserved.add(consumer.uid, id, new)
            self._update(new)
        if old:
            self._update(old)

    def set_occupant(self, id: str, occupant: Occupant | None) -> None:
        old = self._chosen.pop(id, ())
        for holding in old:
            holding.users.pop(id, None)
        if occupant and occupant.devices:
            new = self._chosen[id] = []
            for choice in occupant.devices:
                new.append(self._for(choice, occupant.shape.namespace, id))
                new[-1].users[id] = choice
        if old or id in self._chosen or id in self.reserved:
            for holding in dict.fromkeys((*self.of(id), *old)):
                self._update(holding)

    def set_placement(self, uid: str) -> None:
        """A write of its claims may still land, so its devices count even when its pod no longer does."""
        placement, old = self._state.placements.get(uid), self._lingering.pop(uid, ())
        if not (old or (placement and placement.devices)):
            return
        for holding in old:
            holding.lingering.pop(uid, None)
        if placement and placement.devices and not ((occupant := self._state.occupants.get(uid)) and occupant.devices):
            namespace = pod.shape.namespace if (pod := self._state.pods.get(uid)) else ""
            new = self._lingering[uid] = []
            for choice in placement.devices:
                new.append(self._for(choice, namespace, uid))
                new[-1].lingering[uid] = choice
        for holding in dict.fromkeys((*self._lingering.get(uid, ()), *old)):
            self._update(holding)

    def rebuild(self, pool: PoolId) -> list[int]:
        """`Inventory.rebuild`, after which the pool's new stocks have all that is held of them."""
        held = {holding: holding.devices for holding in self._in_pool.get(pool, ())}
        for holding in held:
            self._count(holding, ())
        indexes = self._inventory.rebuild(pool)
        for holding, devices in held.items():
            self._count(holding, devices)
        return indexes

    @contextmanager
    def excusing(self, holdings: Iterable[Holding]) -> Iterator[None]:
        """Counts these as if their claims had been deallocated."""
        new = [each for each in holdings if each not in self._excused]
        self._excused.update(new)
        for holding in new:
            self._update(holding)
        try:
            yield
        finally:
            self._excused.difference_update(new)
            for holding in new:
                self._update(holding)

    def takes_of(self, devices: Iterable[DeviceChoice]) -> list[Take]:
        stocks = self._inventory.stocks
        found = ((stocks.get(each.id), each) for each in devices if not each.admin)
        return [(stock, amounts_of(stock, each)) for stock, each in found if stock]

    def _for(self, choice: ClaimChoice, namespace: str, id: str) -> Holding:
        return self._of_claim.get(choice.claim) or self._holding(choice.claim or (namespace, id, choice.name))

    def _holding(self, key: Hashable) -> Holding:
        return self.all.get(key) or self.all.setdefault(key, Holding(key))

    def _update(self, holding: Holding) -> None:
        claims, devices = holding.claims.values(), tuple[DeviceChoice, ...]()
        for claim in claims:
            if holding.users or not (holding in self._excused or self._all_consumers(claim, lifted=True)):
                devices += claim.devices or ()
        if not claims and (choices := holding.users or holding.lingering):
            devices = choices[min(choices)].devices
        if claims and not holding.users and all(self._all_consumers(claim, lifted=False) for claim in claims):
            self.releasing[holding] = None
        else:
            self.releasing.pop(holding, None)
        if devices != holding.devices:
            self._count(holding, devices)
        if not (claims or holding.users or holding.lingering):
            self.all.pop(holding.key, None)

    def _all_consumers(self, claim: ResourceClaim, *, lifted: bool) -> bool:
        """Whether the claim controller will deallocate it, since its pods have all ended.

        With `lifted`, whether it would once the lifted pods had ended too, if it has any such.
        """
        state, any_lifted = self._state, False
        if not (claim.reserved_for and DELETE_PROTECTION in claim.finalizers):
            return False
        for consumer in claim.reserved_for:
            if consumer.resource != "pods" or consumer.uid in self._present:
                return False
            if consumer.uid in state.occupants:
                any_lifted = True
            elif (pod := state.pods.get(consumer.uid)) and not pod.finished:
                return False
        return any_lifted == lifted

    def _count(self, holding: Holding, devices: tuple[DeviceChoice, ...]) -> None:
        for stock, amounts in holding.taken:
            stock.take(amounts, -1)
            stock.holders.pop(holding, None)
            self._inventory.touch(stock)
        for pool in {(each.driver, each.pool) for each in holding.devices}:
            del self._in_pool[pool][holding]
            if not self._in_pool[pool]:
                del self._in_pool[pool]
        holding.devices, holding.taken = devices, self.takes_of(devices)
        for each in devices:
            self._in_pool.setdefault((each.driver, each.pool), {})[holding] = None
        for stock, amounts in holding.taken:
            stock.take(amounts, 1)
            stock.holders[holding] = None
            self._inventory.touch(stock)
