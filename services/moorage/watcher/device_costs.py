"""What resource claims cost in quota, by the Configuration's `deviceClassMappings`.

One that is not allocated yet costs the most that it could be given, so that no choice of devices passes a quota.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from moorage.events.devices import Device, DeviceChoice, DeviceClass, DeviceId, Option, Slice, Wanted
from moorage.model.device_mappings import Dimension, Source
from moorage.model.devices import CLASS_RESOURCE, MAX_DEVICES
from moorage.model.quantity import LARGEST
from moorage.model.queueing import Queueing
from moorage.placement.devices.capacity import charged, qualified_name
from moorage.placement.devices.selectors import selector_for
from moorage.quota.charges import charge

# Each option that is remembered is worked out again for every slice that changes.
_MOST_SURVEYED = 1024

Cost = Counter[str]
# The same once the Configuration's exclusions and transformations have been applied, as a ResourceClaimUse has it.
Charged = tuple[tuple[str, int], ...]


class _Offer(NamedTuple):
    """What one device would cost, and its node. That is empty if it reaches several."""

    node: str
    resource: str
    amount: int


class _Survey:
    """The devices that one option could be given."""

    def __init__(self, option: Option, device_class: DeviceClass | None) -> None:
        self.option = option
        self.selectors = list(map(selector_for, (*device_class.selectors, *option.selectors))) if device_class else None
        # By the name of a slice.
        self.offers: dict[str, list[_Offer]] = {}
        self.most = Cost()


class DeviceCosts:
    def __init__(self, queueing: Queueing) -> None:
        self._queueing = queueing
        mappings = queueing.device_class_mappings
        self._mappings = {name: each for each in mappings for name in each.device_class_names}
        scopes = (source.dimension.device_selector for each in mappings for source in each.sources)
        self._scopes = {scope: selector_for(scope.cel.expression) for scope in scopes if scope}
        self._classes: dict[str, DeviceClass] = {}
        self._slices: dict[str, Slice] = {}
        # These are kept only if some mapping has sources. Each device has the name of its slice.
        self._devices: dict[DeviceId, dict[str, Device]] | None = {} if any(each.sources for each in mappings) else None
        self._surveys: dict[Option, _Survey] = {}
        self._changed_slices: dict[str, None] = {}
        # The slices that are of an earlier generation than their pool's.
        self._superseded: set[str] = set()
        self._recent: dict[Wanted, Charged] = {}
        # Whether a cost that was given out has changed, and whether the survey behind one has been dropped.
        self._outdated = self._has_forgotten = False

    def set_class(self, name: str, fact: DeviceClass | None) -> None:
        old = self._classes.pop(name, None)
        if fact:
            self._classes[name] = fact
        if old != fact:
            self._surveys = {key: each for key, each in self._surveys.items() if key.device_class != name}
            self._outdated = True
            self._recent.clear()

    def set_slice(self, name: str, fact: Slice | None) -> None:
        old = self._slices.pop(name, None)
        if fact:
            self._slices[name] = fact
        if old != fact:
            self._changed_slices[name] = None
            self._recent.clear()
        if (devices := self._devices) is None:
            return
        for id in ((old.driver, old.pool, each.name) for each in old.devices) if old else ():
            if devices.get(id, {}).pop(name, None) and not devices[id]:
                del devices[id]
        if fact:
            for each in fact.devices:
                devices.setdefault((fact.driver, fact.pool, each.name), {})[name] = each

    def take_outdated(self) -> bool:
        """Whether any cost that was given out may have changed since."""
        # With no survey to update, it catches up only so often that the names of deleted slices cannot pile up.
        if self._surveys or self._has_forgotten or len(self._changed_slices) > 2 * len(self._slices):
            self._catch_up()
        outdated, self._outdated = self._outdated, False
        self._has_forgotten &= not outdated
        return outdated

    def most(self, wanted: Wanted) -> Charged:
        """Of each resource, a request costs as much as its dearest alternative. Admin access holds no device."""
        if (known := self._recent.get(wanted)) is not None:
            return known
        if len(self._recent) >= _MOST_SURVEYED:
            self._recent.clear()
        total = Cost()
        for request in wanted.requests:
            dearest = Cost()
            for cost in (self._of_option(option) for option in request if not option.admin):
                dearest = _larger(dearest, cost)
            total.update(dearest)
        return self._recent.setdefault(wanted, self._charged(total))

    def held(self, wanted: Wanted, devices: Iterable[DeviceChoice]) -> Charged:
        """For an allocated resource claim. A device that is no longer published costs what its request asked for."""
        options, total = {option.name: option for request in wanted.requests for option in request}, Cost()
        for choice in devices:
            if choice.admin or not (option := options.get(choice.request)):
                continue
            device = next(iter((self._devices or {}).get(choice.id, {}).values()), None)
            if device is None:
                total.update(self._stated(replace(option, count=1)))
                continue
            taken = dict(choice.consumed) if choice.consumed else {each.name: each.value for each in device.capacity}
            resource, amount = self._of_device(option, choice.driver, device, taken)
            total.update({resource: amount} if resource else {})
        return self._charged(total)

    def _charged(self, cost: Cost) -> Charged:
        amounts = {resource: min(amount, LARGEST) for resource, amount in cost.items()}
        return tuple(sorted(charge(amounts, self._queueing).items()))

    def _resource_of(self, device_class: str) -> str:
        """Empty if it takes no quota. Once any class is mapped none is free, as two may select the same devices."""
        if mapping := self._mappings.get(device_class):
            return mapping.name
        backed = known.extended_resource if (known := self._classes.get(device_class)) else ""
        return backed or (CLASS_RESOURCE + device_class if self._mappings else "")

    def _sources_of(self, option: Option) -> tuple[Source, ...]:
        return mapping.sources if (mapping := self._mappings.get(option.device_class)) else ()

    def _of_option(self, option: Option) -> Cost:
        if not self._resource_of(option.device_class) or (option.count and not self._sources_of(option)):
            return self._stated(option)
        self._catch_up()
        key = replace(option, name="", tolerations=())
        if key not in self._surveys:
            if len(self._surveys) >= _MOST_SURVEYED:
                self._surveys, self._has_forgotten = {}, True
            self._surveys[key] = _Survey(key, self._classes.get(option.device_class))
            self._update(self._surveys[key], self._slices)
        return self._surveys[key].most

    def _stated(self, option: Option) -> Cost:
        """As far as the option itself says, with no device to go by."""
        if not (resource := self._resource_of(option.device_class)):
            return Cost()
        sources = self._sources_of(option)
        asked = (_capacity(each.capacity, dict(option.capacity)) or 0 for each in sources if each.capacity)
        return Cost({resource: (_units(sum(asked)) if sources else 1) * max(option.count, 1)})

    def _catch_up(self) -> None:
        if not (changed := self._changed_slices):
            return
        self._changed_slices = {}
        self._outdated |= self._has_forgotten
        newest: dict[tuple[str, str], int] = {}
        for fact in self._slices.values():
            newest[fact.driver, fact.pool] = max(newest.get((fact.driver, fact.pool), 0), fact.generation)
        superseded = {name for name, each in self._slices.items() if each.generation < newest[each.driver, each.pool]}
        names, self._superseded = changed.keys() | (superseded ^ self._superseded), superseded
        for survey in self._surveys.values():
            before = survey.most
            self._update(survey, names)
            self._outdated |= dict(survey.most) != dict(before)

    def _update(self, survey: _Survey, names: Iterable[str]) -> None:
        has_changed = not survey.most
        for name in names:
            fact, before = self._slices.get(name), survey.offers.pop(name, None)
            if fact and name not in self._superseded and (offers := self._offers(survey, fact)):
                survey.offers[name] = offers
            has_changed |= survey.offers.get(name) != before
        if has_changed:
            survey.most = _dearest(chain(*survey.offers.values()), survey.option.count) or self._stated(survey.option)

    def _offers(self, survey: _Survey, fact: Slice) -> list[_Offer]:
        offers = []
        for device in fact.devices if survey.selectors is not None else ():
            # A selector that fails makes its pod unschedulable, so the device may as well count.
            if any(each.test(fact.driver, device) is False for each in survey.selectors or ()):
                continue
            if (amounts := charged(fact.driver, device, survey.option)) is not None:
                taken = {each.name: amount for each, amount in zip(device.capacity, amounts, strict=True)}
                cost = self._of_device(survey.option, fact.driver, device, taken)
                offers.append(_Offer(device.node if fact.per_device else fact.node, *cost))
        return offers

    def _of_device(self, option: Option, driver: str, device: Device, taken: Mapping[str, int]) -> tuple[str, int]:
        """A resource and an amount. A device that its mapping's sources do not measure counts as one, unmapped."""
        resource, sources = self._resource_of(option.device_class), self._sources_of(option)
        measured = []
        for source in (each for each in sources if self._is_in_scope(each.dimension, driver, device)):
            if source.capacity:
                measured += [amount] if (amount := _capacity(source.capacity, taken)) is not None else []
            else:
                measured += (
                    each[source.dimension.name] for each in device.counters.values() if source.dimension.name in each
                )
        if measured:
            return resource, _units(sum(measured))
        return CLASS_RESOURCE + option.device_class if sources else resource, 1

    def _is_in_scope(self, dimension: Dimension, driver: str, device: Device) -> bool:
        scope = dimension.device_selector
        return dimension.driver == driver and (scope is None or self._scopes[scope].test(driver, device) is True)


