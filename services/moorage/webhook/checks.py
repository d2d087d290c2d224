"""Why the webhook refuses a request, or warns of it.

The rules for an object on its own are in `moorage.rules.validation`, which the manifest loader shares. Those written
here need the previous version of the object, or need to know who is asking.
"""

from collections.abc import Iterator

from moorage.config.placement_profiles import check_profile
from moorage.events.admissions import read_stamp
from moorage.events.attempts import read_attempt
from moorage.model.adapters import POD_GROUP_KIND, OperatorObject
from moorage.model.controllers import Job
from moorage.model.errors import BadInput
from moorage.model.field_paths import steps_of, value_at
from moorage.model.meta import Json, Path, part_of
from moorage.model.names import ADMISSION, ATTEMPT, GROUP, HOLD, queueing_label
from moorage.model.pods import Pod
from moorage.model.profiles import PlacementProfile
from moorage.model.queue_labels import ANNOTATIONS, KUEUE_PARENT, LABELS, key_used
from moorage.rules.errors import FieldError, Unsupported
from moorage.rules.known_kinds import KINDS
from moorage.rules.mutation import DEFAULT_QUEUE, is_foreign, leaves_queueing_to_its_pods, waits_for_a_label
from moorage.rules.resizing import Resize, refused_count, refused_resizes
from moorage.rules.validation import (
    checked_object,
    kind_faults,
    misplaced_annotation,
    object_faults,
    operator_faults,
    pod_group_faults,
)
from moorage.webhook.review import Context, Request, is_stamped

_QUEUEING_KEYS = {"labels": LABELS, "annotations": ANNOTATIONS}
_CREATE_AGAIN = "for Moorage to place them, create it again with the label"


def trespasses(request: Request, context: Context) -> list[str]:
    """What the request does that only Moorage may do."""
    if context.from_moorage or not (request.builtin or context.adapter):
        return []
    if context.owner:
        return list(_own_stamp_writes(request))
    if request.sub_resource == "scale":
        return list(_scaling(request, context))
    found = list(_stamp_writes(request))
    if request.old_object is not None and (request.builtin in ("Job", "Pod") or context.adapter):
        found += _resumption(request, request.old_object, context)
        found += _changes_once_admitted(request, request.old_object, context)
    return found


def mistakes(request: Request, context: Context) -> list[str]:
    """What nobody may write. A fault that the object already had does not block an update."""
    new, old = request.object, request.old_object
    if request.kind.group == GROUP:
        return _own_object_faults(request, context)
    if context.owner or request.sub_resource == "scale":
        return []
    found = list(map(str, _faults(request, new, context)))
    if old is None:
        return found or list(_unregistered(request, context))
    # Partial admission lowers parallelism as far as the minimum, where a user may not put it.
    if context.from_moorage and request.builtin == "Job" and not _changed_keys(new, old, context):
        return []
    # Old faults do count when the update puts the object in a queue, since that is when they start to matter.
    if _queued_parts(request, new, context) <= _queued_parts(request, old, context):
        known = set(map(str, _faults(request, old, context)))
        found = [fault for fault in found if fault not in known]
    key = key_used(part_of(old, "metadata", "labels"), "queue-name", kueue=context.kueue)
    if key and not _queue(new, context) and _would_be_defaulted(request, context):
        found.append(f"{key} cannot be removed in a namespace with a LocalQueue named {DEFAULT_QUEUE}")
    return found


def warnings(request: Request, context: Context) -> list[str]:
    if context.owner:
        return []
    found = [*_labelled_late(request, context), *misplaced_annotation(request.object)]
    # A Deployment may well be applied just before its profile.
    if context.placement.refusal and request.builtin not in ("Job", "Pod"):
        found.append(f"its pods will be refused: {context.placement.refusal}")
    return found


def _queue(content: Json, context: Context) -> str:
    return queueing_label(part_of(content, "metadata", "labels"), "queue-name", kueue=context.kueue)


def _queued_parts(request: Request, content: Json, context: Context) -> set[Path]:
    """Which of the object and its templates have a queue label."""
    return {path for path in request.metadata_owners if _queue(part_of(content, *path), context)}


