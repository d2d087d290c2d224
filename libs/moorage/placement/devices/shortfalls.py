"""Says which of a pod's requests a node cannot meet, and why."""

from collections.abc import Iterator

from moorage.events.devices import Option
from moorage.model.quantity import format_thousandths
from moorage.model.taints import repels
from moorage.placement.devices.allocator import MAX_STEPS, OutOfSteps
from moorage.placement.devices.asks import Ask
from moorage.placement.devices.demands import Demand, title
from moorage.placement.devices.holdings import trying
from moorage.placement.devices.inventory import Inventory
from moorage.placement.devices.matching import Want

GAVE_UP = f"the search for devices ran out of steps (at most {MAX_STEPS:,} on a node)"


def shortfalls(inventory: Inventory, demand: Demand, row: int) -> list[str]:
    """For a node on which the pod's claims cannot all be allocated."""
    need, found = demand.need, list[str]()
    asks = need.asks(row)
    with trying(need.kept, 1):
        for entry, ask in zip(demand.entries, asks, strict=True):
            for options in ask.requests:
                faults = [_fault(ask, option, want) for option, want in options]
                if all(faults):
                    found += (
                        f"{title(entry)}, request {o.name}: {f}" for (o, _), f in zip(options, faults, strict=True)
                    )
        try:
            found = found or [next(_clashes(demand, asks), GAVE_UP)]
        except OutOfSteps:
            found = [GAVE_UP]
    return found + inventory.problems(row)


def _fault(ask: Ask, option: Option, want: Want) -> str:
    """Why the option could not be met even if the pod asked for nothing else, or ""."""
    suiting, wanted = ask.candidates(want), option.count or 1
    free = sum(bool(want.room(each)) for each in suiting)
    barred = [each for each in ask.site if each.index in want.matcher.barred]
    if not option.count and suiting and not (barred or ask.can_take_all(want)):
        return "it asks for all devices, and it is not known which there are"
    if free >= wanted and (option.count or (free == len(suiting) and not barred)):
        return ""
    if not (of_class := [each for each in ask.site if want.matcher.is_of_class(each)]):
        return f"the node has no device of class {option.device_class}"
    selected = sum(bool(want.matcher.selected[each.index]) for each in of_class)
    binding = sum(each.device.binding_conditions for each in barred)
    taints = sorted({taint.key for each in barred if (taint := repels(each.device.taints, option.tolerations))})
    capacity = ", ".join(f"{name} {format_thousandths(amount)}" for name, amount in option.capacity)
    counts = {
        "not selected": len(of_class) - selected - len(barred),
        "with binding conditions, which Moorage does not support": binding,
        f"with an untolerated taint ({', '.join(taints)})": len(barred) - binding,
        f"unable to give {capacity or 'a share'}": selected - len(suiting),
        "in use": sum(bool(each.whole) and not want.room(each) for each in suiting),
        "with too little left": sum(not (each.whole or want.room(each)) and bool(each.users) for each in suiting),
        "short of shared counters": sum(not (each.users or want.room(each)) for each in suiting),
        "free": free,
    }
    parts = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    return f"it needs {option.count or 'all'}, and of class {option.device_class} the node has {parts}"


def _clashes(demand: Demand, asks: list[Ask]) -> Iterator[str]:
    """Each request can be met alone, so this names the first that cannot be met beside those before it."""
    can_allocate = demand.need.allocator.can_allocate
    for position, (entry, ask) in enumerate(zip(demand.entries, asks, strict=True)):
        for count, options in enumerate(ask.requests, 1):
            if can_allocate([*asks[:position], ask.part(count, len(ask.constraints))]):
                continue
            option, why = options[0][0], "the devices that suit it are needed for the pod's earlier requests"
            for kept in range(len(ask.constraints) + 1):
                if not can_allocate([*asks[:position], ask.part(count, kept)]):
                    if kept:
                        broken = ask.constraints[kept - 1]
                        why = f"no free devices keep {'distinct' if broken.distinct else 'match'}Attribute "
                        why += broken.attribute
                    break
            yield f"{title(entry)}, request {option.name if options[0][1].is_extended else option.request}: {why}"
