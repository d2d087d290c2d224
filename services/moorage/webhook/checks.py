"""Why a request is refused. What was wrong with an object before never stands in the way of another change to it."""

from collections.abc import Iterator

import msgspec

from moorage.config.placement_profiles import check_profile
from moorage.manifests.checking import Unsupported, checked_object
from moorage.model.controllers import Job
from moorage.model.errors import BadInput
from moorage.model.meta import Object, part_of
from moorage.model.names import ADMISSION, GROUP, HOLD
from moorage.model.pods import Pod
from moorage.model.profiles import PlacementProfile
from moorage.model.queues import ClusterQueue, Cohort, LocalQueue, ResourceFlavor, WorkloadPriorityClass
from moorage.rules.errors import FieldError
from moorage.rules.known_kinds import is_operators
from moorage.rules.mutation import DEFAULT_QUEUE, Work
from moorage.rules.unsupported import unsupported
from moorage.rules.validate_profiles import misplaced_annotation
from moorage.webhook.marks import PRIORITY_CLASS, QUEUE, Marks
from moorage.webhook.review import TEMPLATES, Context, Json, Request

_OWN_KINDS: dict[str, type[Object]] = {
    kind.__name__: kind
    for kind in (ClusterQueue, Cohort, LocalQueue, PlacementProfile, ResourceFlavor, WorkloadPriorityClass)
}
# Their own queue label means nothing. A ReplicaSet wears its pods' labels, which is no mistake.
_NOT_INHERITING = ("DaemonSet", "ReplicaSet", "ReplicationController")


def trespasses(request: Request, context: Context) -> list[str]:
    """What only Moorage may do."""
    if context.from_moorage or not request.builtin:
        return []
    found = list(_stamp_writes(request))
    if request.old_object is not None and request.builtin in ("Job", "Pod"):
        found += _resumption(request.object, request.old_object, context)
        found += _changes_once_admitted(request.object, request.old_object, context)
    return found


def mistakes(request: Request, context: Context) -> list[str]:
    new, old = request.object, request.old_object
    if request.kind.group == GROUP:
        return list(_own_object_faults(request, context))
    found = list(_faults(request, new, context))
    if old is None:
        return found
    marks, old_marks = Marks(new, kueue=context.kueue), Marks(old, kueue=context.kueue)
    # Partial admission takes parallelism down to the minimum, where a user may not put it.
    if context.from_moorage and request.builtin == "Job" and marks.values == old_marks.values:
        return []
    known = set(_faults(request, old, context))
    found = [fault for fault in found if fault not in known]
    if old_marks.queue and not marks.queue and _would_be_defaulted(request, context):
        found.append(f"{old_marks.key(QUEUE)} cannot be removed in a namespace with a LocalQueue named {DEFAULT_QUEUE}")
    return found


def warnings(request: Request, context: Context) -> list[str]:
    found = [*_labelled_late(request, context), *misplaced_annotation(request.object)]
    # A Deployment may well be applied just before its profile.
    if context.placement.refusal and request.builtin not in ("Job", "Pod"):
        found.append(f"its pods will be refused: {context.placement.refusal}")
    return found


def _labelled_late(request: Request, context: Context) -> list[str]:
    """schedulerName cannot change, so it is too late for what is labelled after its creation."""
    if request.old_object is None or request.builtin not in ("Job", "Pod"):
        return []
    if Marks(request.old_object, kueue=context.kueue).queue or not Marks(request.object, kueue=context.kueue).queue:
        return []
    spec = part_of(request.object, "spec", "template", "spec") or part_of(request.object, "spec")
    if (scheduler := spec.get("schedulerName")) in context.scheduler_names:
        return []
    return [f"its pods stay with {scheduler}; for Moorage to place them, create it again with the label"]


def _stamp_writes(request: Request) -> Iterator[str]:
    for place in ((), *TEMPLATES.get(request.builtin, ())):
        path = (*place, "metadata", "annotations")
        before, after = (part_of(content, *path).get(ADMISSION) for content in (request.old_object, request.object))
        if before != after:
            verb = "add" if before is None else "remove" if after is None else "change"
            yield f"only Moorage may {verb} {ADMISSION} in {'.'.join(path)}"


