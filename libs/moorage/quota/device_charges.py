"""What a pod costs in quota, with its resource claims. The watcher has worked out what each of those costs."""

from moorage.events.shape import Shape
from moorage.model.quantity import LARGEST, Amounts
from moorage.model.queueing import Queueing
from moorage.quota.charges import charge


def charge_of(shape: Shape, queueing: Queueing) -> Amounts:
    """A claim that pods name is charged once for their pod set. Its resources are listed here, but it adds nothing."""
    total = charge(shape.requests, queueing)
    for use in shape.resource_claims:
        for resource, amount in use.cost:
            total[resource] = min(total.get(resource, 0) + amount * bool(use.template), LARGEST)
    return total
