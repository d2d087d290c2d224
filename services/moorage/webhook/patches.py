"""The webhook's changes, as a JSON patch that touches nothing else."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from moorage.model.controllers import Job
from moorage.model.meta import Json, Path, part_of
from moorage.model.names import ADMISSION, ATTEMPT
from moorage.model.pods import Pod
from moorage.model.profiles import APPLIED_PROFILES
from moorage.rules.apply_profiles import profiled, receipt, without_scheduling
from moorage.rules.queueing_labels import INHERITING, inherited_labels
from moorage.webhook.review import Context, Request

# None removes what is at the path.
Change = tuple[Path, object]


def patch_for(request: Request, context: Context) -> list[Json]:
    """Profiles come first, so that queued work ends with Moorage's schedulerName whatever they say."""
    if request.builtin not in ("Job", "Pod") or not context.placement.profiles:
        return _queueing(request, context)
    content = _with_profiles(request, context)
    operations = _operations(request.object, list(_differences((), request.object, content)))
    return operations + _queueing(replace(request, object=content), context)


def _with_profiles(request: Request, context: Context) -> Json:
    placement, path = context.placement, request.pod_path
    spec = part_of(request.object, *path, "spec")
    if placement.replaced_runtime:
        spec = without_scheduling(spec, placement.replaced_runtime)
    spec = profiled(spec, placement.pod, [each.spec for each in placement.profiles], context.scheduler_names)
    content = _with(request.object, (*path, "spec"), spec)
    return _with(content, (*path, "metadata", "annotations", APPLIED_PROFILES), receipt(placement.profiles))


def _with(content: Json, path: Path, value: object) -> Json:
    key, *rest = path
    return content | {key: _with(part_of(content, key), tuple(rest), value) if rest else value}


def _queueing(request: Request, context: Context) -> list[Json]:
    changes: list[Change] = []
    if request.builtin and request.old_object is None:
        changes += _without_stamps(request)
        changes += _joining(request, context)
    if request.builtin in INHERITING:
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
    if request.builtin in ("Job", "Pod") and isinstance(work := request.decode(request.object), Job | Pod):
        yield from _differences((), work, context.created(work))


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
