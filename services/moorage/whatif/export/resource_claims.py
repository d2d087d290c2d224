"""Makes the resource claims and templates of an export, from what its pods asked for and were given."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from uuid import NAMESPACE_OID, uuid5

from msgspec.structs import replace

from moorage.events import audit
from moorage.events.devices import Constraint, Option, ResourceClaimUse, Wanted
from moorage.events.shape import Shape
from moorage.model import devices as api
from moorage.model.meta import Object, ObjectMeta, OwnerReference
from moorage.model.names import SIMULATE_SUBMIT
from moorage.model.pods import ExtendedClaimStatus, Pod, PodResourceClaim
from moorage.model.quantity import format_thousandths
from moorage.model.selectors import NodeSelector, NodeSelectorTerm, Requirement


class ResourceClaims:
    def __init__(self) -> None:
        # Both by namespace and name.
        self._templates: dict[tuple[str, str], Wanted] = {}
        self._named: dict[tuple[str, str], api.ResourceClaim] = {}

    def noted(self, request: audit.Request) -> audit.Request:
        """Notes what it asks for. A template or a claim that had the name of another is given a name of its own."""
        pod_sets = tuple(replace(each, shape=self._noted(each.shape)) for each in request.pod_sets)
        return replace(request, shape=self._noted(request.shape), pod_sets=pod_sets)

    def held_by(self, pod: Pod, devices: Sequence[audit.Device]) -> tuple[Pod, list[api.ResourceClaim]]:
        """For a pod that is on its node already: the pod with the names of its own claims, and those claims."""
        own, status, namespace = [], pod.status, pod.metadata.namespace
        for entry in pod.spec.resource_claims:
            if not (its := [each for each in devices if each.claim == entry.name]):
                continue
            if shared := self._named.get((namespace, entry.resource_claim_name)):
                self._named[namespace, entry.resource_claim_name] = _allocated(shared, pod, its)
            elif wanted := self._templates.get((namespace, entry.resource_claim_template_name)):
                own.append(_made_for(pod, entry.name, {api.POD_CLAIM_NAME: entry.name}, wanted, its))
                named = PodResourceClaim(entry.name, own[-1].metadata.name)
                status = replace(status, resource_claim_statuses=(*status.resource_claim_statuses, named))
        if extended := [each for each in devices if not each.claim]:
            counts = Counter((each.request, each.device_class) for each in extended)
            wanted = Wanted(tuple((Option(*key, number),) for key, number in counts.items()))
            own.append(_made_for(pod, "extended-resources", {api.EXTENDED_CLAIM: "true"}, wanted, extended))
            status = replace(status, extended_resource_claim_status=ExtendedClaimStatus(own[-1].metadata.name))
        return replace(pod, status=status), own

    def shared_objects(self) -> Iterator[Object]:
        """The templates, and the claims that pods name. They are there from the start."""
        for (namespace, name), wanted in self._templates.items():
            metadata = ObjectMeta(name=name, namespace=namespace)
            yield api.ResourceClaimTemplate(metadata=metadata, spec=api.ClaimTemplateSpec(_spec(wanted)))
        yield from self._named.values()

    def _noted(self, shape: Shape) -> Shape:
        uses = tuple(self._use(shape.namespace, each) for each in shape.resource_claims)
        return replace(shape, resource_claims=uses) if uses else shape

    def _use(self, namespace: str, use: ResourceClaimUse) -> ResourceClaimUse:
        if (wanted := use.wanted) is None:
            return use
        first = use.template or use.claim
        names = (first if number == 1 else f"{first[:240]}-{number}" for number in count(1))
        if use.template:
            name = next(each for each in names if self._templates.setdefault((namespace, each), wanted) == wanted)
            return replace(use, template=name)
        spec = _spec(wanted)
        made = (api.ResourceClaim(metadata=api.ClaimMeta(name=each, namespace=namespace), spec=spec) for each in names)
        claim = next(e for e in made if self._named.setdefault((namespace, e.metadata.name), e).spec == spec)
        return replace(use, claim=claim.metadata.name)


def _made_for(
    pod: Pod, entry: str, annotations: dict[str, str], wanted: Wanted, devices: Sequence[audit.Device]
) -> api.ResourceClaim:
    own = pod.metadata
    timing = {key: value for key, value in own.annotations.items() if key == SIMULATE_SUBMIT}
    metadata = api.ClaimMeta(
        name=f"{own.name[:180]}-{entry}-{uuid5(NAMESPACE_OID, own.uid).hex[:5]}",
        namespace=own.namespace,
        annotations=annotations | timing,
        owner_references=(OwnerReference("Pod", own.name, "v1", own.uid, controller=True),),
    )
    return _allocated(api.ResourceClaim(metadata=metadata, spec=_spec(wanted)), pod, devices)


def _allocated(claim: api.ResourceClaim, pod: Pod, devices: Sequence[audit.Device]) -> api.ResourceClaim:
    """History does not say which other nodes reach the devices, so a claim is tied to the nodes of its pods."""
    results = tuple(
        api.AllocatedDevice(
            *(each.request, each.driver, each.pool, each.device, each.admin_access or None),
            share_id=str(uuid5(NAMESPACE_OID, f"{claim.metadata.name}/{index}")) if each.consumed_capacity else "",
            consumed_capacity=dict(each.consumed_capacity),
        )
        for index, each in enumerate(devices)
    )
    before = claim.status.allocation or api.Allocation(api.AllocatedDevices(results))
    terms = before.node_selector.node_selector_terms if before.node_selector else ()
    own = NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (pod.spec.node_name,)),))
    allocation = replace(before, node_selector=NodeSelector(tuple(dict.fromkeys((*terms, own)))))
    consumers = *claim.status.reserved_for, api.Consumer("pods", pod.metadata.name, pod.metadata.uid)
    status = api.ResourceClaimStatus(allocation, tuple(dict.fromkeys(consumers))[: api.MAX_CONSUMERS])
    return replace(claim, metadata=replace(claim.metadata, finalizers=(api.DELETE_PROTECTION,)), status=status)


def _spec(wanted: Wanted) -> api.ResourceClaimSpec:
    requests = tuple(
        api.DeviceRequest(first.request, first_available=tuple(map(_exact, options)))
        if "/" in (first := options[0]).name
        else api.DeviceRequest(first.name, _exact(first))
        for options in wanted.requests
    )
    return api.ResourceClaimSpec(api.DeviceClaim(requests, tuple(map(_constraint, wanted.constraints))))


def _exact(option: Option) -> api.ExactRequest:
    return api.ExactRequest(
        device_class_name=option.device_class,
        name=option.name.partition("/")[2],
        selectors=tuple(api.DeviceSelector(api.Expression(each)) for each in option.selectors),
        allocation_mode="ExactCount" if option.count else "All",
        count=option.count,
        admin_access=option.admin,
        tolerations=option.tolerations,
        capacity=api.CapacityRequirements({name: format_thousandths(amount) for name, amount in option.capacity}),
    )


def _constraint(constraint: Constraint) -> api.DeviceConstraint:
    if constraint.distinct:
        return api.DeviceConstraint(constraint.requests, distinct_attribute=constraint.attribute)
    return api.DeviceConstraint(constraint.requests, match_attribute=constraint.attribute)
