"""Projects a pod. Its environment, command line and secrets are never read, so they cannot reach the log."""

from collections.abc import Container, Iterator

from msgspec.structs import replace

from moorage.config.settings import Settings
from moorage.events import facts
from moorage.events.attempts import read_attempt
from moorage.events.decisions import MAX_MESSAGE
from moorage.events.devices import ResourceClaimUse
from moorage.events.shape import (
    ClaimUse,
    HostPort,
    InlineDisk,
    Peers,
    PeerTerm,
    Shape,
    Spread,
    hash_of,
    spread_of,
)
from moorage.model import names
from moorage.model.affinity import Affinity, PodAffinityTerm
from moorage.model.cluster import DOWN_TAINTS
from moorage.model.disks import disks_in
from moorage.model.meta import LONGEST_NAME, ObjectMeta
from moorage.model.pods import Condition, Pod, PodSpec, PodStatus
from moorage.model.profiles import named_profiles
from moorage.model.requests import pod_requests, scored_requests
from moorage.model.selectors import flatten, having
from moorage.model.topology import TopologyRequest
from moorage.quota.charges import charge_of
from moorage.rules.queueing_labels import read_terms
from moorage.rules.resource_quotas import footprint
from moorage.rules.topology_annotations import rank_of, read_request
from moorage.rules.unsupported import unsupported
from moorage.watcher.oversized import finished

# The kinds of owner whose pods the default topology spread constraints apply to.
SPREADING_OWNERS = ("ReplicaSet", "StatefulSet", "ReplicationController")

_NO_AFFINITY = Affinity()
_NO_TERMS = facts.Terms()


def project_pod(pod: Pod, shape: Shape, settings: Settings, before: facts.Pod | None) -> facts.Pod:
    """`settings` are those for the pod's namespace, and `before` is its previous fact. See also `membership`."""
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    controller, unbound = metadata.controller, not spec.node_name
    ready = status.condition("Ready") if shape.local_queue else None
    gates = [gate.name for gate in spec.scheduling_gates] if unbound else ()
    grace, deleted = metadata.deletion_grace_period_seconds, metadata.deletion_timestamp
    terms = terms_of(metadata, settings)[0] if shape.local_queue else _NO_TERMS
    return facts.Pod(
        id=metadata.uid,
        name=metadata.name,
        shape=shape,
        created=created_at(metadata),
        arrival=before.arrival if before else arrival_of(metadata),
        controller=controller.uid[:LONGEST_NAME] if controller else "",
        rank=rank_of(metadata, kueue=settings.kueue_labels) if metadata.labels else -1,
        node=spec.node_name,
        phase=status.phase,
        started=status.start_time.timestamp() if status.start_time else None,
        grace_seconds=spec.termination_grace_period_seconds if grace is None else grace,
        leaves_by=deleted.timestamp() if deleted else None,
        on_hold=metadata.annotations.get(names.HOLD) == "true",
        terms=terms if spec.active_deadline_seconds is None else with_deadline(terms, spec.active_deadline_seconds),
        ready=ready is not None and ready.status == "True",
        recorded=read_attempt(metadata.annotations.get(names.ATTEMPT), metadata.uid) if shape.local_queue else None,
        version=metadata.resource_version if unbound else "",
        gated=any(gate != names.OWN_GATE for gate in gates),
        own_gate=names.OWN_GATE in gates,
        scheduled=_scheduled(pod) if unbound else None,
        stamped=unbound and names.ADMISSION in metadata.annotations,
        kept_as_written=unbound and not metadata.annotations.keys().isdisjoint(names.KEEPS_POD),
        nominated_node=status.nominated_node_name[:LONGEST_NAME] if unbound else "",
        annotated=unbound and bool(shape.local_queue and metadata.annotations),
    )


def created_at(metadata: ObjectMeta) -> float:
    return metadata.creation_timestamp.timestamp() if metadata.creation_timestamp else 0.0


def arrival_of(metadata: ObjectMeta) -> int:
    """Breaks ties between objects created in the same second, by the resourceVersion at which each was first seen."""
    return int(metadata.resource_version) if metadata.resource_version.isdecimal() else 0


def terms_of(metadata: ObjectMeta, settings: Settings) -> tuple[facts.Terms, str]:
    """The queueing terms and "". If the labels or annotations are invalid, empty terms and the reason."""
    try:
        return facts.Terms(**read_terms(metadata, kueue=settings.kueue_labels)), ""
    except ValueError as error:
        return _NO_TERMS, str(error)


def with_deadline(terms: facts.Terms, seconds: int | None) -> facts.Terms:
    return replace(terms, deadline_seconds=seconds) if seconds else terms


def topology_of(metadata: ObjectMeta, settings: Settings) -> tuple[TopologyRequest | None, str]:
    """What a pod or a pod template asks of topology, and "". If the annotations are invalid, None and the reason."""
    try:
        return read_request(metadata.annotations, kueue=settings.kueue_labels), ""
    except ValueError as error:
        return None, str(error)


def shape_of(
    pod: Pod, settings: Settings, offered: Container[str] = (), resource_claims: tuple[ResourceClaimUse, ...] = ()
) -> Shape:
    """`offered` are the resources that nodes have."""
    shape = unqueued_shape(pod, settings)
    if resource_claims:
        shape = replace(shape, resource_claims=resource_claims)
    labels = pod.metadata.labels
    if labels and (queue := names.queueing_label(labels, "queue-name", kueue=settings.kueue_labels)):
        shape = replace(
            shape,
            local_queue=queue,
            charge=charge_of(shape, settings.queueing),
            pod_set_name=_pod_set_name(pod, shape),
            unsupported=shape.unsupported
            or terms_of(pod.metadata, settings)[1]
            or topology_of(pod.metadata, settings)[1],
        )
    return finished(shape, settings, offered)


