"""The devices that ResourceSlices publish, pool by pool, and which of them each node reaches."""

from array import array
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from moorage.events.devices import Device, DeviceId, Slice
from moorage.model.devices import Attribute
from moorage.model.selectors import NodeSelector
from moorage.placement.index import masks
from moorage.placement.index.node_table import Ints, NodeTable
from moorage.placement.kernel import kernel

# A driver and a pool's name.
PoolId = tuple[str, str]


@dataclass(eq=False)
class Reach:
    """The devices of one pool that reach the same nodes: one `node`, those that `nodes` selects, or else all."""

    node: str
    nodes: NodeSelector | None
    # Why the pool cannot be used, in which case there are no stocks.
    problem: str
    stocks: list["Stock"] = field(default_factory=list)
    rows: Ints = field(default_factory=lambda: array("i"))


class Stock(kernel.Stock):
    """A device, and what is left of it."""

    __slots__ = ("device", "holders", "id", "order", "reach")
    id: DeviceId
    device: Device
    reach: Reach
    # Pools, slices and devices are tried in the order of this key.
    order: tuple[str, str, int]
    # The Holdings that count on it.
    holders: dict[Any, None]

    def attribute(self, name: str) -> Attribute | None:
        """`name` includes its domain."""
        attributes = self.device.attributes
        return attributes.get(name) or attributes.get(name.removeprefix(f"{self.id[0]}/"))

    @property
    def is_overdrawn(self) -> bool:
        taken_twice = self.whole and self.users > 1
        return bool(taken_twice or min(self.left, default=0) < 0 or any(each.left < 0 for each in self.counters))


class Inventory:
    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self.stocks: dict[DeviceId, Stock] = {}
        # By each Stock's index. An index that is free has None.
        self.by_index: list[Stock | None] = []
        # By row: the devices that the node reaches, in order, and a number that rises with any change to those.
        self.sites: list[list[Stock]] = []
        self.stamps = table.reals()
        # A mask of the nodes that have devices of their own.
        self.equipped = table.reals()
        self.roaming: dict[Reach, None] = {}
        self._local: dict[str, dict[Reach, None]] = {}
        self._reaches: list[dict[Reach, None]] = []
        self._slices: dict[PoolId, dict[str, Slice]] = {}
        self._pool_of: dict[str, PoolId] = {}
        self._built: dict[PoolId, list[Reach]] = {}
        self._free_indexes: list[int] = []
        # The number of each model, and how many devices have it. A number is never used again.
        self._models: dict[Hashable, list[int]] = {}
        self._next_model = 0

    def problems(self, row: int) -> list[str]:
        """Why each pool that reaches the node cannot be used, if it cannot."""
        return [each.problem for each in self._reaches[row] if each.problem]

    def touch(self, stock: Stock) -> None:
        """Call it when the device has been allocated or freed."""
        for reach in {each.reach for each in stock.siblings} or (stock.reach,):
            kernel.add_at(self.stamps, reach.rows, 1)

    def set_slice(self, id: str, new: Slice | None) -> list[PoolId]:
        """Returns the pools to `rebuild`."""
        pools = []
        if old := self._pool_of.pop(id, None):
            del self._slices[old][id]
            pools.append(old)
        if new:
            pool = self._pool_of[id] = new.driver, new.pool
            self._slices.setdefault(pool, {})[id] = new
            pools.append(pool)
        return pools

    def rebuild(self, pool: PoolId) -> list[int]:
        """Makes the pool's stocks anew, with nothing allocated. Returns the indexes of the old and the new."""
        old, rows = self._built.pop(pool, []), set[int]()
        indexes = [stock.index for reach in old for stock in reach.stocks]
        for reach in old:
            rows.update(reach.rows)
            self._drop(reach)
        if slices := self._slices.get(pool):
            self._built[pool] = self._build(slices.values())
        else:
            self._slices.pop(pool, None)
        for reach in self._built.get(pool, ()):
            self._add(reach)
            rows.update(reach.rows)
            indexes += (stock.index for stock in reach.stocks)
        for row in rows:
            self._list_site(row)
        return indexes

    def set_node(self, row: int) -> None:
        """Call it when the row's node has come, changed or gone."""
        while len(self.sites) < len(self._table.nodes):
            self.sites.append([])
            self._reaches.append({})
        node, before = self._table.nodes[row], self._reaches[row]
        after = self._reaches[row] = {}
        if node:
            after |= self._local.get(node.id, {})
            after |= {each: None for each in self.roaming if not each.nodes or each.nodes.accepts(node.id, node.labels)}
        for reach in before.keys() - after.keys():
            reach.rows.remove(row)
        for reach in after.keys() - before.keys():
            reach.rows.append(row)
        self._list_site(row)

    def _list_site(self, row: int) -> None:
        site = sorted((stock for reach in self._reaches[row] for stock in reach.stocks), key=attrgetter("order"))
        self.sites[row] = site
        self.equipped[row] = any(stock.local for stock in site)
        self.stamps[row] += 1

    def _add(self, reach: Reach) -> None:
        table = self._table
        if reach.node:
            self._local.setdefault(reach.node, {})[reach] = None
            reach.rows.extend([table.rows[reach.node]] if reach.node in table.rows else [])
        else:
            self.roaming[reach] = None
            outside = masks.no_term_holds(table, reach.nodes) if reach.nodes else masks.nowhere(table)
            reach.rows = kernel.rows_of(kernel.below(kernel.either(outside, table.absent), 1))
        for row in reach.rows:
            self._reaches[row][reach] = None

    def _drop(self, reach: Reach) -> None:
        for row in reach.rows:
            del self._reaches[row][reach]
        del (self._local[reach.node] if reach.node else self.roaming)[reach]
        if reach.node and not self._local[reach.node]:
            del self._local[reach.node]
        for stock in reach.stocks:
            del self.stocks[stock.id]
            self.by_index[stock.index] = None
            self._free_indexes.append(stock.index)
            model = self._models[key := _model_of(stock.id[0], stock.device)]
            model[1] -= 1
            if not model[1]:
                del self._models[key]

    def _build(self, published: Iterable[Slice]) -> list[Reach]:
        newest = max(each.generation for each in published)
        slices = sorted((each for each in published if each.generation == newest), key=attrgetter("id"))
        problem, reaches = _problem_of(slices), dict[tuple[str, NodeSelector | None], Reach]()
        own = [_counters_of(each) for each in slices]
        pooled = {name: counters for each in own for name, counters in each.items()}
        for each, counters in zip(slices, own, strict=True):
            if not each.per_device and (each.devices or problem):
                reaches.setdefault((each.node, each.nodes), Reach(each.node, each.nodes, problem))
            for device in each.devices:
                key = (device.node, device.nodes) if each.per_device else (each.node, each.nodes)
                reach = reaches.get(key) or reaches.setdefault(key, Reach(*key, problem))
                if not problem:
                    reach.stocks.append(self._stock(each, device, reach, pooled | counters if pooled else counters))
        if pooled:
            _find_siblings([stock for reach in reaches.values() for stock in reach.stocks])
        return list(reaches.values())

    def _stock(self, of: Slice, device: Device, reach: Reach, sets: dict[str, dict[str, kernel.Counter]]) -> Stock:
        draws = {sets[name][each]: value for name, drawn in device.counters.items() for each, value in drawn.items()}
        # A partition is as large as its mean share of the counters in the sets that it draws on.
        counters = sum(len(sets[name]) for name in device.counters)
        size = sum(min(value / each.total, 1) for each, value in draws.items() if each.total) / counters if draws else 1
        model = self._models.setdefault(_model_of(of.driver, device), [self._next_model, 0])
        self._next_model += not model[1]
        model[1] += 1
        if not self._free_indexes:
            self._free_indexes.append(len(self.by_index))
            self.by_index.append(None)
        index, capacities = self._free_indexes.pop(), [each.value for each in device.capacity]
        stock = Stock(index, model[0], device.shared, bool(reach.node), capacities, draws, draws.values(), size)
        stock.id, stock.device, stock.reach, stock.holders = (of.driver, of.pool, device.name), device, reach, {}
        stock.order = of.pool, of.id, len(self.stocks)
        self.stocks[stock.id] = self.by_index[index] = stock
        return stock


