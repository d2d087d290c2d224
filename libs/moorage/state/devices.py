"""What the fold and the watcher need to know of resource claims."""

from collections.abc import Callable

from moorage.events.devices import ClaimTemplate, ResourceClaim, ResourceClaimUse
from moorage.events.facts import Flaw
from moorage.events.records import tag
from moorage.model.meta import qualified


def missing_claim(flaw_of: Callable[[str], Flaw | None], namespace: str, use: ResourceClaimUse) -> str:
    """For an entry whose resource claim, or else whose template, has no fact."""
    kind, name = (ResourceClaim, use.claim) if use.claim else (ClaimTemplate, use.template)
    flaw = flaw_of(f"{tag(kind)}/{qualified(namespace, name)}")
    why = f"is not used by Moorage: {flaw.message}" if flaw else "not found"
    return f'resourceclaim{"" if use.claim else "template"} "{name}" {why}'


def could_help(old: ResourceClaim | None, new: ResourceClaim | None) -> bool:
    """Whether a change to a resource claim could let a refused pod run. Allocating it for its own pod cannot."""
    if old is None or new is None or old.object.uid != new.object.uid:
        return bool(old and old.devices is not None) or bool(new and not new.made_for)
    if old.devices is None:
        # Pods that name it may have been unable to allocate it themselves.
        return new.devices is not None and not new.made_for
    # With fewer pods or with the finalizer, it may be freed by preemption.
    stays = old.devices == new.devices and old.finalizers == new.finalizers
    return not (stays and old.reserved_for and set(old.reserved_for) <= set(new.reserved_for))
