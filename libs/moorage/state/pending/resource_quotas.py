"""What the ResourceQuotas of its namespace make of a workload whose pods have yet to be made, whatever is in use."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product

from moorage.events.facts import ResourceQuota
from moorage.events.shape import Shape
from moorage.kinds.workload import PodSet
from moorage.rules.resource_quotas import Use, claim_use, format_use, missing, pod_use
from moorage.state.pending.claim_quotas import generated_use


def use_of(quotas: Collection[ResourceQuota], shape: Shape) -> Use:
    """What one more pod of a controller's shape would add, with the volume and resource claims that are made for it."""
    use = Counter(pod_use(quotas, shape.requests, shape.footprint))
    for claim in filter(None, (each.template for each in shape.volume_claims)):
        use.update(claim_use(quotas, claim.size, claim.storage_class, claim.attributes_class))
    use.update(generated_use(quotas, shape.resource_claims))
    return dict(use)


def unit_use(quotas: Collection[ResourceQuota], pod_sets: Sequence[PodSet]) -> Use:
    """What a workload adds for each of its `units`."""
    if len(pod_sets) == 1:
        return use_of(quotas, pod_sets[0].shape)
    total = Counter[tuple[str, str]]()
    for each in pod_sets:
        total.update({key: value * each.size for key, value in use_of(quotas, each.shape).items()})
    return dict(total)


def units(pod_sets: Sequence[PodSet], count: int) -> int:
    """With `count` pods in its first pod set. Only a workload of one pod set can shrink, so any other is one unit."""
    return count if len(pod_sets) == 1 else 1


def why_never(quotas: Mapping[str, ResourceQuota], pod_sets: Sequence[PodSet], use: Use, count: int) -> str:
    """Why so many units could not be made even in an empty namespace, or ""."""
    for id, pod_set in product(sorted(quotas), pod_sets):
        if names := missing(quotas[id], pod_set.shape.footprint):
            return f"ResourceQuota {id} requires every container to specify {' and '.join(names)}"
    beyond = (key for key, value in use.items() if value * count > quotas[key[0]].hard[key[1]])
    return described(quotas, pod_sets, use, count, beyond, "more than its whole limit of")


def described(
    quotas: Mapping[str, ResourceQuota],
    pod_sets: Sequence[PodSet],
    use: Mapping[tuple[str, str], int],
    count: int,
    short: Iterable[tuple[str, str]],
    relation: str,
) -> str:
    """Names each ResourceQuota that is short, with the amounts. `relation` leads from what is needed to the limit."""
    by_quota: dict[str, list[str]] = {}
    for id, name in sorted(short):
        needed, hard = (format_use(name, each) for each in (use[id, name] * count, quotas[id].hard[name]))
        by_quota.setdefault(id, []).append(f"{needed} of {name}, {relation} {hard}")
    size = count if len(pod_sets) == 1 else sum(each.size for each in pod_sets)
    pods = "the pod needs" if size == 1 else f"the {size} pods need"
    return "; ".join(f"ResourceQuota {id} stops it: {pods} {', and '.join(parts)}" for id, parts in by_quota.items())
