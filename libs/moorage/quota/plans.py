"""The ways in which a queued workload could be admitted now."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice, product
from typing import NamedTuple

from moorage.events.facts import ClusterQueue, Flavor, LocalQueue
from moorage.events.records import Fact, tag
from moorage.events.shape import Shape
from moorage.events.work import Plan
from moorage.model.meta import qualified
from moorage.model.quantity import Amounts, amount, format_amount
from moorage.model.queues import FlavorQuotas
from moorage.model.selectors import flatten, matches
from moorage.quota.flavors import mismatch
from moorage.state.fold import State

# Plans multiply across resource groups, and a request must stay small.
MAX_PLANS = 256


class Held(Counter[tuple[str, str, str]]):
    """Quota promised to work that is not on the log yet, by ClusterQueue, flavor and resource."""

    def hold(self, shape: Shape, plan: Plan) -> None:
        for resource, value in charge(shape, plan).items():
            self[plan.cluster_queue, plan.flavors[resource], resource] += value


class Options(NamedTuple):
    # In the order of the queue's flavors.
    plans: tuple[Plan, ...]
    # As in a Request.
    passed_over: tuple[tuple[str, str], ...]


def charge(shape: Shape, plan: Plan) -> Amounts:
    return {resource: 1 if resource == "pods" else shape.requests[resource] for resource in plan.flavors}


def by_flavor(reasons: Iterable[tuple[str, str]]) -> str:
    return "; ".join(f"flavor {name}: {reason}" if name else reason for name, reason in reasons)


def has_quota(state: State, shape: Shape, plan: Plan, held: Held) -> bool:
    return plan in options(state, shape, held).plans


def options(state: State, shape: Shape, held: Held | None = None) -> Options:
    """Every combination of flavors that suits the pod and has nominal quota left."""
    if reason := _closed(state, shape):
        return Options((), (("", reason),))
    queue = state.cluster_queues[state.cluster_queue_of(shape)]
    wanted = shape.requests | {"pods": 1}
    choices, passed_over = [], []
    for group in queue.spec.resource_groups:
        resources = [resource for resource in group.covered_resources if resource in wanted]
        if not resources:
            continue
        open_flavors = []
        for flavor in group.flavors:
            reason = mismatch(state.flavors[flavor.name].spec, shape) or _short(state, held, queue, flavor, wanted)
            if reason:
                passed_over.append((flavor.name, reason))
            else:
                open_flavors.append([(resource, flavor.name) for resource in resources])
        choices.append(open_flavors)
    plans = (Plan(queue.id, dict(pair for group in each for pair in group)) for each in product(*choices))
    return Options(tuple(islice(plans, MAX_PLANS)), tuple(passed_over))


def _short(state: State, held: Held | None, queue: ClusterQueue, flavor: FlavorQuotas, wanted: Amounts) -> str:
    # The text leaves out what is in use, or every release would rewrite the condition of every waiting pod.
    for quota in flavor.resources:
        resource = quota.name
        need, nominal = wanted.get(resource, 0), amount(resource, quota.nominal_quota)
        key = queue.id, flavor.name, resource
        if need > nominal:
            asked = format_amount(resource, need)
            return (
                f"the pod asks for {asked} {resource}, more than the whole quota of {format_amount(resource, nominal)}"
            )
        if need and state.usage[key] + (held[key] if held else 0) + need > nominal:
            return f"insufficient unused quota for {resource}"
    return ""


def _closed(state: State, shape: Shape) -> str:
    """Why the pod's queue cannot admit it at all, if so."""
    local_id = qualified(shape.namespace, shape.local_queue)
    local = state.local_queues.get(local_id)
    if local is None:
        return f"LocalQueue {local_id} {_missing(state, LocalQueue, local_id)}"
    name = local.spec.cluster_queue
    queue = state.cluster_queues.get(name)
    if queue is None:
        return f"ClusterQueue {name} {_missing(state, ClusterQueue, name)}"
    if local.spec.stop_policy != "None":
        return f"LocalQueue {local_id} is stopped"
    if queue.spec.stop_policy != "None":
        return f"ClusterQueue {name} is stopped"
    groups = queue.spec.resource_groups
    for flavor in (flavor.name for group in groups for flavor in group.flavors):
        if flavor not in state.flavors:
            return f"ClusterQueue {name} is inactive: ResourceFlavor {flavor} {_missing(state, Flavor, flavor)}"
    namespace = state.namespaces.get(shape.namespace)
    if not (namespace and matches(flatten(queue.spec.namespace_selector), namespace.labels)):
        return f"the namespaceSelector of ClusterQueue {name} does not match namespace {shape.namespace}"
    for resource in shape.requests:
        if not any(resource in group.covered_resources for group in groups):
            return f"ClusterQueue {name} does not cover {resource}"
    return ""


def _missing(state: State, kind: type[Fact], id: str) -> str:
    flaw = state.flaws.get(f"{tag(kind)}/{id}")
    return f"is refused: {flaw.message}" if flaw else "does not exist"
