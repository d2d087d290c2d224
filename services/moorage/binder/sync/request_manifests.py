"""An admission's ProvisioningRequests and their PodTemplates, made from the log alone."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from moorage.events.admissions import Admission
from moorage.events.provisioning import Purpose
from moorage.events.shape import EVERY_PORT, Shape, hash_of
from moorage.events.work import Plan, Share
from moorage.events.writes import CreateObject
from moorage.kinds.pods import creation_order
from moorage.kinds.templates import template_of
from moorage.kinds.workload import Workload
from moorage.model import pods
from moorage.model.meta import Json, Object, ObjectMeta, OwnerReference, Ref
from moorage.model.provisioning import Provisioning
from moorage.model.provisioning_requests import REQUESTED, PodTemplate, ProvisioningRequest
from moorage.model.quantity import Quantity, format_amount
from moorage.model.requests import is_extended
from moorage.model.storage import ClaimSource, Volume
from moorage.quota.grants import flavored
from moorage.quota.provisioning import config_of
from moorage.state.fold import State

# Kubernetes collects an object when all its owners have gone, so some of a pod group's members are enough.
_MOST_OWNERS = 32


def manifests_of(state: State, workload: Workload, admission: Admission, name: str) -> list[CreateObject]:
    """The PodTemplates of one request, and last the request itself. Empty if it has no pods left to ask for."""
    config = config_of(state, admission, name)[1]
    if not (pod_sets := _merged(_pod_sets(admission, name), config)):
        return []
    items = [workload.controller] if workload.controller else sorted(workload.living, key=creation_order)
    refs = [each.ref for each in items[:_MOST_OWNERS]]
    owners = tuple(OwnerReference(each.kind, each.name, each.api_version, each.uid) for each in refs)
    purpose = Purpose(name, admission.id, admission.attempt, admission.at)

    def create(kind: type[Object], own_name: str, purpose: Purpose, **fields: object) -> CreateObject:
        marks = {REQUESTED: msgspec.json.encode(purpose).decode()}
        metadata = ObjectMeta(own_name, labels={REQUESTED: name}, annotations=marks, owner_references=owners)
        content: Json = {"apiVersion": kind.api_version, "kind": kind.__name__, "metadata": metadata, **fields}
        ref = Ref(kind.api_version, kind.__name__, admission.namespace, own_name, "")
        return CreateObject(ref, kind.plural, msgspec.json.decode(msgspec.json.encode(content)))

    # A template is named after its content, so none is ever reused for other pods.
    names = [f"{name}-{hash_of((index, each), size=4)}" for index, (each, _) in enumerate(pod_sets)]
    made = [create(PodTemplate, own, purpose, template=each) for own, (each, _) in zip(names, pod_sets, strict=True)]
    spec = {
        "provisioningClassName": next(each.provisioning_class for each in admission.grants if each.request == name),
        "parameters": config.parameters | dict(workload.object.terms.provisioning_parameters),
        "podSets": [
            {"podTemplateRef": {"name": own}, "count": count} for own, (_, count) in zip(names, pod_sets, strict=True)
        ],
    }
    plan = Plan(admission.cluster_queue, tuple(Share(each.count, each.flavors) for each in admission.grants))
    return [*made, create(ProvisioningRequest, name, replace(purpose, plan=plan), spec=spec)]


def _pod_sets(admission: Admission, name: str) -> Iterator[tuple[pods.PodTemplate, int]]:
    for grant, slots in zip(admission.grants, admission.slots, strict=False):
        if grant.request == name and grant.count:
            # An autoscaler cannot know the topology labels of nodes to come, so it is not asked for any.
            yield _template(flavored(slots.shape, replace(grant, topology=None))), grant.count


def _merged(
    pod_sets: Iterator[tuple[pods.PodTemplate, int]], config: Provisioning
) -> list[tuple[pods.PodTemplate, int]]:
    merged: dict[object, tuple[pods.PodTemplate, int]] = {}
    for index, (template, count) in enumerate(pod_sets):
        key: object = index
        if config.pod_set_merge_policy == "IdenticalPodTemplates":
            key = hash_of(template)
        elif config.pod_set_merge_policy:
            key = hash_of(replace(template.spec, containers=(replace(template.spec.containers[0], image=""),)))
        first, before = merged.get(key, (template, 0))
        merged[key] = first, before + count
    return list(merged.values())


def _template(shape: Shape) -> pods.PodTemplate:
    """What an autoscaler reads of a pod. One container requests all that the pod does, overhead included."""
    full = template_of(shape, 0).spec
    requests: dict[str, Quantity] = {name: format_amount(name, value) for name, value in shape.requests.items()}
    # The API server wants a limit for each resource that cannot be overcommitted.
    limits = {name: value for name, value in requests.items() if is_extended(name) or name.startswith("hugepages-")}
    ports = tuple(port for each in full.containers for port in each.ports if port.host_port != EVERY_PORT)
    image = shape.images[-1] if shape.images else "unknown"
    # A volume claim that is made with its pod does not exist yet, and so cannot be named.
    claims = [each.name for each in shape.volume_claims if not (each.template or each.owner)]
    spec = pods.PodSpec(
        containers=(pods.Container("pod", image, pods.Resources(requests, limits), ports),),
        node_selector=full.node_selector,
        affinity=full.affinity,
        tolerations=full.tolerations,
        topology_spread_constraints=full.topology_spread_constraints,
        resource_claims=full.resource_claims,
        priority_class_name=full.priority_class_name,
        volumes=tuple(
            Volume(name=f"volume-{index}", persistent_volume_claim=ClaimSource(claim))
            for index, claim in enumerate(claims)
        ),
    )
    return pods.PodTemplate(spec, ObjectMeta(labels=shape.labels))
