"""The cluster's devices as one service sees them. It keeps them up to date with State, and chooses among them."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from msgspec.structs import replace

from moorage.events.decisions import Placement
from moorage.events.devices import EXTENDED, ClaimChoice
from moorage.events.shape import Shape
from moorage.model.selectors import NodeSelector
from moorage.placement.devices.asks import Order
from moorage.placement.devices.contested import ContestedPools
from moorage.placement.devices.demands import Demand, Demands, as_choices
from moorage.placement.devices.gang_devices import GangDevices
from moorage.placement.devices.holdings import Holding, Holdings, Take, trying
from moorage.placement.devices.inventory import Inventory, PoolId, Stock
from moorage.placement.devices.matching import Want
from moorage.placement.devices.mix import Kind, Mix
from moorage.placement.devices.needs import Claim, Need
from moorage.placement.devices.verification import Verdict, Verifier
from moorage.placement.index.node_table import NodeTable
from moorage.placement.index.resources import Resources
from moorage.placement.kernel import kernel
from moorage.state.fold import State
from moorage.state.occupancy import Occupant

_MAX_STRANDINGS = 256


class DeviceSupply:
    def __init__(
        self,
        state: State,
        table: NodeTable,
        resources: Resources,
        occupants: Mapping[str, Occupant],
        leaving: set[str],
    ) -> None:
        self._state, self._table, self._resources, self._occupants = state, table, resources, occupants
        self.inventory = Inventory(table)
        self.holdings = Holdings(state, self.inventory, occupants)
        self.demands = Demands(
            state, table, self.inventory, self.holdings, self._new_need, lambda each: self.gang.is_open(each)
        )
        self.gang: GangDevices = GangDevices(table, self.inventory, self.holdings, self.demands, occupants)
        self._verifier = Verifier(state, table, self.inventory, self.holdings, self.demands, leaving)
        self._contested = ContestedPools(state)
        self._mix = Mix(state, self.demands.extended)
        self._mix_version, self._kinds = 0, list[tuple[Kind, float]]()
        self._priced_for, self._kernel_mix = (-1, -1), kernel.Mix([], [])
        self._strandings: dict[Hashable, kernel.Stranding] = {}
        # The devices of the slots that the pods being placed are to take over.
        self._preferred: set[Stock] = set()
        self._slice_feed, self._class_feed = state.resource_slices.follow(), state.device_classes.follow()
        self._claim_feed, self._placement_feed = state.resource_claims.follow(), state.placements.follow()
        self._occupant_feed = state.occupants.follow()
        # Rises whenever a Program may be out of date.
        self.version = 0
        for row in range(len(table.nodes)):
            self.inventory.set_node(row)
        self.sync()
        for id, occupant in occupants.items():
            self.reserve(id, occupant)

    def sync(self) -> None:
        state, holdings = self._state, self.holdings
        if self._class_feed.take():
            self.demands.set_classes()
            self._resources.set_backed(self.demands.backing)
            self._mix, self._mix_version = Mix(state, self.demands.extended), -1
            self.version += 1
        if slices := self._slice_feed.take():
            pools = [pool for id in slices for pool in self.inventory.set_slice(id, state.resource_slices.get(id))]
            self.demands.wants.outdate([index for pool in dict.fromkeys(pools) for index in holdings.rebuild(pool)])
            self.version += 1
        for id in self._claim_feed.take():
            holdings.set_claim(id, state.resource_claims.get(id))
            self._contested.set_claim(id)
        occupants = self._occupant_feed.take()
        for uid in self._placement_feed.take() | occupants:
            holdings.set_placement(uid)
        for id in (id for uid in occupants for id in holdings.reserved.members(uid)):
            self._contested.set_claim(id)
        dropped = self._mix.sync()
        self.demands.forget(dropped.union(each for each in self.demands.new if each not in self._mix.askers))
        if self._mix_version != self._mix.version:
            self._mix_version, kinds = self._mix.version, self._mix.kinds
            if kinds != self._kinds:
                self._kinds, self._kernel_mix = kinds, kernel.Mix([], [])
                self._strandings.clear()
                self.version += 1

    def set_node(self, row: int) -> None:
        self.inventory.set_node(row)
        self.demands.set_node(row)

    def reserve(self, id: str, occupant: Occupant) -> None:
        self.holdings.set_occupant(id, occupant)

    def release(self, id: str, occupant: Occupant) -> None:
        self.holdings.set_occupant(id, None)

    def serves(self, shape: Shape) -> bool:
        return bool(shape.resource_claims) or not self.demands.backing.keys().isdisjoint(shape.requests)

    def backing(self, resource: str) -> str:
        """The name of the DeviceClass that backs an extended resource, or ""."""
        return self.demands.backing.get(resource, "")

    def choose(self, shape: Shape, demand: Demand, row: int, *, packs: bool) -> tuple[ClaimChoice, ...] | None:
        """The pod's devices on a node: those that strand the least if it `packs`, and otherwise the first that fit."""
        order = self._order(shape, demand, row, packs) if packs or self._preferred or shape.pod_set_name else None
        if (picks := demand.need.allocate(row, order)) is None:
            return None
        choices = as_choices(demand.entries, picks)
        if demand.settled:
            names = [*(use.name for use in shape.resource_claims), EXTENDED]
            choices = sorted((*demand.settled, *choices), key=lambda each: names.index(each.name))
        return tuple(choices)

    def stranding(self, shape: Shape, need: Need | None) -> kernel.Stranding:
        if self._priced_for != (self.version, self._table.version):
            self._priced_for = self.version, self._table.version
            self._kernel_mix = self._mix_for_kernel()
            self._strandings.clear()
        key = need, shape.requests.get("cpu", 0), shape.requests.get("memory", 0)
        if (stranding := self._strandings.get(key)) is None:
            if len(self._strandings) == _MAX_STRANDINGS:
                del self._strandings[next(iter(self._strandings))]
            cpu, memory = self._resources.demand("cpu", key[1]), self._resources.demand("memory", key[2])
            sites, stamps, requests = self.inventory.sites, self.inventory.stamps, need.requests if need else []
            stranding = kernel.Stranding(self._kernel_mix, sites, stamps, requests, cpu, memory, self._table.reals)
            self._strandings[key] = stranding
        return stranding

    @property
    def has_mix(self) -> bool:
        return bool(self._kinds)

    def counting_on_releases(self) -> AbstractContextManager[None]:
        """Frees the devices whose pods have gone, as the claim controller is about to. Nobody is evicted for those."""
        return self.holdings.excusing(self.holdings.releasing)

    @contextmanager
    def taking_over(self, slots: Iterable[Occupant]) -> Iterator[None]:
        """Pods get these slots' devices first, even if a pod that has gone still has an allocation of them."""
        devices = (each for slot in slots for choice in slot.devices for each in choice.devices)
        before, self._preferred = self._preferred, {stock for stock, _ in self.holdings.takes_of(devices)}
        near = {each for stock in self._preferred for each in stock.siblings or (stock,)}
        stale = [each for each in self.holdings.releasing if any(stock in near for stock, _ in each.taken)]
        try:
            with self.holdings.excusing(stale):
                yield
        finally:
            self._preferred = before

    def choices_of(self, id: str) -> tuple[ClaimChoice, ...]:
        """What an occupant holds, also once it is bound and only its claims say so."""
        occupant = self._occupants[id]
        if occupant.devices:
            return occupant.devices
        shape, choices = occupant.shape, []
        named = {f"{shape.namespace}/{use.claim}": use.name for use in shape.resource_claims if not use.template}
        for claim_id, holding in sorted(self.holdings.reserved.members(id).items()):
            claim = holding.claims[claim_id]
            name = named.get(claim_id)
            choices.append(ClaimChoice(name or claim.made_for, claim.devices or (), claim_id if name else ""))
        return tuple(choices)

    def are_free(self, choices: Iterable[ClaimChoice]) -> bool:
        """Whether these devices all exist, and could all be taken now."""
        devices = [each for choice in choices for each in choice.devices if not each.admin]
        takes = self.holdings.takes_of(devices)
        with trying(takes, 1):
            return len(takes) == len(devices) and not any(stock.is_overdrawn for stock, _ in takes)

    def overlap(self, some: Iterable[ClaimChoice], others: Iterable[ClaimChoice]) -> bool:
        """Whether the two have a device in common, or draw on one counter."""
        first, second = (
            self.holdings.takes_of(e for choice in each for e in choice.devices) for each in (some, others)
        )
        parts = {part for stock, _ in first for part in (stock, *stock.counters)}
        return any(part in parts for stock, _ in second for part in (stock, *stock.counters))

    def held_on(self, row: int) -> object:
        """Changes whenever it changes who holds the node's devices, or what would free them."""
        holdings = dict.fromkeys(each for stock in self.inventory.sites[row] for each in stock.holders)
        releasing = self.holdings.releasing
        return {each.key: (each.devices, *each.claims.values(), *each.users, each in releasing) for each in holdings}

    def verify(self, placement: Placement) -> Verdict:
        return self._verifier.verify(placement)

    def awaited(self, slot: str) -> tuple[str, ...]:
        """As `Verdict.waits_for`, for a vacant slot."""
        return self._verifier.awaited(slot)

    def node_selector(self, choice: ClaimChoice, node: str) -> NodeSelector | None:
        """The `nodeSelector` of the claim's allocation."""
        return self.demands.node_selector(choice, node)

    def contested(self) -> Mapping[PoolId, str]:
        """The pools from which both Moorage and another scheduler have allocated, each with a claim of the other's."""
        return self._contested.pools

    def _new_need(self, claims: list[Claim], kept: list[Take], joining: list[Holding]) -> Need:
        return Need(self._table, self.inventory, claims, self.gang.loose, self.gang.movable, kept, joining)

    def _mix_for_kernel(self) -> kernel.Mix:
        wants, kinds = dict[Want, int](), []
        for (option, cpu, memory), weight in self._kinds:
            if option.device_class in self._state.device_classes:
                position = wants.setdefault(self.demands.want(replace(option, count=1)), len(wants))
                kinds.append((position, option.count or 1, cpu, memory, weight))
        return kernel.Mix(list(wants), kinds)

    def _order(self, shape: Shape, demand: Demand, row: int, packs: bool) -> Order:
        site, preferred = self.inventory.sites[row], self._preferred
        # A claim that a gang shares should tie its pods to as few nodes as it can.
        widest_first = demand.names_a_claim and bool(shape.pod_set_name)

        def order(want: Want, stocks: list[Stock]) -> list[Stock]:
            if packs:
                costs = dict(zip(site, self.stranding(shape, demand.need).by_device(row, want), strict=True))
                stocks.sort(key=lambda each: (costs[each], each.idle()))
            if preferred or widest_first:
                stocks.sort(key=lambda each: (each not in preferred, -len(each.reach.rows) * widest_first))
            return stocks

        return order
