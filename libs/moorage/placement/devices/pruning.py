"""What makes a hard search for devices short: bounds that count, and knowing which devices are alike."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence

from moorage.placement.devices.asks import Ask
from moorage.placement.devices.inventory import Stock
from moorage.placement.devices.matching import Want

# Devices that counters link, or else one device alone.
Family = tuple[Stock, ...]


def could_meet(asks: Sequence[Ask]) -> bool:
    """False if the requests that have no alternative certainly ask for more than is free. True says nothing."""
    counts, stocks = Counter[Want](), dict[Want, dict[Stock, None]]()
    for ask, copies in Counter(asks).items():
        for (option, want), *others in ask.requests:
            if not (others or option.admin):
                counts[want] += copies * (option.count or len(ask.candidates(want)))
                stocks.setdefault(want, {}).update((each, None) for each in ask.candidates(want) if want.room(each))
    if any(sum(map(want.room, stocks[want])) < count for want, count in counts.items()):
        return False
    # The requests that can use nothing but one request's devices must fit those together, and so must all.
    pools = {frozenset(each) for each in stocks.values()} | {frozenset[Stock]().union(*stocks.values())}
    rivals = ({want: count for want, count in counts.items() if pool.issuperset(stocks[want])} for pool in pools)
    return all(_have_enough(each, stocks) for each in rivals)


def _have_enough(counts: dict[Want, int], stocks: dict[Want, dict[Stock, None]]) -> bool:
    """Compares what is left of each capacity and each counter, by its name, with the least that the requests take."""
    left: dict[Hashable, dict[object, int]] = {}
    needed = Counter[Hashable]()
    for want, count in counts.items():
        takes = [_takes(want, stock) for stock in stocks[want]]
        for each in takes:
            for name, (_, source, amount) in each.items():
                left.setdefault(name, {})[source] = amount
        for name in takes[0] if takes else ():
            needed[name] += count * min(each[name][0] if name in each else 0 for each in takes)
    return all(amount <= sum(max(each, 0) for each in left[name].values()) for name, amount in needed.items())


def _takes(want: Want, stock: Stock) -> dict[Hashable, tuple[int, object, int]]:
    """By name: how much one allocation takes, of which object, and what that has left."""
    if stock.shared:
        capacities = zip(stock.device.capacity, want.amounts(stock) or (), stock.left, strict=True)
        return {each.name: (amount, stock, left) for each, amount, left in capacities}
    names = (name for drawn in stock.device.counters.values() for name in drawn)
    counters = zip(names, stock.draws, stock.counters, strict=True)
    return {None: (1, stock, 1)} | {(name,): (amount, counter, counter.left) for name, amount, counter in counters}


class Likeness:
    """Two families are alike if the claims could swap them. Eight GPUs then make few cases, however they are cut."""

    def __init__(self, asks: Sequence[Ask]) -> None:
        self._asks = asks
        distinct = list(dict.fromkeys(asks))
        suiting = [(want, frozenset(ask.candidates(want))) for ask in distinct for want in ask.wants]
        self._suiting = list(dict.fromkeys(suiting))
        self._problem = (
            tuple(
                (
                    tuple(tuple((option, ask.can_take_all(want)) for option, want in each) for each in ask.requests),
                    tuple(ask.constraints),
                    distinct.index(ask),
                )
                for ask in asks
            ),
            tuple(map(self._suiting.index, suiting)),
        )
        stocks = dict.fromkeys(stock for ask in distinct for want in ask.wants for stock in ask.candidates(want))
        self._families = list(dict.fromkeys(map(family_of, stocks)))
        attributes = sorted({each.attribute for ask in distinct for each in ask.constraints})
        self._looks = dict(zip(self._families, looks_of(self._families, self._suiting, attributes), strict=True))
        numbers = {look: number for number, look in enumerate(dict.fromkeys(self._looks.values()))}
        self._numbers = {family[0]: numbers[look] for family, look in self._looks.items()}

    def of_problem(self) -> Hashable:
        """The same for any two sets of claims and devices that have the same answer, on whichever node."""
        families = Counter((self._looks[each], state_of(each)) for each in self._families)
        return self._problem, frozenset(families.items())

    def of_state(self) -> Hashable:
        return tuple(sorted((self._numbers[each[0]], state_of(each)) for each in self._families))

    def of_device(self, stock: Stock, picked: Collection[Stock]) -> Hashable:
        """A family that the claim has `picked` from is like no other, since its constraints now tell it apart."""
        family = family_of(stock)
        if picked and any(each in family for each in picked):
            return stock
        return self._numbers[family[0]], state_of(family), family.index(stock)


def family_of(stock: Stock) -> Family:
    return stock.siblings or (stock,)


def state_of(family: Family) -> tuple[tuple[int, int, bytes], ...]:
    return tuple([(each.whole, min(each.users, 1), each.left.tobytes()) for each in family])


def looks_of(
    families: Sequence[Family], suiting: Sequence[tuple[Want, Collection[Stock]]], attributes: Iterable[str]
) -> list[Hashable]:
    """All that requests can tell of each family while it is unused."""
    owners: dict[Hashable, set[Family]] = {}
    for name in attributes:
        for family in families:
            for stock in family:
                owners.setdefault((name, stock.attribute(name)), set()).add(family)
    looks: list[Hashable] = []
    for family in families:
        # A counter, or a value that no other family has, such as a uuid, counts only by where in the family it recurs.
        private: dict[Hashable, int] = {}
        members = []
        for stock in family:
            values = ((name, stock.attribute(name)) for name in attributes)
            seen = (v if v[1] is None or len(owners[v]) > 1 else private.setdefault(v, len(private)) for v in values)
            counters = tuple((private.setdefault(each, len(private)), each.total) for each in stock.counters)
            suits = tuple(stock in stocks for _, stocks in suiting)
            members.append((stock.model, suits, tuple(seen), counters, stock.draws.tobytes()))
        looks.append(tuple(members))
    return looks
