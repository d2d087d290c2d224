"""The tolerations that two optional admission plugins add to a pod, but not to the template that it is made from.

ExtendedResourceToleration, which GKE and EKS run, lets a pod that requests nvidia.com/gpu onto the nodes that are
tainted with that name. PodTolerationRestriction adds those that an annotation of the pod's Namespace lists.
"""

from collections.abc import Iterable

from moorage.model.cluster import Namespace
from moorage.model.meta import read_json
from moorage.model.pods import PodSpec
from moorage.model.requests import is_extended
from moorage.model.taints import Toleration

_DEFAULT_TOLERATIONS = "scheduler.alpha.kubernetes.io/defaultTolerations"


def for_extended_resources(spec: PodSpec) -> tuple[Toleration, ...]:
    """What ExtendedResourceToleration would add."""
    names = []
    for container in spec.containers + spec.init_containers:
        # A template's limits become its pods' requests.
        for stated in container.resources.requests, container.resources.limits:
            for name in stated:
                if "/" in name and is_extended(name):
                    names.append(name)
    return tuple(Toleration(name, "Exists", effect="NoSchedule") for name in sorted(set(names))) if names else ()


def of_namespace(namespace: Namespace) -> tuple[Toleration, ...]:
    """What PodTolerationRestriction would add."""
    text = namespace.metadata.annotations.get(_DEFAULT_TOLERATIONS)
    try:
        return read_json(text, tuple[Toleration, ...]) if text else ()
    except ValueError:
        return ()


def lacking(tolerations: tuple[Toleration, ...], wanted: Iterable[Toleration]) -> tuple[Toleration, ...]:
    """Those of `wanted` that add something. The API server drops a toleration that a wider one makes needless."""
    present = {(each.key, each.effect, each.operator or "Equal", each.value) for each in tolerations}

    def is_covered(one: Toleration) -> bool:
        ways = ("", "Exists", ""), (one.key, "Exists", ""), (one.key, one.operator or "Equal", one.value)
        return any((key, effect, *test) in present for key, *test in ways for effect in ("", one.effect))

    return tuple(each for each in wanted if not is_covered(each))
