"""What a pod asks of its node, by kube-scheduler's arithmetic."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache

from moorage.model.pods import Container, Pod, Resources
from moorage.model.quantity import LARGEST, Amounts, Quantity, amounts

# For the NodeResourcesFit score only, so that pods without requests still spread out.
WHEN_UNSTATED = {"cpu": 100, "memory": 200 * 2**20}
# Such as nvidia.com/gpu, gpu.intel.com/i915 and nvidia.com/mig-1g.5gb, but not a GPU's memory or cores.
_GPU = re.compile(r"(.*[/.-])?gpu(\.shared)?|gpu\.intel\.com/(i915|xe)|.*/mig-.*")


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def gpus_in(amounts: Mapping[str, int]) -> int:
    """A MIG slice counts as one."""
    return sum(amount for resource, amount in amounts.items() if _is_gpu(resource))


@lru_cache(maxsize=1024)
def _is_gpu(resource: str) -> bool:
    return bool(_GPU.fullmatch(resource))


def pod_requests(pod: Pod) -> Amounts:
    """Without the resources of which it asks nothing."""
    total = _total(pod, _container_requests(pod), _pod_level(pod))
    return {resource: min(total[resource], LARGEST) for resource in sorted(total) if total[resource]}


def scored_requests(pod: Pod, *, placed: bool) -> tuple[int, int]:
    """CPU and memory as the NodeResourcesFit score counts them.

    kube-scheduler 1.34 overlooks pod-level requests while it scores a pod, and counts them once it is placed.
    """
    stated = _container_requests(pod)
    pod_level = _pod_level(pod) if placed else {}
    defaults = WHEN_UNSTATED
    if pod_level:
        mentioned = _total(pod, stated, pod_level)
        defaults = {resource: value for resource, value in defaults.items() if resource not in mentioned}
    total = _total(pod, lambda container: defaults | stated(container), pod_level)
    return min(total.get("cpu", 0), LARGEST), min(total.get("memory", 0), LARGEST)


def _pod_level(pod: Pod) -> Amounts:
    if not (pod.spec.resources and pod.spec.resources.requests):
        return {}
    wanted, status = amounts(pod.spec.resources.requests), pod.status
    if status.resources is None:
        return wanted
    held = _while_resized(pod, wanted, status.resources, status.allocated_resources)
    return {name: value for name, value in held.items() if name in WHEN_UNSTATED or name.startswith("hugepages-")}


def _while_resized(pod: Pod, wanted: Amounts, actual: Resources, allocated: Mapping[str, Quantity]) -> Amounts:
    """The larger of what a pod or a container wants and what it has, unless its node can never give what it wants."""
    resize = pod.status.condition("PodResizePending")
    held = {} if resize and resize.reason == "Infeasible" else wanted
    _raise(held, amounts(actual.requests))
    _raise(held, amounts(allocated))
    return held


def _container_requests(pod: Pod) -> Callable[[Container], Amounts]:
    statuses = {s.name: s for s in (*pod.status.container_statuses, *pod.status.init_container_statuses)}
    for container in pod.spec.init_containers if statuses else ():
        if container.restart_policy != "Always":
            statuses.pop(container.name, None)

    def requests(container: Container) -> Amounts:
        wanted = amounts(container.resources.requests)
        status = statuses.get(container.name)
        if status is None or status.resources is None:
            return wanted
        return _while_resized(pod, wanted, status.resources, status.allocated_resources)

    return requests


def _total(pod: Pod, requests: Callable[[Container], Amounts], pod_level: Amounts) -> Amounts:
    total: Amounts = {}
    peak: Amounts = {}
    for container in pod.spec.init_containers:
        if container.restart_policy == "Always":
            _add(total, requests(container))
        else:
            # It runs beside the sidecars declared before it.
            _raise(peak, {name: value + total.get(name, 0) for name, value in requests(container).items()})
    for container in pod.spec.containers:
        _add(total, requests(container))
    _raise(total, peak)
    total.update(pod_level)
    return _add(total, amounts(pod.spec.overhead)) if pod.spec.overhead else total


def _add(total: Amounts, more: Amounts) -> Amounts:
    for resource, value in more.items():
        total[resource] = total.get(resource, 0) + value
    return total


def _raise(total: Amounts, floor: Amounts) -> None:
    for resource, value in floor.items():
        total[resource] = max(total.get(resource, 0), value)
