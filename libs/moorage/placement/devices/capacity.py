"""What a request takes of a device's capacities."""

from moorage.events.devices import Capacity, Device, Option


def qualified_name(driver: str, name: str) -> str:
    """The full name of an attribute or a capacity."""
    return name if "/" in name else f"{driver}/{name}"


def charged(driver: str, device: Device, option: Option) -> tuple[int, ...] | None:
    """What the option takes of each of the device's capacities. None if even the unused device cannot serve it.

    A device that is not shared is taken whole, and the amounts asked for are only minimums.
    """
    asked = {qualified_name(driver, name): amount for name, amount in option.capacity}
    amounts = []
    for capacity in device.capacity:
        wanted = asked.pop(qualified_name(driver, capacity.name), None)
        amount = _rounded(capacity, wanted) if device.shared else max(wanted or 0, capacity.value)
        if amount is None or amount > capacity.value:
            return None
        amounts.append(amount)
    return None if asked else tuple(amounts)


def _rounded(capacity: Capacity, wanted: int | None) -> int | None:
    if wanted is None:
        return capacity.value if capacity.default is None else capacity.default
    if capacity.valid_values:
        return min((each for each in capacity.valid_values if each >= wanted), default=None)
    if capacity.min is None:
        return wanted
    above = max(wanted - capacity.min, 0)
    amount = capacity.min + (above + -above % capacity.step if capacity.step else above)
    return amount if capacity.max is None or amount <= capacity.max else None
