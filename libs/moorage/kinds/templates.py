"""Builds a pod template that has a given shape. This is the reverse of what the watcher does to a pod."""

from itertools import islice
from typing import Any, cast

from msgspec.structs import replace

from moorage.events.shape import PeerTerm, Shape, Spread
from moorage.model.affinity import Affinity, PodAffinity, PodAffinityTerm, PreferredPods, TopologySpreadConstraint
from moorage.model.meta import ObjectMeta
from moorage.model.pods import (
    BIND_MOUNT_OPTIONS,
    RESTART_ALL,
    USERS_ON_HOST_NETWORK,
    Container,
    ContainerPort,
    PodResourceClaim,
    PodSpec,
    PodTemplate,
    Resources,
    RestartRule,
    VolumeMount,
)
from moorage.model.profiles import PROFILE
from moorage.model.quantity import Amounts, Quantity, amount, format_amount
from moorage.model.requests import WHEN_UNSTATED
from moorage.model.resource_quotas import Footprint
from moorage.model.selectors import LabelSelector, Selector
from moorage.rules.pod_limits import MAX_HOST_PORTS, MAX_RESOURCES, limits_passed
from moorage.rules.topology_annotations import annotations_for

# History keeps only that a pod has a deadline, which is all that a ResourceQuota reads.
_NO_DEADLINE = 2**31 - 1


def template_of(shape: Shape, grace_seconds: int) -> PodTemplate:
    """The template has no volumes, because history does not keep them."""
    template = _template(shape, grace_seconds)
    if not limits_passed(replace(template.metadata, namespace=shape.namespace), template.spec):
        return template
    # It ran without Moorage's consent. A simulation would refuse it, so only the room that it takes is kept.
    requests = dict(islice(sorted(shape.requests.items(), key=lambda each: "/" in each[0]), MAX_RESOURCES - 2))
    room = Shape(shape.namespace, requests, shape.scored, shape.scored_placed, shape.profile, priority=shape.priority)
    return _template(replace(room, labels=shape.labels, ports=shape.ports[:MAX_HOST_PORTS]), grace_seconds)


def _template(shape: Shape, grace_seconds: int) -> PodTemplate:
    footprint = shape.footprint
    init_containers = _idle_init_container(shape)
    containers, overhead, pod_level = _containers(shape, len(init_containers))
    priority_class = footprint.scopes.get("PriorityClass", "")
    pod_affinity, pod_anti_affinity = _pod_affinity(shape, "affinity", 1), _pod_affinity(shape, "antiAffinity", -1)
    spec = PodSpec(
        containers=containers
        if pod_level
        else tuple(_limited(each, footprint, first=each is containers[0]) for each in containers),
        init_containers=tuple(_limited(each, footprint, first=False) for each in init_containers),
        overhead=_quantities(overhead),
        resources=Resources(_quantities(pod_level), _quantities(footprint.limits)) if pod_level else None,
        scheduler_name=shape.profile or "default-scheduler",
        node_selector={each.key: each.values[0] for each in shape.node_selector},
        affinity=Affinity(shape.node_affinity, pod_affinity, pod_anti_affinity),
        tolerations=shape.tolerations,
        topology_spread_constraints=tuple(map(_constraint, shape.spread)),
        priority=shape.priority if priority_class else shape.priority or None,
        priority_class_name=priority_class,
        active_deadline_seconds=_NO_DEADLINE if "Terminating" in footprint.scopes else None,
        preemption_policy=None if shape.preempts else "Never",
        termination_grace_period_seconds=grace_seconds,
        resource_claims=tuple(
            PodResourceClaim(use.name, "" if use.template else use.claim, use.template) for use in shape.resource_claims
        ),
        host_network=USERS_ON_HOST_NETWORK in shape.node_features,
        host_users=USERS_ON_HOST_NETWORK not in shape.node_features,
    )
    annotations = {PROFILE: ",".join(shape.placement_profiles)} if shape.placement_profiles else {}
    annotations |= annotations_for(shape.topology) if shape.topology else {}
    return PodTemplate(spec, ObjectMeta(labels=shape.labels, annotations=annotations))


def _idle_init_container(shape: Shape) -> tuple[Container, ...]:
    """An init container that requests nothing, if one left a request unstated without adding to the shape's score."""
    lacking = {name: f"requests.{name}" in shape.footprint.unstated for name in WHEN_UNSTATED}
    scored = dict(zip(WHEN_UNSTATED, shape.scored, strict=True))
    if len(shape.images) < 2 or not any(lacking[name] and scored[name] == shape.requests.get(name) for name in lacking):
        return ()
    return (Container("init", shape.images[0], Resources({name: 0 for name in lacking if not lacking[name]})),)


