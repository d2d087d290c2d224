"""What the API server charges to a ResourceQuota for a resource claim. It goes by the claim's spec alone."""

from collections import Counter
from collections.abc import Collection, Iterable

from moorage.events.devices import ResourceClaimUse, Wanted
from moorage.events.facts import ResourceQuota
from moorage.model.devices import MAX_DEVICES
from moorage.rules.resource_quotas import DEVICES_OF_CLASS, RESOURCE_CLAIMS, Use


def resource_claim_use(quotas: Iterable[ResourceQuota], wanted: Wanted) -> Use:
    """`All` counts as the most that a claim can have. Of each class, a request counts its largest alternative."""
    charged = Counter({RESOURCE_CLAIMS: 1})
    for request in wanted.requests:
        most = Counter[str]()
        for option in request:
            most |= Counter({option.device_class + DEVICES_OF_CLASS: option.count or MAX_DEVICES})
        charged += most
    return {(each.id, name): charged[name] for each in quotas if not each.scopes for name in each.hard if charged[name]}


def generated_use(quotas: Collection[ResourceQuota], entries: Iterable[ResourceClaimUse]) -> Counter[tuple[str, str]]:
    """For the resource claims that will be made from the templates among a pod's entries."""
    use = Counter[tuple[str, str]]()
    for wanted in (each.wanted for each in entries if each.template and each.wanted):
        use.update(resource_claim_use(quotas, wanted))
    return use
