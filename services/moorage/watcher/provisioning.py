"""Projects Moorage's ProvisioningRequests and their PodTemplates."""

from itertools import islice

import msgspec
from msgspec.structs import replace

from moorage.events.provisioning import Purpose, Requested
from moorage.model.meta import LONGEST_NAME, read_json
from moorage.model.provisioning_requests import (
    CONDITIONS,
    PROVISIONED,
    REQUESTED,
    PodTemplate,
    ProvisioningRequest,
    RequestStatus,
)

# An autoscaler's message is repeated in the annotation moorage.dev/attempt, which must stay small.
_LONGEST_MESSAGE = 1024
# Moorage writes no more owners than this, and the CRD allows no more details.
_MOST_ENTRIES = 64


def requested(id: str, item: ProvisioningRequest | PodTemplate) -> Requested | None:
    """None for an object that Moorage did not make."""
    metadata = item.metadata
    try:
        purpose = read_json(metadata.annotations.get(REQUESTED, ""), Purpose)
    except ValueError:
        return None
    fact = Requested(id=id, object=item.ref, purpose=purpose, deleting=metadata.deletion_timestamp is not None)
    if isinstance(item, PodTemplate):
        return fact
    status = msgspec.convert(item.status, RequestStatus)
    known = [each for each in status.conditions if each.type in CONDITIONS]
    said = {each.type: (each.message or each.reason)[:_LONGEST_MESSAGE] for each in known}
    conditions = {each.type: said[each.type] for each in known if each.status == "True"}
    # A detail is only ever used as a label's value, so one that is cut here was too long for that anyway.
    details = ((key, value[:LONGEST_NAME]) for key, value in status.provisioning_class_details.items())
    return replace(
        fact,
        owners=tuple(each.uid[:LONGEST_NAME] for each in metadata.owner_references[:_MOST_ENTRIES]),
        conditions=conditions,
        progress="" if PROVISIONED in conditions else said.get(PROVISIONED, ""),
        details=dict(islice((each for each in details if len(each[0]) <= LONGEST_NAME), _MOST_ENTRIES)),
    )
