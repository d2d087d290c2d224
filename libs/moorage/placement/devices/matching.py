"""Which devices suit a request, worked out once for each device and kept for as long as some request needs it."""

from array import array
from collections.abc import Iterable
from weakref import WeakValueDictionary

from msgspec.structs import replace

from moorage.events.devices import DeviceClass, Option
from moorage.model.taints import repels
from moorage.placement.devices.capacity import charged
from moorage.placement.devices.inventory import Inventory, Stock
from moorage.placement.devices.selectors import Selector, selector_for
from moorage.placement.index.node_table import Ints
from moorage.placement.kernel import kernel

_SHOWN = 512


class Matcher:
    """The devices that pass a class's selectors and then a request's, and whose taints the request tolerates."""

    def __init__(self, inventory: Inventory, device_class: DeviceClass, option: Option) -> None:
        self._inventory = inventory
        self._option = option
        self._of_class = len(device_class.selectors)
        self.selectors = [selector_for(each) for each in (*device_class.selectors, *option.selectors)]
        # By each Stock's index.
        self.selected = array("b")
        # The indexes of the devices for which a selector fails, with the message; of those that only a taint or binding
        # conditions rule out; and of the selected ones that several nodes reach.
        self.errors: dict[int, str] = {}
        self.barred: set[int] = set()
        self.roaming: set[int] = set()
        self._stale = set(range(len(inventory.by_index)))

    @property
    def problem(self) -> str:
        """Why a selector is of no use for any device."""
        return next((self._worded(i, each, each.problem) for i, each in enumerate(self.selectors) if each.problem), "")

    def outdate(self, indexes: Iterable[int]) -> None:
        self._stale.update(indexes)

    def update(self) -> None:
        if not self._stale:
            return
        stocks = self._inventory.by_index
        self.selected.extend(bytes(len(stocks) - len(self.selected)))
        for index in sorted(self._stale):
            self.errors.pop(index, None)
            self.barred.discard(index)
            self.roaming.discard(index)
            self.selected[index] = (stock := stocks[index]) is not None and self._judge(stock)
        self._stale = set()

    def is_of_class(self, stock: Stock) -> bool:
        return all(each.test(stock.id[0], stock.device) is True for each in self.selectors[: self._of_class])

    def _judge(self, stock: Stock) -> bool:
        device = stock.device
        for position, selector in enumerate(self.selectors):
            if (answer := selector.test(stock.id[0], device)) is not True:
                if answer:
                    self.errors[stock.index] = self._worded(position, selector, answer)
                return False
        if device.binding_conditions or (device.taints and repels(device.taints, self._option.tolerations)):
            self.barred.add(stock.index)
            return False
        if not stock.local:
            self.roaming.add(stock.index)
        return True

    def _worded(self, position: int, selector: Selector, error: str) -> str:
        is_own, text = position >= self._of_class, " ".join(selector.expression.split())
        owner = "" if is_own else f"class {self._option.device_class}: "
        shown = text if len(text) <= _SHOWN else f"{text[:_SHOWN]}..."
        return f"{owner}selector #{position - is_own * self._of_class}: {error[:_SHOWN]}, in `{shown}`"


class Want(kernel.Want):
    __slots__ = ("__weakref__", "is_extended", "matcher")
    matcher: Matcher
    # Whether it stands for an extended resource.
    is_extended: bool


class Wants:
    """Makes the Wants for options. Equal options share one, and options that differ only in size share its Matcher."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._matchers = WeakValueDictionary[object, Matcher]()
        self._wants = WeakValueDictionary[object, Want]()

    def of(self, option: Option, device_class: DeviceClass, exempt: "Ints | None" = None) -> Want:
        option = replace(option, name="")
        key = device_class.selectors, option, id(exempt)
        if (want := self._wants.get(key)) is None:
            alike = device_class.selectors, option.device_class, option.selectors, option.tolerations
            matcher = self._matchers.get(alike) or Matcher(self._inventory, device_class, option)
            want = Want(
                matcher.selected,
                lambda stock: charged(stock.id[0], stock.device, option),
                min(option.count, 2**16),
                option.admin,
                exempt,
            )
            want.matcher, want.is_extended = matcher, exempt is not None
            self._matchers[alike], self._wants[key] = matcher, want
        want.matcher.update()
        return want

    def outdate(self, indexes: list[int]) -> None:
        for matcher in self._matchers.values():
            matcher.outdate(indexes)
