"""Finds devices for some resource claims, as Kubernetes specifies.

It searches depth first over claims, requests, alternatives and devices, each in order, and the first full answer wins.
Nearly every search ends within a few steps. One that does not is begun again with the bounds and the symmetries of
`pruning`, which change no answer.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from moorage.events.devices import Constraint, DeviceChoice, Option
from moorage.model.devices import MAX_DEVICES
from moorage.placement.devices.asks import Ask
from moorage.placement.devices.inventory import Stock
from moorage.placement.devices.matching import Want
from moorage.placement.devices.pruning import Likeness, could_meet
from moorage.placement.index.node_table import Ints

# A step is one device tried. One search may take this many, beside those that it needs if it never goes back.
MAX_STEPS = 20_000
# All the searches for one kind of pod start with this many, and each adds some, so a hard kind costs a bounded time
# however many nodes there are.
_CREDIT, _CREDIT_PER_SEARCH = 10 * MAX_STEPS, 200
# A search gets this many without `pruning`, which takes time to set up.
_QUICK_STEPS = 40
_MAX_KNOWN = 1024


class OutOfSteps(Exception):
    """It is not known whether the claims can be met."""


class Pick(NamedTuple):
    # The position of its Ask.
    ask: int
    option: Option
    stock: Stock
    amounts: Ints

    @property
    def choice(self) -> DeviceChoice:
        stock, option = self.stock, self.option
        names = (each.name for each in stock.device.capacity)
        consumed = tuple(zip(names, self.amounts, strict=True)) if stock.shared else None
        return DeviceChoice(option.name, *stock.id, option.admin, consumed)


def keeps(constraint: Constraint, stock: Stock, others: Iterable[Stock]) -> bool:
    """Whether the device can join the `others` that the constraint covers."""
    name = constraint.attribute
    value = stock.attribute(name)
    return value is not None and all((each.attribute(name) == value) != constraint.distinct for each in others)


class Allocator:
    """The searches for one kind of pod. It remembers the outcome of the hard ones, since many nodes are alike."""

    def __init__(self) -> None:
        self._credit = _CREDIT
        # None stands for a search that ran out of steps.
        self._known: dict[Hashable, bool | None] = {}

    def allocate(self, asks: Sequence[Ask]) -> list[Pick] | None:
        """Raises OutOfSteps."""
        try:
            return _Search(asks, _QUICK_STEPS).run()
        except OutOfSteps:
            return _Search(asks, 2 * MAX_STEPS, Likeness(asks)).run() if could_meet(asks) else None

    def can_allocate(self, asks: Sequence[Ask]) -> bool:
        """Raises OutOfSteps."""
        self._credit = min(self._credit + _CREDIT_PER_SEARCH, _CREDIT)
        try:
            return _Search(asks, _QUICK_STEPS).run() is not None
        except OutOfSteps:
            if not could_meet(asks):
                return False
        likeness = Likeness(asks)
        if (key := likeness.of_problem()) not in self._known:
            if len(self._known) == _MAX_KNOWN:
                self._known.clear()
            search = _Search(asks, steps := min(self._credit, MAX_STEPS), likeness)
            try:
                self._known[key] = search.run() is not None
            except OutOfSteps:
                if steps < MAX_STEPS:
                    raise
                self._known[key] = None
            finally:
                self._credit -= max(steps - search.steps, 0)
        if (known := self._known[key]) is None:
            raise OutOfSteps
        return known


class _Search:
    def __init__(self, asks: Sequence[Ask], steps: int, likeness: Likeness | None = None) -> None:
        self._asks = asks
        self._likeness = likeness
        self._picks: list[Pick] = []
        self.steps = steps + sum(ask.most_devices for ask in asks)

    def run(self) -> list[Pick] | None:
        """It leaves the stocks as they were. A gang may have more claims than Python allows nested calls."""
        asks, likeness, picks = self._asks, self._likeness, self._picks
        calls = [self._meet(0, 0, 0)] if asks else []
        # The claims that are left depend only on what is free, and not on who took the rest.
        failed: set[Hashable] = set()
        try:
            while calls:
                if not next(calls[-1], False):
                    calls.pop()
                    if likeness:
                        failed.add((len(calls), likeness.of_state()))
                elif len(calls) == len(asks):
                    return picks[:]
                elif not (likeness and failed and (len(calls), likeness.of_state()) in failed):
                    calls.append(self._meet(len(calls), 0, len(picks)))
            return None if asks else []
        finally:
            while picks:
                self._put_back()

    def _meet(self, position: int, request: int, first: int) -> Iterator[bool]:
        """Yields once for each way to meet a claim's requests from this one on. The claim's picks begin at `first`."""
        ask = self._asks[position]
        if request == len(ask.requests):
            yield True
            return
        for option, want in ask.requests[request]:
            stocks = ask.candidates(want)
            count = option.count or (len(stocks) if ask.can_take_all(want) else 0)
            if 0 < count <= MAX_DEVICES - (len(self._picks) - first):
                for _ in self._pick(position, option, want, stocks, count, first):
                    yield from self._meet(position, request + 1, first)

    def _pick(
        self, position: int, option: Option, want: Want, stocks: Sequence[Stock], count: int, first: int
    ) -> Iterator[bool]:
        """Yields once for each set of `count` of these devices."""
        if not count:
            yield True
            return
        picks, likeness, tried = self._picks, self._likeness, set[Hashable]()
        stocks = [each for each in stocks if want.room(each)]
        if len(picks) > first:
            # Admin access takes nothing, but even so one claim does not get a device twice, unless that is shared.
            own = {each.stock for each in picks[first:] if not each.stock.shared}
            stocks = [each for each in stocks if each not in own]
        for constraint in self._asks[position].constraints:
            if constraint.covers(option):
                others = [each.stock for each in picks[first:] if constraint.covers(each.option)]
                stocks = [each for each in stocks if keeps(constraint, each, others)]
        for index in range(len(stocks) - count + 1):
            stock = stocks[index]
            if likeness:
                if (look := likeness.of_device(stock, [each.stock for each in picks[first:]])) in tried:
                    continue
                tried.add(look)
            self.steps -= 1
            if self.steps < 0:
                raise OutOfSteps
            amounts = want.amounts(stock)
            assert amounts is not None
            picks.append(Pick(position, option, stock, amounts))
            if not option.admin:
                stock.take(amounts, 1)
            yield from self._pick(position, option, want, stocks[index + 1 :] if count > 1 else (), count - 1, first)
            self._put_back()

    def _put_back(self) -> None:
        _, option, stock, amounts = self._picks.pop()
        if not option.admin:
            stock.take(amounts, -1)