def unqueued_shape(pod: Pod, settings: Settings) -> Shape:
    """The pod's shape, without the fields that come from its queue, and without the key that `finished` adds."""
    metadata, spec = pod.metadata, pod.spec
    scored = scored_requests(pod, placed=False)
    return Shape(
        namespace=metadata.namespace,
        requests=pod_requests(pod),
        footprint=footprint(pod),
        scored=scored,
        scored_placed=scored_requests(pod, placed=True) if spec.resources else scored,
        profile=profile_of(spec, settings),
        placement_profiles=_profile_names(metadata) if metadata.annotations else (),
        priority=spec.priority or 0,
        preempts=spec.preemption_policy != "Never",
        terminating=metadata.deletion_timestamp is not None,
        labels=metadata.labels,
        owner=_owner(metadata),
        node_selector=having(spec.node_selector),
        node_affinity=spec.affinity.node_affinity,
        tolerations=spec.tolerations,
        ports=tuple(_ports(spec)),
        spread=tuple(_spread(pod)) if spec.topology_spread_constraints else (),
        peer_terms=() if spec.affinity == _NO_AFFINITY else tuple(_peer_terms(spec.affinity, metadata.namespace)),
        images=tuple([_tagged(container.image) for container in spec.init_containers + spec.containers]),
        volume_claims=tuple(_volume_claims(pod)) if spec.volumes else (),
        disks=tuple(InlineDisk(*disk) for volume in spec.volumes for disk in disks_in(volume)) if spec.volumes else (),
        node_features=spec.node_features,
        topology=topology_of(metadata, settings)[0] if metadata.annotations else None,
        unsupported=unsupported(pod, kueue_labels=settings.kueue_labels),
    )


def profile_of(spec: PodSpec, settings: Settings) -> str:
    """The name of the scheduler profile that places the pod, or "" if it is another scheduler's."""
    for profile in settings.profiles:
        if profile.name == spec.scheduler_name:
            return profile.name
    return settings.profiles[0].name if settings.claim_every_pod else ""


def _scheduled(pod: Pod) -> Condition | None:
    condition = pod.status.condition("PodScheduled")
    if condition is None:
        return None
    status, reason = condition.status[:LONGEST_NAME], condition.reason[:LONGEST_NAME]
    return Condition(condition.type, status, reason, condition.message[:MAX_MESSAGE])


def _owner(metadata: ObjectMeta) -> str:
    owner = metadata.controller
    return f"{owner.kind[:LONGEST_NAME]}/{metadata.namespace}/{owner.name[:LONGEST_NAME]}" if owner else ""


def _profile_names(metadata: ObjectMeta) -> tuple[str, ...]:
    return tuple(name[:LONGEST_NAME] for name in named_profiles(metadata.annotations))


def _pod_set_name(pod: Pod, shape: Shape) -> str:
    """A hash that is equal for the pods of one pod set.

    It is taken from what the pod asks for, and not from the resources in its status. Tolerations decide which flavors
    suit a pod, so they count too, apart from those that the API server gives to every pod.
    """
    resizable = pod.status.container_statuses or pod.status.init_container_statuses or pod.status.resources
    requests = pod_requests(replace(pod, status=PodStatus())) if resizable else shape.requests
    alike = (
        requests,
        shape.node_selector,
        pod.spec.affinity,
        shape.ports,
        shape.priority,
        *filter(None, [shape.topology, pod.spec.resource_claims]),
    )
    own = sorted({hash_of(each) for each in shape.tolerations if each.key not in DOWN_TAINTS})
    return f"{hash_of(alike, size=8)}.{hash_of(own, size=4)}" if own else hash_of(alike, size=8)


def _ports(spec: PodSpec) -> Iterator[HostPort]:
    sidecars = (container for container in spec.init_containers if container.restart_policy == "Always")
    for container in (*sidecars, *spec.containers):
        for port in container.ports:
            if port.host_port:
                yield HostPort(port.protocol, port.host_port, "" if port.host_ip == "0.0.0.0" else port.host_ip)


def _spread(pod: Pod) -> Iterator[Spread]:
    for constraint in pod.spec.topology_spread_constraints:
        yield spread_of(constraint, flatten(constraint.label_selector), pod.metadata.labels)


def _peer_terms(affinity: Affinity, namespace: str) -> Iterator[PeerTerm]:
    def peers(term: PodAffinityTerm) -> Peers:
        own = () if term.namespaces or term.namespace_selector is not None else (namespace,)
        return Peers(flatten(term.label_selector), term.namespaces or own, flatten(term.namespace_selector))

    for term in affinity.pod_affinity.required:
        yield PeerTerm(term.topology_key, peers(term), "affinity")
    for term in affinity.pod_anti_affinity.required:
        yield PeerTerm(term.topology_key, peers(term), "antiAffinity")
    for sign, terms in ((1, affinity.pod_affinity), (-1, affinity.pod_anti_affinity)):
        for each in terms.preferred:
            term = each.pod_affinity_term
            yield PeerTerm(term.topology_key, peers(term), "preference", sign * each.weight)


def _tagged(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"


def _volume_claims(pod: Pod) -> Iterator[ClaimUse]:
    for volume in pod.spec.volumes:
        if volume.persistent_volume_claim:
            yield ClaimUse(volume.persistent_volume_claim.claim_name)
        elif volume.ephemeral:
            yield ClaimUse(f"{pod.metadata.name}-{volume.name}", owner=pod.metadata.uid)