def _capacity(dimension: Dimension, amounts: Mapping[str, int]) -> int | None:
    wanted = qualified_name(dimension.driver, dimension.name)
    return next((amount for name, amount in amounts.items() if qualified_name(dimension.driver, name) == wanted), None)


def _units(thousandths: int) -> int:
    return -(-thousandths // 1000)


def _dearest(offers: Iterable[_Offer], count: int) -> Cost:
    """The most that so many of these devices cost. With a `count` of 0, it is all that one node reaches."""
    by_resource: dict[str, dict[str, list[int]]] = {}
    for node, resource, amount in offers:
        by_resource.setdefault(resource, {}).setdefault(node, []).append(amount)
    most = Cost()
    for resource, by_node in by_resource.items():
        if count:
            most[resource] = count * max(map(max, by_node.values()))
        else:
            anywhere = sorted(by_node.pop("", []))[-MAX_DEVICES:]
            most[resource] = max(sum(sorted(own + anywhere)[-MAX_DEVICES:]) for own in ([], *by_node.values()))
    return most


def _larger(one: Cost, other: Cost) -> Cost:
    """Unlike `|`, it keeps a resource of which both have none. A workload gets flavors only for those it lists."""
    return Cost({name: max(one[name], other[name]) for name in (*one, *other)})
