"""Projects the kinds by which the API server may deny a workload's pods, or the write that starts it."""

from moorage.events import facts
from moorage.events.decisions import MAX_DENIAL
from moorage.model.admission_control import Event
from moorage.model.meta import LONGEST_NAME, Object
from moorage.model.pod_defaults import LimitRange
from moorage.model.resource_quotas import ResourceQuota
from moorage.rules.resource_quotas import counted_amounts, scopes_of


def resource_quota(id: str, quota: ResourceQuota) -> facts.ResourceQuota | None:
    """The API server enforces the limits in the status, which follow the spec a moment later. The lower one holds."""
    wanted, enforced = counted_amounts(quota.spec.hard), counted_amounts(quota.status.hard)
    hard = {name: min(value, enforced.get(name, value)) for name, value in (enforced | wanted).items()}
    used = {name: value for name, value in counted_amounts(quota.status.used).items() if value}
    return facts.ResourceQuota(id=id, hard=hard, scopes=scopes_of(quota.spec), used=used) if hard else None


def admission_rule(id: str, item: Object) -> facts.AdmissionRule:
    """A LimitRange has no generation, and no status to change its resourceVersion either."""
    metadata = item.metadata
    edit = metadata.resource_version if isinstance(item, LimitRange) else metadata.generation
    return facts.AdmissionRule(id=id, version=f"{metadata.uid}/{edit}")


def failed_create(id: str, event: Event) -> facts.FailedCreate:
    time = event.last_timestamp or event.metadata.creation_timestamp
    return facts.FailedCreate(
        id=id,
        namespace=event.metadata.namespace,
        controller=event.involved_object.uid[:LONGEST_NAME],
        message=event.message[:MAX_DENIAL],
        at=time.timestamp() if time else 0.0,
    )
