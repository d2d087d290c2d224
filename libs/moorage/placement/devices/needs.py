"""What one kind of pod needs of devices, and how many such pods each node has the devices for."""

from collections.abc import Callable, Collection, Hashable
from functools import cached_property
from typing import NamedTuple

from moorage.events.devices import Constraint, Option
from moorage.model.devices import MAX_DEVICES
from moorage.placement.devices.allocator import Allocator, OutOfSteps, Pick
from moorage.placement.devices.asks import Ask, Order, Requests
from moorage.placement.devices.holdings import Holding, Take, trying
from moorage.placement.devices.inventory import Inventory, Stock
from moorage.placement.devices.matching import Matcher, Want
from moorage.placement.index.node_table import Ints, NodeTable
from moorage.placement.kernel import kernel
from moorage.placement.reasons import CANNOT_ALLOCATE

# A request's first alternative scores this, and each later one a point less.
_BEST_ALTERNATIVE = 8


class Claim(NamedTuple):
    """A resource claim that has no devices yet."""

    requests: Requests
    constraints: tuple[Constraint, ...]
    # Pods name it, so it is allocated once for all of them.
    shared: bool = False


class Movable(NamedTuple):
    """The claims of other pods that a search may allocate again, and what they have now."""

    asks: list[Ask]
    takes: list[Take]


