"""Asks a queue's flavorOrder. If that fails, the queue's strategy decides."""

from collections.abc import Sequence
from itertools import islice

from moorage.model.extension_points import FlavorOrder
from moorage.model.policy_views import Flavor
from moorage.model.queues import ClusterQueueSpec
from moorage.quota.flavors.strategies import FlavorFit, ranked
from moorage.state.pending.workload import PendingWorkload
from moorage.state.policy.guard import Guarded, Nonsense, PolicyError
from moorage.state.policy.views import demand_of


def preferred(
    order: Guarded[FlavorOrder], spec: ClusterQueueSpec, workload: PendingWorkload, fits: Sequence[FlavorFit]
) -> list[FlavorFit]:
    demand, flavors = demand_of(workload, order.label_keys), [fit.view() for fit in fits]
    left = {fit.flavor.name: fit for fit in fits}

    def question(policy: FlavorOrder) -> list[FlavorFit]:
        chosen = []
        for flavor in islice(policy.order_flavors(demand, flavors), len(fits) + 1):
            if not isinstance(flavor, Flavor):
                raise Nonsense(f"expected the flavors that it was given, got {type(flavor).__name__}")
            if flavor.name not in left:
                raise Nonsense(f"flavor {flavor.name!r:.100} is repeated, or was not on offer")
            chosen.append(left.pop(flavor.name))
        return chosen

    try:
        return order.ask(workload.cluster_queue, question) if fits else []
    except PolicyError:
        return ranked(spec, fits)