def _labelled_late(request: Request, context: Context) -> list[str]:
    """schedulerName cannot change, so it is too late for what is labelled after its creation."""
    if request.old_object is None or _queue(request.old_object, context) or not _queue(request.object, context):
        return []
    if context.adapter and (item := context.operated(request, request.object)):
        is_late = is_foreign(context.adapter, item, context.scheduler_names)
        return [f"its pods stay with another scheduler; {_CREATE_AGAIN}"] if is_late else []
    if request.builtin not in ("Job", "Pod"):
        return []
    spec = part_of(request.object, "spec", "template", "spec") or part_of(request.object, "spec")
    if (scheduler := spec.get("schedulerName")) in context.scheduler_names:
        return []
    return [f"its pods stay with {scheduler}; {_CREATE_AGAIN}"]


def _unregistered(request: Request, context: Context) -> Iterator[str]:
    """Any kind with a queue label is sent to be checked, but only a registered one is sent to be changed."""
    adapter, item = context.adapter, context.operated(request, request.object)
    if not (adapter and item and _queue(request.object, context)):
        return
    if (adapter.suspend and not context.reading(item).suspended) or is_foreign(adapter, item, context.scheduler_names):
        yield (
            f"this {adapter.kind} would run outside its queue, since it was not sent to Moorage's mutating webhook; "
            f"register that for {adapter.object_kind.plural}, as docs/webhook.md describes"
        )


def _stamp_writes(request: Request) -> Iterator[str]:
    for place in request.metadata_owners:
        path = (*place, "metadata", "annotations")
        before, after = (part_of(content, *path).get(ADMISSION) for content in (request.old_object, request.object))
        if before != after:
            verb = "add" if before is None else "remove" if after is None else "change"
            yield f"only Moorage may {verb} {ADMISSION} in {'.'.join(path)}"
    # To remove the attempt gains nothing that deleting the object and making it again would not.
    before, after = (
        part_of(each, "metadata", "annotations").get(ATTEMPT) for each in (request.old_object, request.object)
    )
    if after not in (None, before):
        yield f"only Moorage may write {ATTEMPT}"


def _own_stamp_writes(request: Request) -> Iterator[str]:
    """For what a queued object owns. Its operator may copy any annotation to it, but a copy names another uid."""
    uid = part_of(request.object, "metadata").get("uid", "")
    for key, read in ((ADMISSION, read_stamp), (ATTEMPT, read_attempt)):
        before, after = (
            read(part_of(each, "metadata", "annotations").get(key), uid)
            for each in (request.old_object, request.object)
        )
        if before != after:
            yield f"only Moorage may write {key}"


def _resumption(request: Request, old: Json, context: Context) -> Iterator[str]:
    new, kind, adapter = request.object, request.kind.kind, context.adapter
    path = steps_of(adapter.suspend if adapter else "spec.suspend")
    if value_at(old, path) is not True or value_at(new, path) is True:
        return
    if adapter and (item := context.operated(request, new)):
        waits_for_label = context.managing and waits_for_a_label(adapter, item, kueue=context.kueue)
    elif (
        not adapter
        and isinstance(job := request.decode(new), Job)
        and leaves_queueing_to_its_pods(job, kueue=context.kueue)
    ):
        return
    else:
        waits_for_label = context.managing
    if queue := _queue(new, context) or _queue(old, context):
        yield f"only Moorage may resume this {kind}, which it does when the queue {queue} admits it"
    elif waits_for_label:
        yield f"only Moorage may resume a {kind} in this namespace: give it the label {GROUP}/queue-name"


def _changes_once_admitted(request: Request, old: Json, context: Context) -> Iterator[str]:
    before, after = context.operated(request, old), context.operated(request, request.object)
    if before and after:
        if not _is_admitted(before, context):
            return
        resized = refused_resizes(context.reading(before), context.reading(after))
    elif context.adapter or ADMISSION not in part_of(old, "metadata", "annotations") or _finished(request, old):
        return
    else:
        counts = (part_of(each, "spec").get("parallelism", 0) for each in (old, request.object))
        resized = refused_count("spec.parallelism", *counts, shrinks=True)
    changed = _changed_keys(request.object, old, context, except_replaced="priority-class")
    # This one decides whether the pod is in the group that it names.
    if len({part_of(each, "metadata", "annotations").get(KUEUE_PARENT) for each in (old, request.object)}) > 1:
        changed.append(KUEUE_PARENT)
    yield from _while_admitted(changed, resized, context)


