"""One resource claim to allocate, with the devices that it may choose from."""

from collections.abc import Callable, Sequence

from moorage.events.devices import Constraint, Option
from moorage.model.devices import MAX_DEVICES
from moorage.placement.devices.inventory import Stock
from moorage.placement.devices.matching import Want

# A claim's requests, each as its options in order.
Requests = list[list[tuple[Option, Want]]]
# Sorts the devices that suit a Want, the best first.
Order = Callable[[Want, list[Stock]], list[Stock]]


class Ask:
    def __init__(
        self,
        requests: Requests,
        constraints: Sequence[Constraint],
        site: Sequence[Stock],
        *,
        complete: bool,
        order: Order | None = None,
    ) -> None:
        """The site is `complete` unless some pool that reaches it cannot be used."""
        self.requests = requests
        self.constraints = constraints
        self.site = site
        self.most_devices = sum(min(options[0][0].count or len(site), MAX_DEVICES) for options in requests)
        self._complete = complete
        self._order = order
        self._candidates: dict[Want, list[Stock]] = {}

    @property
    def wants(self) -> list[Want]:
        return [want for options in self.requests for _, want in options]

    def part(self, requests: int, constraints: int) -> "Ask":
        """The claim with only its first so many of each."""
        return Ask(self.requests[:requests], self.constraints[:constraints], self.site, complete=self._complete)

    def candidates(self, want: Want) -> list[Stock]:
        """The devices that suit it, free or not, in the order in which to try them."""
        if (stocks := self._candidates.get(want)) is None:
            stocks = [each for each in self.site if want.amounts(each) is not None]
            stocks = self._candidates[want] = self._order(want, stocks) if self._order and stocks[1:] else stocks
        return stocks

    def can_take_all(self, want: Want) -> bool:
        """For the mode All: false if a device is tainted, or if nobody knows yet which devices there are."""
        barred = want.matcher.barred
        return self._complete and not (barred and any(each.index in barred for each in self.site))