class Need:
    def __init__(
        self,
        table: NodeTable,
        inventory: Inventory,
        claims: list[Claim],
        loose: Ints,
        movable: Callable[[int, Collection[Holding]], Movable],
        kept: Collection[Take] = (),
        joining: Collection[Holding] = (),
    ) -> None:
        """Of the claims that the pod shares with others, `kept` are the devices that count as free without it.

        It is `joining` those that only a gang's loose pods have chosen for, and that may be chosen again for its node.
        """
        self.joining = joining
        self.loose = table.ints(1) if joining else loose
        self.claims = claims
        self.kept = kept
        self.allocator = Allocator()
        self.requests = [[want for _, want in options] for claim in claims for options in claim.requests]
        self.wants = list(dict.fromkeys(want for options in self.requests for want in options))
        self.matchers: list[Matcher] = list(dict.fromkeys(want.matcher for want in self.wants))
        self.has_alternatives = any(_is_alternative(*each[0]) for claim in claims for each in claim.requests)
        # Whether counting devices can tell if it fits.
        self.is_plain = not (self.has_alternatives or kept or joining) and all(map(_is_plain, claims))
        # The kube-scheduler score for its alternatives, on each node that was found to fit.
        self.preference = table.reals() if self.has_alternatives else None
        # By row, the node's stamp when a search there last ran out of steps.
        self._gave_up: dict[int, float] = {}
        self._table, self._inventory, self._movable = table, inventory, movable
        self.filter = self._filter(self._search)

    @cached_property
    def filter_on_empty(self) -> kernel.NoDevices:
        """It counts as if no device were allocated, and may count too many."""
        return self._filter(None)

    @property
    def is_local(self) -> bool:
        """True if no device that it could use is reached by another node too."""
        return not self.joining and not any(each.roaming for each in self.matchers)

    @property
    def gave_up(self) -> list[int]:
        """The rows at which the latest search ran out of steps."""
        return [row for row, stamp in self._gave_up.items() if self._inventory.stamps[row] == stamp]

    def asks(self, row: int, order: Order | None = None) -> list[Ask]:
        """One for each claim."""
        return [ask_of(self._inventory, claim, row, order=order) for claim in self.claims]

    def allocate(self, row: int, order: Order | None = None) -> list[Pick] | None:
        """The devices for one more pod. With an `order` it gets no later alternative than it would without."""
        if not self._can_join(row):
            return None
        with trying(self.kept, 1):
            picks = self._allocate(self.asks(row, order))
            if order and (picks is None or self.has_alternatives):
                first = self._allocate(self.asks(row))
                return picks if picks is not None and self._score(picks) >= self._score(first or []) else first
            return picks

    def could_have(self, pods: int) -> bool:
        """False if the cluster has too few free devices in all. Each node's count includes those that many reach."""
        if self.is_local:
            return True
        stocks = list(self._inventory.stocks.values())
        own = ([want for _, want in each] for claim in self.claims if not claim.shared for each in claim.requests)
        counted = (options for options in own if not options[0].is_extended)
        return all(sum(want.times(stocks) for want in options) >= pods for options in counted)

    def suits(self, stock: Stock) -> bool:
        """Whether freeing this device could help."""
        return any(want.amounts(each) is not None for each in stock.siblings or (stock,) for want in self.wants)

    def _can_join(self, row: int) -> bool:
        return all(row in stock.reach.rows for holding in self.joining for stock, _ in holding.taken)

    def _filter(self, search: Callable[[int, int, int], int] | None) -> kernel.NoDevices:
        by_sharing: dict[bool, list[list[Want]]] = {False: [], True: []}
        for claim in self.claims:
            by_sharing[claim.shared] += ([want for _, want in options] for options in claim.requests)
        inventory, table = self._inventory, self._table
        each, once = by_sharing[False], by_sharing[True]
        rooms = kernel.Rooms(
            inventory.sites, inventory.stamps, self.loose, each, once, self.is_plain, search, table.ints, table.reals
        )
        return kernel.NoDevices(CANNOT_ALLOCATE, rooms)

    def _allocate(self, asks: list[Ask]) -> list[Pick] | None:
        try:
            return self.allocator.allocate(asks)
        except OutOfSteps:
            return None

    def _search(self, row: int, low: int, high: int) -> int:
        """The most pods that fit. `low` certainly do, and no more than `high` are asked about."""
        asks, (others, takes) = self.asks(row), self._movable(row, self.joining) if self.loose[row] else Movable([], [])
        own = [ask for ask, claim in zip(asks, self.claims, strict=True) if not claim.shared]

        def fits(pods: int) -> bool:
            more = asks + own * (pods - 1)
            try:
                if self._can_join(row) and self.allocator.can_allocate(more):
                    return True
                with trying(takes, -1):
                    return bool(others) and self.allocator.can_allocate(others + more)
            except OutOfSteps:
                self._gave_up[row] = self._inventory.stamps[row]
                return False

        with trying(self.kept, 1):
            if not low and not fits(1):
                return 0
            if not low and self.preference:
                self.preference[row] = self._score(self._allocate(asks) or [])
            low, step = max(low, 1) if own else high, 1
            # Few fit as a rule, so the count grows by doubling until it fails, and is then bisected.
            while low < high:
                pods = min(low + step, high) if step else (low + high + 1) // 2
                low, high, step = (pods, high, step * 2) if fits(pods) else (low, pods - 1, 0)
        return low

    def _score(self, picks: list[Pick]) -> int:
        chosen: set[Hashable] = {(each.ask, each.option.name) for each in picks}
        return sum(
            _BEST_ALTERNATIVE - index
            for position, claim in enumerate(self.claims)
            for options in claim.requests
            for index, (option, want) in enumerate(options)
            if (position, option.name) in chosen and _is_alternative(option, want)
        )


def ask_of(inventory: Inventory, claim: Claim, *rows: int, order: Order | None = None) -> Ask:
    """For a claim that pods on all these nodes use. An extended resource that the node lists needs no device."""
    site = inventory.sites[rows[0]]
    for other in rows[1:]:
        site = [each for each in site if other in each.reach.rows]
    requests = [options for options in claim.requests if not options[0][1].is_exempt(rows[0])]
    return Ask(requests, claim.constraints, site, complete=not inventory.problems(rows[0]), order=order)


def _is_plain(claim: Claim) -> bool:
    counts = [option.count for options in claim.requests for option, _ in options]
    if counts[1:] and any(options[0][0].admin for options in claim.requests):
        return False
    return not claim.constraints and all(counts) and sum(counts) <= MAX_DEVICES


def _is_alternative(option: Option, want: Want) -> bool:
    return "/" in option.name and not want.is_extended