def _scaling(request: Request, context: Context) -> Iterator[str]:
    """Where each replica is a workload, their number is free."""
    adapter = context.adapter
    if adapter and not adapter.replicas and context.scaled and _is_admitted(context.scaled, context):
        counts = (part_of(each, "spec").get("replicas", 0) for each in (request.old_object, request.object))
        yield from _while_admitted([], refused_count("its replicas", *counts, shrinks=adapter.shrinks), context)


def _while_admitted(changed: list[str], resized: list[Resize], context: Context) -> Iterator[str]:
    if subjects := ", ".join((*changed, *(each.subject for each in resized))):
        verb = "is" if context.adapter is None or context.adapter.suspend else "may be"
        why = ", as Moorage does not support growth" if any(each.grows for each in resized) else ""
        yield f'{subjects} cannot change while it {verb} admitted{why}; the annotation {HOLD}: "true" evicts it'


def _is_admitted(item: OperatorObject, context: Context) -> bool:
    """One that cannot be suspended bears no stamp, so it counts as admitted unless it is on hold."""
    reading = context.reading(item)
    if reading.outcome or reading.adapter.suspend:
        return is_stamped(item) and not reading.outcome
    return bool(context.queue_of(reading.adapter, item)) and item.metadata.annotations.get(HOLD) != "true"


def _changed_keys(new: Json, old: Json, context: Context, except_replaced: str = "") -> list[str]:
    """The queueing labels and annotations whose values differ. A change of spelling alone is no change.

    The one named `except_replaced` is listed only if it is added or removed. Kueue treats the priority class so.
    """
    changed = []
    for field, names in _QUEUEING_KEYS.items():
        before, after = part_of(old, "metadata", field), part_of(new, "metadata", field)
        for name in names:
            old_key, new_key = (key_used(entries, name, kueue=context.kueue) for entries in (before, after))
            if before.get(old_key) != after.get(new_key) and not (name == except_replaced and old_key and new_key):
                changed.append(old_key or new_key)
    return changed


def _finished(request: Request, content: Json) -> bool:
    if request.builtin == "Pod":
        return part_of(content, "status").get("phase") in ("Succeeded", "Failed")
    return isinstance(job := request.decode(content), Job) and job.finished


def _would_be_defaulted(request: Request, context: Context) -> bool:
    if context.has_default_queue and (item := context.operated(request, request.object)):
        return context.created_operated(item).metadata != item.metadata
    if request.builtin not in ("Job", "Pod") or not context.has_default_queue:
        return False
    return isinstance(work := request.decode(request.object), Job | Pod) and context.created(work) != work


def _faults(request: Request, content: Json, context: Context) -> Iterator[FieldError | Unsupported]:
    """The faults of one version of an object that is not of Moorage's own kinds."""
    adapter, api_version = context.adapter, f"{request.kind.group}/{request.kind.version}"
    is_group = (api_version, request.kind.kind) == (POD_GROUP_KIND.api_version, POD_GROUP_KIND.__name__)
    if not (adapter or is_group or request.builtin in KINDS):
        yield from kind_faults(api_version, request.kind.kind, content, kueue=context.kueue)
        return
    item = request.decode(content, adapter.object_kind if adapter else POD_GROUP_KIND if is_group else None)
    if isinstance(item, FieldError):
        yield from [item] if _queued_parts(request, content, context) else ()
    elif adapter and isinstance(item, OperatorObject):
        yield from operator_faults(adapter, item, kueue=context.kueue, offline=False, lookup=context.lookup)
    elif isinstance(item, OperatorObject):
        yield from pod_group_faults(item, kueue=context.kueue)
    else:
        yield from object_faults(item, kueue=context.kueue, offline=False)


def _own_object_faults(request: Request, context: Context) -> list[str]:
    """A change to the metadata alone is always allowed, so that a faulty object can still lose its finalizers."""
    kind, new, old = KINDS.get(request.kind.kind), request.object, request.old_object
    if kind is None or (old is not None and new | {"metadata": None} == old | {"metadata": None}):
        return []
    try:
        if isinstance(item := checked_object(new, kind), PlacementProfile):
            check_profile(item, context.settings)
    except (FieldError, Unsupported, BadInput) as error:
        return [str(error)]
    return []
