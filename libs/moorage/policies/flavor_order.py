"""The three strategies for choosing a flavor."""

from collections.abc import Sequence

from moorage.policies import Demand, Flavor, Policy, in_listed_order


class _Strategy(Policy, frozen=True):
    def label_keys(self) -> list[str]:
        return []


class InOrder(_Strategy, frozen=True):
    """The first flavor in the list that the queue's flavorFungibility accepts."""

    def order_flavors(self, demand: Demand, flavors: Sequence[Flavor]) -> list[Flavor]:
        return in_listed_order(flavors)


class MinimizeBorrowing(_Strategy, frozen=True):
    """Among flavors of one priority, the one that borrows least."""

    def order_flavors(self, demand: Demand, flavors: Sequence[Flavor]) -> list[Flavor]:
        return sorted(flavors, key=lambda flavor: (flavor.tier, flavor.borrowed))


class LowestCost(_Strategy, frozen=True):
    """Among flavors of one priority, the cheapest by costPerHour."""

    def order_flavors(self, demand: Demand, flavors: Sequence[Flavor]) -> list[Flavor]:
        return sorted(flavors, key=lambda flavor: (flavor.tier, flavor.cost, flavor.borrowed))