def _model_of(driver: str, device: Device) -> Hashable:
    return driver, device.shared, device.capacity


def _counters_of(of: Slice) -> dict[str, dict[str, kernel.Counter]]:
    return {name: {each: kernel.Counter(total) for each, total in set_.items()} for name, set_ in of.counters.items()}


def _problem_of(slices: list[Slice]) -> str:
    pool = f"the pool {slices[0].pool} of {slices[0].driver}"
    if any(each.slices != len(slices) for each in slices):
        return f"{pool} is incomplete: it has {len(slices)} of {slices[0].slices} ResourceSlices"
    return next((f"{pool} is invalid: {fault}" for fault in _faults(slices)), "")


def _faults(slices: list[Slice]) -> Iterator[str]:
    names, pooled = set[str](), {name: counters for each in slices for name, counters in each.counters.items()}
    for each in slices:
        for device in each.devices:
            if device.name in names:
                yield f"it has two devices named {device.name}"
            names.add(device.name)
            for name, drawn in device.counters.items():
                known = each.counters.get(name, pooled.get(name))
                if known is None or not drawn.keys() <= known.keys():
                    yield f"the device {device.name} draws on a counter that the counter set {name} lacks"


def _find_siblings(stocks: list[Stock]) -> None:
    """The devices that counters link, directly or through others, all get one tuple of them."""
    drawing: dict[kernel.Counter, list[Stock]] = {}
    for stock in stocks:
        for counter in stock.counters:
            drawing.setdefault(counter, []).append(stock)
    for first in stocks:
        if first.counters and not first.siblings:
            family, left = {first: None}, [first]
            while left:
                for counter in left.pop().counters:
                    new = [each for each in drawing.pop(counter, ()) if each not in family]
                    family |= dict.fromkeys(new)
                    left += new
            siblings = tuple(sorted(family, key=attrgetter("order")))
            for stock in siblings:
                stock.siblings = siblings
