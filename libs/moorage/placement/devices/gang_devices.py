"""Lets a gang's pods trade devices while it is being placed.

Each pod chooses its devices in turn, and one may take the only device that a later one could use. So the choices of a
gang's pods stay *loose* until it is handed over. A pod that does not fit beside them is allocated together with them,
and fits a node if they all can. The answer then does not depend on the order in which the pods came.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from moorage.events.devices import ClaimChoice
from moorage.placement.devices.allocator import Allocator, OutOfSteps
from moorage.placement.devices.asks import Ask
from moorage.placement.devices.demands import Demands, Entry, as_choices
from moorage.placement.devices.holdings import Holding, Holdings, trying
from moorage.placement.devices.inventory import Inventory, Reach
from moorage.placement.devices.needs import Movable, ask_of
from moorage.placement.index.node_table import NodeTable
from moorage.state.occupancy import Occupant
from moorage.state.table import Index

# Pods on different nodes trade devices that those nodes share only while the loose pods, times the nodes that reach
# such devices, are no more than this. Each of those nodes needs a search for each pod.
MAX_ACROSS_NODES = 512


class _Loose(NamedTuple):
    """A claim that may be allocated again."""

    entry: Entry
    users: list[str]
    # The rows of the nodes that must reach its devices.
    rows: tuple[int, ...]
    # None for a pod that has no devices yet.
    holding: Holding | None


class GangDevices:
    def __init__(
        self,
        table: NodeTable,
        inventory: Inventory,
        holdings: Holdings,
        demands: Demands,
        occupants: Mapping[str, Occupant],
    ) -> None:
        self._table, self._inventory, self._holdings, self._demands = table, inventory, holdings, demands
        self._occupants = occupants
        self._allocator = Allocator()
        # A mask of the nodes on which a pod may take devices from loose ones.
        self.loose = table.ints()
        self._rows: dict[str, int] = {}
        self._on_row = Index[int, None]()
        # The loose pods that hold devices which other nodes reach too, and the nodes on which they all count.
        self._roaming: dict[str, set[Reach]] = {}
        self._across: set[int] = set()

    def on(self, row: int) -> Iterable[str]:
        return self._on_row.members(row)

    def add(self, ids: Iterable[str]) -> None:
        """For pods that have just been assumed with their devices."""
        for id in ids:
            row = self._rows[id] = self._row_of(id)
            self._on_row.add(row, id, None)
            devices = (each for choice in self._occupants[id].devices for each in choice.devices)
            self._roaming[id] = {stock.reach for stock, _ in self._holdings.takes_of(devices) if not stock.local}
            if not self._roaming[id]:
                del self._roaming[id]
            self._mark(row)

    def discard(self, id: str) -> None:
        if (row := self._rows.pop(id, None)) is not None:
            self._on_row.discard(row, id)
            self._roaming.pop(id, None)
            self._mark(row)

    def is_open(self, holding: Holding) -> bool:
        """Whether a claim that pods name may yet get other devices, which other nodes reach."""
        if not (self._inventory.roaming and self._is_loose(holding)):
            return False
        is_small = len(self._rows) * len(self._table) <= MAX_ACROSS_NODES
        return is_small and not any(stock.device.binds_to_node for stock, _ in holding.taken)

    def movable(self, row: int, joining: Collection[Holding]) -> Movable:
        claims = self._claims(row, joining)
        return Movable(self._asks(claims), [take for each in claims if each.holding for take in each.holding.taken])

    def traded_for(self, id: str) -> dict[str, Occupant]:
        """For a pod that is assumed with no devices: it and the loose pods with new ones. Empty if there is no way."""
        row = self._row_of(id)
        demand = self._demands.of(self._occupants[id].shape)
        if not demand.need.loose[row]:
            return {}
        others = self._claims(row, demand.need.joining)
        claims = [*others, *(_Loose(entry, [id], (row,), None) for entry in demand.entries)]
        takes = [take for each in others if each.holding for take in each.holding.taken]
        try:
            with trying(demand.need.kept, 1), trying(takes, -1):
                picks = self._allocator.allocate(self._asks(claims))
        except OutOfSteps:
            picks = None
        if picks is None:
            return {}
        choices: dict[str, dict[str, ClaimChoice]] = {id: {each.claim: each for each in demand.settled}}
        for position, claim in enumerate(claims):
            own = [each._replace(ask=0) for each in picks if each.ask == position]
            for choice in as_choices([claim.entry], own):
                sharers = [id] if choice.claim in choices[id] and claim.holding else []
                for user in (*claim.users, *sharers):
                    held = choices.setdefault(user, {e.claim or e.name: e for e in self._occupants[user].devices})
                    key = choice.claim or choice.name
                    held[key] = replace(held[key], devices=choice.devices) if key in held else choice
        return {user: replace(self._occupants[user], devices=tuple(held.values())) for user, held in choices.items()}

    def _mark(self, row: int) -> None:
        before, self._across = self._across, set()
        if self._roaming and len(self._rows) <= MAX_ACROSS_NODES:
            reaches = set[Reach]().union(*self._roaming.values())
            if len(self._rows) * max(len(each.rows) for each in reaches) <= MAX_ACROSS_NODES:
                self._across.update(*(each.rows for each in reaches))
        for each in (row, *before, *self._across):
            self.loose[each] = each in self._on_row or each in self._across
            self._inventory.stamps[each] += 1

    def _claims(self, row: int, joining: Collection[Holding]) -> list[_Loose]:
        claims: dict[Holding, _Loose] = {}
        for id in self._rows if joining or row in self._across else self.on(row):
            entries = {each.name: each for each in self._demands.entries(self._occupants[id].shape)}
            for holding in self._holdings.of(id):
                if holding not in claims and self._is_loose(holding):
                    rows = (*map(self._rows.__getitem__, holding.users), *([row] if holding in joining else []))
                    # The new pod may name the claim too, and must then go on reaching its devices.
                    if row in rows or not holding.users[id].claim or all(each.local for each, _ in holding.taken):
                        entry, users = entries[holding.users[id].name], list(holding.users)
                        claims[holding] = _Loose(entry, users, tuple(dict.fromkeys(rows)), holding)
        return list(claims.values())

    def _is_loose(self, holding: Holding) -> bool:
        return not (holding.claims or holding.lingering) and all(each in self._rows for each in holding.users)

    def _asks(self, claims: list[_Loose]) -> list[Ask]:
        """Equal claims get the same Ask, which is how the search knows them to be equal."""
        asks: dict[object, Ask] = {}
        keys = [(each.entry.name, each.entry.wanted, each.rows) for each in claims]
        for claim, key in zip(claims, keys, strict=True):
            if key not in asks:
                asks[key] = ask_of(self._inventory, self._demands.claim(claim.entry), *claim.rows)
        return [asks[key] for key in keys]

    def _row_of(self, id: str) -> int:
        return self._table.rows[self._occupants[id].node]
