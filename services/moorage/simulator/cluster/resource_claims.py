"""The API server's rules for changing and deleting a resource claim. Like the real one, it lets two hold one device."""

from msgspec.structs import replace

from moorage.events.writes import PatchClaim, ReserveClaim, SetClaimStatus
from moorage.model.devices import MAX_CONSUMERS, MAX_DEVICES, ResourceClaim, ResourceClaimStatus
from moorage.simulator.cluster.agenda import Agenda
from moorage.simulator.cluster.store import Store


class Invalid(Exception):
    """The text is the API server's."""


def apply(claim: ResourceClaim, write: PatchClaim | SetClaimStatus | ReserveClaim, store: Store) -> None:
    """Raises `Invalid`."""
    if isinstance(write, PatchClaim):
        if claim.metadata.deletion_timestamp and set(write.finalizers) - set(claim.metadata.finalizers):
            raise Invalid(
                "metadata.finalizers: Forbidden: no new finalizers can be added if the object is being deleted"
            )
        set_finalizers(claim, write.finalizers, store, write.annotations)
        return
    if isinstance(write, SetClaimStatus):
        status = write.status
    else:
        kept = (each for each in claim.status.reserved_for if each.uid not in write.removed)
        status = replace(claim.status, reserved_for=tuple({each.uid: each for each in (*kept, *write.added)}.values()))
    _check(claim, status)
    if status != claim.status:
        store.update(claim, status=status)


def set_finalizers(
    claim: ResourceClaim, finalizers: tuple[str, ...], store: Store, annotations: dict[str, str]
) -> None:
    metadata = replace(claim.metadata, finalizers=finalizers, annotations=claim.metadata.annotations | annotations)
    if metadata.deletion_timestamp and not finalizers:
        store.remove(claim)
    elif metadata != claim.metadata:
        store.update(claim, metadata)


def delete(claim: ResourceClaim, store: Store, agenda: Agenda) -> None:
    if not claim.metadata.finalizers:
        store.remove(claim)
    elif claim.metadata.deletion_timestamp is None:
        store.update(claim, replace(claim.metadata, deletion_timestamp=agenda.timestamp()))


def _check(claim: ResourceClaim, status: ResourceClaimStatus) -> None:
    old, allocation = claim.status, status.allocation
    if status.reserved_for and allocation is None:
        raise Invalid("status.reservedFor: Forbidden: may not be specified when `allocated` is not set")
    if len(status.reserved_for) > MAX_CONSUMERS:
        raise Invalid(f"status.reservedFor: Too many: must have at most {MAX_CONSUMERS} items")
    if claim.metadata.deletion_timestamp and set(status.reserved_for) - set(old.reserved_for):
        raise Invalid("status.reservedFor: Forbidden: new entries may not be added while `deletionTimestamp` is set")
    if allocation is None or allocation == old.allocation:
        return
    if old.allocation:
        raise Invalid("status.allocation: Invalid value: field is immutable")
    if len(allocation.devices.results) > MAX_DEVICES:
        raise Invalid(f"status.allocation.devices.results: Too many: must have at most {MAX_DEVICES} items")
    requests = claim.spec.devices.requests or ()
    names = {each.name for each in requests}
    names.update(f"{each.name}/{option.name}" for each in requests for option in each.first_available)
    if any(each.request not in names for each in allocation.devices.results):
        raise Invalid("status.allocation.devices.results: Invalid value: must be the name of a request in the claim")
