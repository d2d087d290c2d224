"""Keeps a decision within one record, however many large pods it is about.

The watcher bounds each pod, but a decision about a gang holds parts of many. What is left out here makes the decision
less exact, and never changes what a queue is charged.
"""

from msgspec.structs import replace

from moorage.events.admissions import Admission, Grant, Slots
from moorage.events.decisions import Refusal
from moorage.events.shape import Shape, derive, size_of
from moorage.model.resources import CONTAINER_RESOURCES

# In bytes, below Kafka's limit of 1 MB for a message.
MAX_ADMISSION = 896 * 1024
_MAX_REFUSAL = 256 * 1024


def bounded_refusal(refusal: Refusal) -> Refusal:
    """One that names too many selectors and labels is cleared by any pod and any label instead."""
    if not (refusal.watches or refusal.keys) or size_of(refusal) <= _MAX_REFUSAL:
        return refusal
    return replace(refusal, watches=((),) if refusal.watches else (), keys=None)


def bounded_admission(admission: Admission) -> Admission:
    """One that is too large keeps only the room of its slots. Each real pod is still checked in full as it comes."""
    if not admission.slots or size_of(admission) <= MAX_ADMISSION:
        return admission
    return replace(admission, slots=tuple(map(_room_only, admission.slots, admission.grants)), passed_over=())


def _room_only(slots: Slots, grant: Grant) -> Slots:
    full = slots.shape
    # Any other resource may be a made-up one with a long name.
    requests = {
        name: each for name, each in full.requests.items() if name in grant.charge or name in CONTAINER_RESOURCES
    }
    room = Shape(full.namespace, requests, full.scored, full.scored_placed, full.profile, priority=full.priority)
    shape = derive(room, pod_set_name=full.pod_set_name)
    return Slots(shape, slots.nodes, ranks=slots.ranks, early=slots.early, dropped=slots.dropped)