def _resumption(new: Json, old: Json, context: Context) -> Iterator[str]:
    if not part_of(old, "spec").get("suspend") or part_of(new, "spec").get("suspend"):
        return
    if queue := Marks(new, kueue=context.kueue).queue or Marks(old, kueue=context.kueue).queue:
        yield f"only Moorage may resume this Job, which it does when the queue {queue} admits it"
    elif context.managed and context.settings.queueing.manage_jobs_without_queue_name:
        yield f"only Moorage may resume a Job in this namespace: give it the label {GROUP}/{QUEUE}"


def _changes_once_admitted(new: Json, old: Json, context: Context) -> Iterator[str]:
    if ADMISSION not in part_of(old, "metadata", "annotations") or _finished(old):
        return
    before, after = Marks(old, kueue=context.kueue), Marks(new, kueue=context.kueue)
    changed = [
        (before if value else after).key(name)
        for name, value in before.values.items()
        # As in Kueue, one priority class may replace another.
        if value != after.values[name] and not (name == PRIORITY_CLASS and value and after.values[name])
    ]
    if part_of(old, "spec").get("parallelism") != part_of(new, "spec").get("parallelism"):
        changed.append("spec.parallelism")
    if changed:
        yield f'{", ".join(changed)} cannot change while it is admitted; the annotation {HOLD}: "true" evicts it'


def _finished(content: Json) -> bool:
    status = part_of(content, "status")
    ended = (c["type"] in ("Complete", "Failed") and c["status"] == "True" for c in status.get("conditions") or ())
    return status.get("phase") in ("Succeeded", "Failed") or any(ended)


def _faults(request: Request, content: Json, context: Context) -> Iterator[str]:
    kind, marks = request.builtin, Marks(content, kueue=context.kueue)
    templates = {place: Marks(part_of(content, *place), kueue=context.kueue) for place in TEMPLATES.get(kind, ())}
    if marks.queue and (
        is_operators(f"{request.kind.group}/")
        or (kind in _NOT_INHERITING and not any(template.queue for template in templates.values()))
    ):
        yield (
            f"Moorage does not support the label {marks.key(QUEUE)} on a {request.kind.kind}; "
            "put it on the pod template"
        )
    if kind in ("Job", "Pod"):
        yield from marks.faults(job=kind == "Job")
    if marks.queue and kind == "Job":
        yield from _unsupported(request, content, Job, context)
    elif marks.queue and kind == "Pod":
        yield from _unsupported(request, content, Pod, context)
    for place, template in templates.items():
        yield from (f"in {'.'.join(place)}, {fault}" for fault in template.faults(job=place[-1] == "jobTemplate"))


def _unsupported(request: Request, content: Json, kind: type[Work], context: Context) -> Iterator[str]:
    try:
        if reason := unsupported(request.decode(content, kind), kueue_labels=context.kueue):
            yield reason
    except msgspec.ValidationError as error:
        yield _worded(error)


def _would_be_defaulted(request: Request, context: Context) -> bool:
    try:
        if request.builtin == "Pod":
            pod = request.decode(request.object, Pod)
            return context.created(pod) != pod
    except msgspec.ValidationError:
        return False
    return request.builtin == "Job" and context.managed and context.has_default_queue


def _own_object_faults(request: Request, context: Context) -> Iterator[str]:
    kind, new, old = _OWN_KINDS.get(request.kind.kind), request.object, request.old_object
    if kind is None or (old is not None and new | {"metadata": None} == old | {"metadata": None}):
        return
    if kind is PlacementProfile:
        yield from _profile_faults(new, context)
        return
    try:
        item = msgspec.convert(new, kind)
    except msgspec.ValidationError as error:
        yield _worded(error)
        return
    if reason := unsupported(item, kueue_labels=context.kueue):
        yield reason


def _profile_faults(content: Json, context: Context) -> Iterator[str]:
    try:
        profile = checked_object(content, PlacementProfile)
        check_profile(profile, context.settings)
    except (FieldError, Unsupported, BadInput) as error:
        yield str(error)


def _worded(error: msgspec.ValidationError) -> str:
    problem, found, path = str(error).rpartition(" - at `$")
    return f"{path.strip('.`')}: {problem}" if found else str(error)
