"""Who holds the devices that a pod needs on one node."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from moorage.placement.devices.inventory import Stock
from moorage.placement.devices.needs import Need
from moorage.placement.snapshot import Cluster
from moorage.solver.victims import Victim

# Gives the victim that an occupant belongs to, if it may go.
VictimOf = Callable[[str], Victim | None]


class Lack(NamedTuple):
    """At least `amount` devices must be freed, and each victim has a part in freeing so many."""

    amount: float
    shares: dict[Victim, float]


def holders(cluster: Cluster, need: Need, row: int, victim_of: VictimOf) -> list[Victim]:
    """All whose leaving could help. Where the gang's own pods may move, that is whoever holds any device."""
    site, is_loose = cluster.devices.inventory.sites[row], need.loose[row]
    stocks = (each for each in site if each.holders and (is_loose or need.suits(each)))
    return list(dict.fromkeys(victim for stock in stocks for victim in _victims_on(stock, victim_of)))


def lacks(cluster: Cluster, need: Need, row: int, victim_of: VictimOf) -> Iterator[Lack]:
    """One for each request that has no alternative, and for which too few devices have room."""
    if need.loose[row]:
        return
    site = cluster.devices.inventory.sites[row]
    for want, *others in need.requests:
        suiting = [] if others or want.is_exempt(row) else [each for each in site if want.amounts(each) is not None]
        closed = [each for each in suiting if not want.room(each)]
        if closed and (lacking := want.count - len(suiting) + len(closed)) > 0:
            shares = Counter[Victim]()
            for stock in closed:
                near = (each for each in stock.siblings or (stock,) if each.holders)
                shares.update(dict.fromkeys((v for each in near for v in _victims_on(each, victim_of)), 1))
            yield Lack(lacking, dict(shares))


def is_countable(cluster: Cluster, need: Need, row: int) -> bool:
    """Whether `lacks` says exactly whose leaving would make the pod fit."""
    site = cluster.devices.inventory.sites[row]
    return need.is_plain and len(need.requests) == 1 and not any(each.shared or each.counters for each in site)


def pods_worth(cluster: Cluster, need: Need, row: int, victim_of: VictimOf) -> tuple[float, dict[Victim, float]]:
    """An estimate, by the pod's first request: for how many pods the devices are free, and each victim holds them."""
    want = need.requests[0][0]
    if want.admin or want.is_exempt(row):
        return float(2**31), {}
    site, held = cluster.devices.inventory.sites[row], dict[Victim, float]()
    for stock in site:
        asked = want.amounts(stock)
        for holding in stock.holders if asked is not None else ():
            victims = [victim_of(each) for each in sorted(holding.occupants)]
            for taken in (amounts for each, amounts in holding.taken if each is stock and victims and all(victims)):
                parts = (have / each for have, each in zip(taken or stock.total, asked or (), strict=True) if each)
                worth = min(parts, default=1) if stock.shared else 1
                for victim in filter(None, victims):
                    held[victim] = held.get(victim, 0) + worth / want.count / len(victims)
    return sum(map(want.room, site)) / want.count, held


def _victims_on(stock: Stock, victim_of: VictimOf) -> Iterator[Victim]:
    return filter(None, (victim_of(id) for holding in stock.holders for id in sorted(holding.occupants)))
