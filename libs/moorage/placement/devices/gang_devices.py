"""Lets a gang's pods trade devices while it is being placed.

Each pod chooses its devices in turn, and one may take the only device that a later one could use. So the choices of a
gang's pods stay *loose* until it is handed over. A pod that does not fit beside them is allocated together with them,
and fits a node if they all can. The answer then does not depend on the order in which the pods came.
"""

from collections.abc import Iterable, Mapping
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

    def add(self, id: str, *, has_devices: bool) -> dict[str, Occupant]:
        """For a pod that has just been assumed. Returns the occupants whose devices must change for it to have any."""
        row = self._table.rows[self._occupants[id].node]
        moved = {} if has_devices else self._reallocated(id, row)
        if has_devices or moved:
            self._rows[id] = row
            self._on_row.add(row, id, None)
            for each, occupant in (moved or {id: self._occupants[id]}).items():
                devices = (device for choice in occupant.devices for device in choice.devices)
                self._roaming[each] = {stock.reach for stock, _ in self._holdings.takes_of(devices) if not stock.local}
                if not self._roaming[each]:
                    del self._roaming[each]
            self._mark(row)
        return moved

    def discard(self, id: str) -> None:
        if (row := self._rows.pop(id, None)) is not None:
            self._on_row.discard(row, id)
            self._roaming.pop(id, None)
            self._mark(row)

    def movable(self, row: int) -> Movable:
        claims = self._claims(row)
        return Movable(self._asks(claims), [take for each in claims if each.holding for take in each.holding.taken])

    def _mark(self, row: int) -> None:
        before, self._across = self._across, set()
        if self._roaming and len(self._rows) <= MAX_ACROSS_NODES:
            reaches = set[Reach]().union(*self._roaming.values())
            if len(self._rows) * max(len(each.rows) for each in reaches) <= MAX_ACROSS_NODES:
                self._across.update(*(each.rows for each in reaches))
        for each in (row, *before, *self._across):
            self.loose[each] = each in self._on_row or each in self._across
            self._inventory.stamps[each] += 1

    def _claims(self, row: int) -> list[_Loose]:
        claims: dict[Holding, _Loose] = {}
        for id in self._rows if row in self._across else self.on(row):
            entries = {each.name: each for each in self._demands.entries(self._occupants[id].shape)}
            for holding in self._holdings.of(id):
                if holding not in claims and (choice := holding.users.get(id)) and self._can_move(holding, row):
                    claims[holding] = _Loose(entries[choice.name], list(holding.users), holding)
        return list(claims.values())

    def _can_move(self, holding: Holding, row: int) -> bool:
        """A claim that pods name moves only among devices that this node reaches, since the new pod may name it too."""
        rows = [self._rows.get(each) for each in holding.users]
        if holding.claims or holding.lingering or None in rows:
            return False
        return row in rows or not isinstance(holding.key, str) or all(each.local for each, _ in holding.taken)

    def _asks(self, claims: list[_Loose]) -> list[Ask]:
        """Equal claims get the same Ask, which is how the search knows them to be equal."""
        asks: dict[object, Ask] = {}
        keys = [(each.entry[::2], *dict.fromkeys(map(self._row_of, each.users))) for each in claims]
        for claim, key in zip(claims, keys, strict=True):
            if key not in asks:
                asks[key] = ask_of(self._inventory, self._demands.claim(claim.entry), *map(self._row_of, claim.users))
        return [asks[key] for key in keys]

    def _row_of(self, id: str) -> int:
        return self._table.rows[self._occupants[id].node]

    def _reallocated(self, id: str, row: int) -> dict[str, Occupant]:
        if not self.loose[row]:
            return {}
        demand, others = self._demands.of(self._occupants[id].shape), self._claims(row)
        claims = [*others, *(_Loose(entry, [id], None) for entry in demand.entries)]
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
