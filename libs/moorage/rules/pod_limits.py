"""The limits on what one pod may ask for. The API server has none but an object's size.

Each part that is counted here costs the scorers a pass over all nodes or all pods, and they serve every tenant. The
limits are far above real use.
"""

from collections.abc import Iterator

from moorage.model.affinity import Affinity, PodAffinityTerm
from moorage.model.disks import disks_in
from moorage.model.meta import ObjectMeta
from moorage.model.pods import PodSpec
from moorage.model.profiles import named_profiles
from moorage.model.selectors import LabelSelector

MAX_LABELS = 512
MAX_CONTAINERS = 256
MAX_RESOURCES = 64
MAX_TOLERATIONS = 256
MAX_HOST_PORTS = 256
MAX_VOLUMES = 256
# Each is matched against every available volume. VolumeBinding checks this one, since the pod alone does not tell.
MAX_UNBOUND_CLAIMS = 64
MAX_RESOURCE_CLAIMS = 32
MAX_PROFILES = 64
MAX_SPREAD = 32
MAX_TERMS = 100
MAX_TERMS_BEYOND_NAMESPACE = 20
MAX_REQUIREMENTS = 1000

_NO_AFFINITY = Affinity()


def limits_passed(metadata: ObjectMeta, spec: PodSpec) -> list[str]:
    """Names each limit that the pod is past."""
    if _is_plain(metadata, spec):
        return []
    return [f"a pod with more than {most:,} {what}" for what, most, count in _counts(metadata, spec) if count > most]


def _is_plain(metadata: ObjectMeta, spec: PodSpec) -> bool:
    """Fast path. True if the pod has so few parts in all that it cannot pass even the lowest limit that applies."""
    if spec.topology_spread_constraints or spec.resources or spec.affinity != _NO_AFFINITY:
        return False
    parts = len(metadata.labels) + len(spec.tolerations) + len(spec.node_selector) + len(spec.overhead)
    parts += 2 * len(spec.resource_claims)
    for container in spec.containers + spec.init_containers:
        parts += 1 + len(container.ports) + len(container.resources.requests) + len(container.resources.limits)
    for volume in spec.volumes:
        parts += len(volume.rbd.monitors) if volume.rbd else 1
    return parts <= MAX_RESOURCES and not (metadata.annotations and named_profiles(metadata.annotations))


def _counts(metadata: ObjectMeta, spec: PodSpec) -> Iterator[tuple[str, int, int]]:
    containers = spec.containers + spec.init_containers
    stated = [each.resources for each in containers] + ([spec.resources] if spec.resources else [])
    resources = {name for each in stated for name in (*each.requests, *each.limits)}.union(spec.overhead)
    ports = sum(bool(port.host_port or spec.host_network) for each in containers for port in each.ports)
    claims = sum(bool(each.persistent_volume_claim or each.ephemeral) for each in spec.volumes)
    disks = sum(1 for each in spec.volumes for _ in disks_in(each))
    terms = spec.affinity.pod_terms
    beyond = sum(_looks_beyond(term, metadata.namespace) for term in terms)
    yield "labels", MAX_LABELS, len(metadata.labels)
    yield "containers", MAX_CONTAINERS, len(containers)
    yield "resources", MAX_RESOURCES, len(resources)
    yield "tolerations", MAX_TOLERATIONS, len(spec.tolerations)
    yield "host ports", MAX_HOST_PORTS, ports
    yield "volume claims and disks", MAX_VOLUMES, claims + disks
    yield "resource claims", MAX_RESOURCE_CLAIMS, len(spec.resource_claims)
    yield "placement profiles", MAX_PROFILES, len(named_profiles(metadata.annotations))
    yield "topology spread constraints", MAX_SPREAD, len(spec.topology_spread_constraints)
    yield "pod affinity and anti-affinity terms", MAX_TERMS, len(terms)
    yield "pod affinity and anti-affinity terms about other namespaces", MAX_TERMS_BEYOND_NAMESPACE, beyond
    yield "requirements in all its selectors", MAX_REQUIREMENTS, _requirements(spec)


def _looks_beyond(term: PodAffinityTerm, namespace: str) -> bool:
    return term.namespace_selector is not None or any(each != namespace for each in term.namespaces)


def _requirements(spec: PodSpec) -> int:
    """An empty node selector term counts as one, since it costs as much."""
    nodes = spec.affinity.node_affinity
    node_terms = [each.preference for each in nodes.preferred]
    node_terms += nodes.required.node_selector_terms if nodes.required else ()
    selectors: list[LabelSelector | None] = [each.label_selector for each in spec.topology_spread_constraints]
    selectors += (each for term in spec.affinity.pod_terms for each in (term.label_selector, term.namespace_selector))
    selectors += (each.ephemeral.volume_claim_template.spec.selector for each in spec.volumes if each.ephemeral)
    return (
        len(spec.node_selector)
        + sum(max(len(term.match_expressions) + len(term.match_fields), 1) for term in node_terms)
        + sum(len(each.match_labels) + len(each.match_expressions) for each in selectors if each)
    )
