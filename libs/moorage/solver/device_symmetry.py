"""Tells a search which nodes and which victims are alike as far as a gang's requests for devices can see."""

from collections import Counter
from collections.abc import Hashable, Iterable

from moorage.placement.devices.inventory import Stock
from moorage.placement.devices.needs import Need
from moorage.placement.devices.pruning import Family, family_of, looks_of, state_of
from moorage.placement.snapshot import Cluster


class DeviceSymmetry:
    """For needs that no device of several nodes can serve."""

    def __init__(self, cluster: Cluster, needs: list[Need]) -> None:
        self._cluster, self._devices = cluster, cluster.devices
        self._needs = needs
        self._wants = list(dict.fromkeys(want for need in needs for want in need.wants))
        self._attributes = sorted({each.attribute for need in needs for one in need.claims for each in one.constraints})
        self._looks: dict[int, dict[Family, Hashable]] = {}

    def of_node(self, row: int) -> Hashable:
        states = Counter((look, state_of(family)) for family, look in self._looks_on(row).items())
        loose = Counter(self._cluster.occupants[id].shape.key for id in self._devices.gang.on(row))
        exempt = tuple(want.is_exempt(row) for want in self._wants)
        return frozenset(states.items()), frozenset(loose.items()), exempt, bool(self._devices.inventory.problems(row))

    def of_occupant(self, id: str, node: str) -> Hashable:
        """What its leaving would free. The occupant must be on its node."""
        looks, freed = self._looks_on(self._cluster.table.rows[node]), Counter[Hashable]()
        for holding in self._devices.holdings.of(id):
            others = holding.key if len(holding.occupants) > 1 else None
            for stock, amounts in holding.taken:
                if look := looks.get(family_of(stock)):
                    freed[look, family_of(stock).index(stock), None if amounts is None else bytes(amounts), others] += 1
        return frozenset(freed.items())

    def _looks_on(self, row: int) -> dict[Family, Hashable]:
        """A device that several pods may hold parts of also has its place on the node, since victims may share it."""
        if row not in self._looks:
            site = self._devices.inventory.sites[row]
            families = list(dict.fromkeys(family_of(each) for each in self._suiting(site)))
            suiting = [(want, {each for each in site if want.amounts(each) is not None}) for want in self._wants]
            barred = [[each.index in want.matcher.barred for each in site] for want in self._wants]
            looks = zip(families, looks_of(families, suiting, self._attributes), strict=True)
            self._looks[row] = {
                family: (look, place if family[1:] or family[0].shared else None, tuple(map(any, barred)))
                for place, (family, look) in enumerate(looks)
            }
        return self._looks[row]

    def _suiting(self, site: list[Stock]) -> Iterable[Stock]:
        return (each for each in site if any(want.amounts(each) is not None for want in self._wants))
