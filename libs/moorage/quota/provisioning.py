"""Which pod sets of a workload get their nodes by ProvisioningRequest, and by which."""

import re

from msgspec.structs import replace

from moorage.events.admissions import Admission, Grant
from moorage.events.shape import Shape, hash_of
from moorage.model.provisioning import Provisioning
from moorage.state.fold import State
from moorage.state.lifecycle import Phase, awaiting_nodes, phase_of
from moorage.state.pending_workload import PendingWorkload

# A request's name may become a label's value on its nodes, so with its suffix it must stay within 63 characters.
_LONGEST_PREFIX = 36


def asking_flavor(state: State, grant: Grant, shape: Shape) -> tuple[str, Provisioning] | None:
    """The flavor that asks for a pod set's nodes. A pod can consume only one request, so the first one does."""
    for name in dict.fromkeys(grant.flavors.values()):
        config = flavor.spec.provisioning if (flavor := state.flavors.get(name)) else None
        if config and (not config.managed_resources or not shape.requests.keys().isdisjoint(config.managed_resources)):
            return name, config
    return None


def config_of(state: State, admission: Admission, request: str) -> tuple[list[str], Provisioning]:
    """The flavors that one of the admission's requests is for, and their fields as they are now."""
    own = [each for each in zip(admission.grants, admission.slots, strict=False) if each[0].request == request]
    found = list(filter(None, (asking_flavor(state, grant, slots.shape) for grant, slots in own)))
    if found:
        return list(dict.fromkeys(name for name, _ in found)), found[0][1]
    # The flavor has been edited or deleted, which leaves admitted work alone.
    grant = next(each for each in admission.grants if each.request == request)
    return list(dict.fromkeys(grant.flavors.values())), Provisioning(grant.provisioning_class)


def with_requests(state: State, admission: Admission) -> Admission:
    """For an admission without nodes. Pod sets whose flavors have the same fields share one request.

    Work that another scheduler places has no slots and gets no request, since no Binding would make it consume one.
    """
    configs: list[Provisioning] = []
    grants = list(admission.grants)
    for index, (grant, slots) in enumerate(zip(admission.grants, admission.slots, strict=False)):
        if grant.count and (found := asking_flavor(state, grant, slots.shape)):
            config = found[1]
            configs += () if config in configs else (config,)
            name = _name(admission, configs.index(config))
            grants[index] = replace(grant, request=name, provisioning_class=config.provisioning_class_name)
    asking = replace(admission, grants=tuple(grants))
    return awaiting_nodes(asking, f"ProvisioningRequest {', '.join(asking.requests)}") if configs else admission


def is_behind_requests(state: State, workload: PendingWorkload, grants: tuple[Grant, ...]) -> bool:
    """True if the free room on these grants' nodes may have been added for another workload's request.

    Those nodes come one by one, and have no slots on them. Only the autoscaler knows whom they are for, so this
    workload must ask it too.
    """
    if not (state.requested and state.kind_of(workload.id).takes_slots(state.workloads[workload.id])):
        return False
    found = (asking_flavor(state, grant, each.shape) for grant, each in zip(grants, workload.pod_sets, strict=True))
    flavors = {each[0] for each in found if each}
    for fact in state.requested.values() if flavors else ():
        admission = state.admissions.get(fact.purpose.workload) if fact.purpose.plan else None
        waits = admission and phase_of(admission) in (Phase.REQUESTING, Phase.PROVISIONING)
        if admission and waits and not flavors.isdisjoint(admission.flavors):
            return True
    return False


def _name(admission: Admission, index: int) -> str:
    """The hash tells it from the request of a lost log, or of an earlier workload of the same name."""
    prefix = re.sub("[^a-z0-9]+", "-", admission.name.lower())[:_LONGEST_PREFIX].strip("-") or "workload"
    return f"{prefix}-{admission.attempt + 1}-{hash_of((admission.id, admission.at, index), size=5)}"
