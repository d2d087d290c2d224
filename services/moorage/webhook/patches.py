"""The webhook's changes, as a JSON patch that touches nothing else."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from moorage.model.adapters import Adapter, OperatorObject
from moorage.model.controllers import Job
from moorage.model.field_paths import value_at, with_value
from moorage.model.meta import Json, Object, Path, part_of
from moorage.model.names import ADMISSION, ATTEMPT, OWN_GATE, queueing_label
from moorage.model.pods import Pod
from moorage.rules.apply_profiles import profiled_template, without_scheduling
from moorage.rules.mutation import (
    is_foreign,
    is_mirror,
    scheduled,
    template_at,
    with_scheduled_templates,
    written_templates,
)
from moorage.rules.queueing_labels import INHERITING, inherited_labels
from moorage.webhook.review import Context, Request

# None removes what is at the path.
Change = tuple[Path, object]


def patch_for(request: Request, context: Context) -> list[Json]:
    """Profiles come first, so that queued work ends with Moorage's schedulerName whatever they say."""
    content = _with_profiles(request, context)
    operations = _operations(request.object, list(_differences((), request.object, content)))
    return operations + _queueing(replace(request, new_object=content), context)


def _with_profiles(request: Request, context: Context) -> Json:
    content = request.object
    placements = {request.pod_path: context.placement} if request.builtin in ("Job", "Pod") else context.placements
    for path, placement in placements.items():
        if placement.profiles:
            template = part_of(value_at(content, path))
            if placement.replaced_runtime:
                template = template | {
                    "spec": without_scheduling(part_of(template, "spec"), placement.replaced_runtime)
                }
            template = profiled_template(template, placement.pod, placement.profiles, context.scheduler_names)
            content = with_value(content, path, template)
    return content


def _queueing(request: Request, context: Context) -> list[Json]:
    changes: list[Change] = []
    if (request.builtin or context.adapter) and request.old_object is None:
        changes += _without_stamps(request)
        changes += _joining(request, context)
    if context.adapter and request.old_object is not None:
        changes += _rewritten_templates(request, context.adapter, context)
    if request.builtin in INHERITING and not context.owner:
        changes += _inheriting(request, context)
    return _operations(request.object, changes)


def _without_stamps(request: Request) -> Iterator[Change]:
    """A new object has not been admitted, whatever it is a copy of."""
    for place in request.metadata_owners:
        for key in (ADMISSION, ATTEMPT):
            if key in part_of(request.object, *place, "metadata", "annotations"):
                yield (*place, "metadata", "annotations", key), None


def _joining(request: Request, context: Context) -> Iterator[Change]:
    """An object that cannot be decoded is left as it is. The API server validates it next, and words faults better."""
    work = (
        request.decode(request.object)
        if request.builtin in ("Job", "Pod")
        else context.operated(request, request.object)
    )
    if not isinstance(work, Job | Pod | OperatorObject):
        return
    if context.owner:
        made = work if context.owner.foreign else _following(work, context.owner.queue, context)
    elif context.pod_group:
        made = _following(work, queueing_label(context.pod_group.labels, "queue-name", kueue=False), context)
    else:
        made = context.created_operated(work) if isinstance(work, OperatorObject) else context.created(work)
    yield from _differences((), work, made)


def _following(work: Job | Pod | OperatorObject, queue: str, context: Context) -> Object:
    """For work that is part of something else in that queue. It does not queue, but only Moorage may place its pods."""
    names, gated = context.scheduler_names, context.is_autoscaled(queue)
    if isinstance(work, OperatorObject):
        assert context.adapter
        return with_scheduled_templates(work, written_templates(context.adapter, work), names, gated=gated)
    if isinstance(work, Pod):
        return work if is_mirror(work.metadata) else replace(work, spec=scheduled(work.spec, names, gated=gated))
    template = replace(work.spec.template, spec=scheduled(work.spec.template.spec, names, gated=gated))
    return replace(work, spec=replace(work.spec, template=template))


def _rewritten_templates(request: Request, adapter: Adapter, context: Context) -> Iterator[Change]:
    """`kubectl apply` replaces a list whole, and with it what its templates were given when the object was made.

    They get a gate only if they had one, since some operators refuse any change and others restart their pods.
    """
    new, old = context.operated(request, request.object), context.operated(request, request.old_object)
    if not (new and old and (context.owner or context.queue_of(adapter, old))):
        return
    if not is_foreign(adapter, old, context.scheduler_names):
        specs = (part_of(template_at(old, path), "spec") for path in written_templates(adapter, old))
        gates = (each.get("schedulingGates") for each in specs)
        gated = any(isinstance(each, list) and {"name": OWN_GATE} in each for each in gates)
        paths = (path for path in written_templates(adapter, new) if template_at(old, path) != template_at(new, path))
        yield from _differences((), new, with_scheduled_templates(new, paths, context.scheduler_names, gated=gated))


def _differences(path: Path, before: object, after: object) -> Iterator[Change]:
    if before == after:
        return
    if isinstance(after, msgspec.Struct) and before is not None:
        for name, key in zip(after.__struct_fields__, after.__struct_encode_fields__, strict=True):
            yield from _differences((*path, key), getattr(before, name), getattr(after, name))
    elif isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from _differences((*path, key), before.get(key), after.get(key))
    else:
        yield path, after


def _inheriting(request: Request, context: Context) -> Iterator[Change]:
    """The template follows its owner's labels, also when one that it took from them is removed."""
    path = ("spec", INHERITING[request.builtin], "metadata", "labels")
    now = inherited_labels(part_of(request.object, "metadata", "labels"), kueue=context.kueue)
    before = inherited_labels(part_of(request.old_object, "metadata", "labels"), kueue=context.kueue)
    template, selected = part_of(request.object, *path), part_of(request.object, "spec", "selector", "matchLabels")
    for key, value in (before | now).items():
        if key in now and template.get(key) != value:
            yield (*path, key), value
        elif key not in now and template.get(key) == value and key not in selected:
            yield (*path, key), None


def _operations(content: Json, changes: list[Change]) -> list[Json]:
    operations: list[Json] = []
    made: set[Path] = set()
    for path, value in changes:
        if value is None:
            operations.append({"op": "remove", "path": _pointer(path)})
            continue
        for parent in (path[:length] for length in range(1, len(path))):
            if parent not in made and part_of(content, *parent[:-1]).get(parent[-1]) is None:
                made.add(parent)
                operations.append({"op": "add", "path": _pointer(parent), "value": {}})
        operations.append({"op": "add", "path": _pointer(path), "value": value})
    return operations


def _pointer(path: Path) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)
