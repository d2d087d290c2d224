"""What a pod costs in quota. The watcher has worked out what each of its resource claims costs."""

from fractions import Fraction
from math import ceil

from moorage.events.shape import Shape
from moorage.model.quantity import LARGEST, Amounts, amount, parse_quantity
from moorage.model.queueing import Queueing


def charge(requests: Amounts, queueing: Queueing) -> Amounts:
    """Drops excluded resources, and then applies the Configuration's transformations to the rest.

    An excluded resource still counts as a transformation's multiplier.
    """
    kept = {name: value for name, value in requests.items() if not name.startswith(queueing.exclude_resource_prefixes)}
    rules = [rule for rule in queueing.transformations if rule.input in kept]
    if not rules:
        return kept
    # Transformations work in whole units, such as cores, and amounts of cpu are in millicores.
    units = {name: Fraction(value, amount(name, 1)) for name, value in requests.items()}
    replaced = {rule.input for rule in rules if rule.strategy == "Replace"}
    totals = {name: units[name] for name in kept if name not in replaced}
    for rule in rules:
        used = units[rule.input] * units.get(rule.multiply_by, 1)
        for name, factor in rule.outputs.items():
            totals[name] = totals.get(name, 0) + used * parse_quantity(factor)
    return {name: min(ceil(value * amount(name, 1)), LARGEST) for name, value in totals.items()}


def charge_of(shape: Shape, queueing: Queueing) -> Amounts:
    """A claim that pods name is charged once for their pod set. Its resources are listed here, but it adds nothing."""
    total = charge(shape.requests, queueing)
    for use in shape.resource_claims:
        for resource, cost in use.cost:
            total[resource] = min(total.get(resource, 0) + cost * bool(use.template), LARGEST)
    return total