def _limited(container: Container, footprint: Footprint, *, first: bool) -> Container:
    """The first container has the whole of each limit, and the others have 0 of those that every container stated."""
    requests, limits = container.resources.requests, {}
    for resource, value in footprint.limits.items():
        # A limit would become the request of a container that states none, and may not be below one that it states.
        if first and resource in requests and amount(resource, requests[resource]) <= value:
            limits[resource] = value
        elif not first and resource in requests and f"limits.{resource}" not in footprint.unstated:
            limits[resource] = 0
    return replace(container, resources=Resources(requests, container.resources.limits | _quantities(limits)))


def _containers(shape: Shape, skipped: int) -> tuple[tuple[Container, ...], Amounts, Amounts]:
    """Returns one container for each image but the first `skipped`, the pod's overhead, and its pod-level requests.

    The first container requests everything. A container that states no cpu or memory is scored as if it requested a
    default amount, so just enough containers leave them unstated to give the shape's score.
    """
    images = shape.images[skipped:] or ("",)
    asks: list[Amounts] = [{} for _ in images]
    asks[0] |= {resource: value for resource, value in shape.requests.items() if resource not in WHEN_UNSTATED}
    overhead: Amounts = {}
    pod_level: Amounts = {}
    for which, (resource, default) in enumerate(WHEN_UNSTATED.items()):
        scored, placed = shape.scored[which], shape.scored_placed[which]
        wanted = shape.requests.get(resource, 0)
        if scored != placed or scored < wanted:
            pod_level[resource], wanted = wanted, scored
        stating = max(len(images) - (scored - wanted) // default, 0)
        for index in range(stating):
            asks[index][resource] = 0 if index else wanted
        if wanted and not stating:
            overhead[resource] = wanted
    ports = tuple(ContainerPort(each.port, each.port, each.address, cast(Any, each.protocol)) for each in shape.ports)
    rules = (RestartRule("RestartAllContainers"),) if RESTART_ALL in shape.node_features else ()
    mounts = (VolumeMount(("noexec",)),) if BIND_MOUNT_OPTIONS in shape.node_features else ()
    containers = (
        Container(f"c{index}", image, Resources(_quantities(ask)), () if index else ports, "", rules, mounts)
        for index, (image, ask) in enumerate(zip(images, asks, strict=True))
    )
    return tuple(containers), overhead, pod_level


def _quantities(amounts: Amounts) -> dict[str, Quantity]:
    return {resource: format_amount(resource, value) for resource, value in amounts.items()}


def _pod_affinity(shape: Shape, kind: str, sign: int) -> PodAffinity:
    terms = shape.peer_terms
    if "CrossNamespacePodAffinity" not in shape.footprint.scopes:
        # To a ResourceQuota, a term that names any namespace crosses namespaces, even if that is the pod's own.
        own = (shape.namespace,)
        terms = tuple(
            replace(x, peers=replace(x.peers, namespaces=()))
            if x.peers.namespaces == own and x.peers.namespace_selector is None
            else x
            for x in terms
        )
    return PodAffinity(
        required=tuple(_term(each) for each in terms if each.kind == kind),
        preferred=tuple(PreferredPods(abs(each.weight), _term(each)) for each in terms if each.weight * sign > 0),
    )


def _term(term: PeerTerm) -> PodAffinityTerm:
    peers = term.peers
    return PodAffinityTerm(term.key, _selector(peers.selector), peers.namespaces, _selector(peers.namespace_selector))


def _constraint(spread: Spread) -> TopologySpreadConstraint:
    return TopologySpreadConstraint(
        max_skew=spread.max_skew,
        topology_key=spread.key,
        when_unsatisfiable="DoNotSchedule" if spread.hard else "ScheduleAnyway",
        label_selector=_selector(spread.selector),
        min_domains=spread.min_domains if spread.min_domains > 1 else None,
        node_affinity_policy="Honor" if spread.honor_affinity else "Ignore",
        node_taints_policy="Honor" if spread.honor_taints else "Ignore",
    )


def _selector(selector: Selector | None) -> LabelSelector | None:
    return None if selector is None else LabelSelector(match_expressions=selector)
