"""From paths to objects: read, decode, refuse, then name and copy."""

import gc
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from moorage.manifests import input_limits
from moorage.manifests.admission_checks import folded
from moorage.manifests.checking import checked, documents, heading, located
from moorage.manifests.documents import Document
from moorage.manifests.operated import OperatorKinds
from moorage.manifests.passed_over import NO_PODS, Key, key_of, makes_queued_pods, owners_of
from moorage.manifests.running_pods import node_of
from moorage.model.adapters import Adapter, OperatorObject
from moorage.model.cluster import Node
from moorage.model.controllers import CronJob, Job, JobSpec, Replicated
from moorage.model.errors import BadInput
from moorage.model.meta import Object, Struct
from moorage.model.names import HOSTNAME, SIMULATE_COPIES, queueing_label
from moorage.model.pods import Pod
from moorage.rules import naming
from moorage.rules.decoding import decode
from moorage.rules.errors import FieldError
from moorage.rules.known_kinds import is_operators
from moorage.rules.queueing_labels import read_terms
from moorage.rules.timing import Timing, timing_of


class Manifest(Struct, frozen=True):
    object: Object
    # Such as "a.yaml, Pod default/web".
    source: str
    # Seconds from the start of a simulation.
    submit: float = 0.0
    # Whether it is a later version of the object that has the same name.
    update: bool = False
    delete: float | None = None
    # The name in the file, if it is one of that object's copies.
    copy_of: str = ""


class Manifests(Struct, frozen=True):
    # In file order.
    objects: list[Manifest]
    # What was dropped as unsupported, and warnings.
    skipped: list[str]
    # Those that were written with a number of copies, even none.
    copied: tuple[naming.Identity, ...] = ()


class _Written(Struct, frozen=True):
    """An object as it stands in its file. Nothing is copied until all are known to be within the limits."""

    object: Object
    file: str
    source: str
    copies: int | None
    timing: Timing


def load(
    paths: Sequence[str], *, skip_unsupported: bool = False, adapters: Sequence[Adapter] | None = None
) -> Manifests:
    """Raises BadInput, naming the file, the object and the field. By default, the adapters are the built-in ones."""
    skipped: list[str] = []
    return load_documents(documents(paths, skipped), skipped, skip_unsupported=skip_unsupported, adapters=adapters)


def load_documents(
    given: Iterable[Document], skipped: list[str], *, skip_unsupported: bool, adapters: Sequence[Adapter] | None = None
) -> Manifests:
    # By their position in the input.
    found: dict[int, _Written] = {}
    total, kinds = 0, OperatorKinds(adapters)
    # The operators' objects that would make queued pods, and every object that has made something in the input.
    operators: dict[Key, str] = {}
    owners: set[Key] = set()
    # By position too. A TrainJob's runtime may come after it, so these are counted once all is read.
    operated: dict[int, tuple[Document, OperatorObject]] = {}
    with _collector_paused():
        for read in folded(given, skipped):
            document, content, item = read.document, read.document.content, None
            with located(document, skipped, skip_unsupported=skip_unsupported):
                read.check()
                item = checked(document, skipped, kinds)
                if makes_queued_pods(content) if item is None else kinds.makes_queued_jobs(item):
                    operators[key_of(content)] = f"{heading(document)}: {NO_PODS}"
            with located(document, skipped, skip_unsupported=False):
                if item is None and node_of(content):
                    # It was skipped, but it runs. It counts just as it would in a cluster.
                    item = naming.in_namespace(decode(content, Pod))
                if isinstance(item, OperatorObject):
                    operated[read.position] = document, item
                if item:
                    copies = _copy_count(item)
                    total = _counted(total, 1 + _pods_asked(item), copies)
                    found[read.position] = _Written(item, document.file, document.source, copies, timing_of(item))
                elif is_operators(content["apiVersion"]):
                    owners.update(owners_of(content))
        for index, (document, each) in list(operated.items()):
            with located(document, skipped, skip_unsupported=skip_unsupported):
                total = _counted(total, kinds.pods_asked(each), found[index].copies)
                skipped += (f"{heading(document)}: {warning}" for warning in kinds.warnings(each))
                del operated[index]
        # Those that are left have been skipped.
        written = [found[index] for index in sorted(found) if index not in operated]
        if operators:
            made = (entry.object.metadata for entry in written)
            owners.update((own.namespace, ref.kind, ref.name) for own in made for ref in own.owner_references)
            skipped += (warning for key, warning in operators.items() if key not in owners)
        _check_pod_groups(written)
        objects = list(_manifests(written))
    copied = tuple(
        naming.identity(each.object) for each in written if each.copies is not None and not each.timing.update
    )
    return Manifests(objects, skipped + _podless_nodes(objects), copied)


def _counted(total: int, objects: int, copies: int | None) -> int:
    """The new total. Raises FieldError."""
    total += objects * (1 if copies is None else copies)
    if total > input_limits.OBJECTS:
        raise FieldError(f"with copies and replicas, passes the limit of {input_limits.OBJECTS:,} objects")
    return total


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Loading makes no cycles, and the collector would walk all that is loaded again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _copy_count(item: Object) -> int | None:
    """How many copies its annotation asks for, or None if it has none. Raises FieldError."""
    text = item.metadata.annotations.get(SIMULATE_COPIES)
    if text is None:
        return None
    if not re.fullmatch(r"[0-9]{1,20}", text) or int(text) > input_limits.COPIES:
        problem = f"{text[:80]!r} is not a whole number from 0 to the limit of {input_limits.COPIES:,}"
        raise FieldError(problem, "metadata", "annotations", SIMULATE_COPIES)
    return int(text)


def _copies(item: Object, count: int) -> Iterator[Object]:
    """The copies share everything but their metadata."""
    metadata = item.metadata
    annotations = {key: value for key, value in metadata.annotations.items() if key != SIMULATE_COPIES}
    # Nodes with one hostname would be one topology domain.
    hostname = metadata.labels.get(HOSTNAME) if isinstance(item, Node) else None
    for index in range(count):
        labels = metadata.labels | {HOSTNAME: f"{hostname}-{index}"} if hostname else metadata.labels
        uid = metadata.uid and f"{metadata.uid}-{index}"
        own = replace(metadata, name=f"{metadata.name}-{index}", uid=uid, labels=labels, annotations=annotations)
        yield replace(item, metadata=own)


def _check_pod_groups(written: list[_Written]) -> None:
    first: dict[tuple[str, str], tuple[str, int, str]] = {}
    for entry in written:
        pod, source = entry.object, entry.source
        # A cluster may hold a group whose members disagree, and its dump must still load.
        if not isinstance(pod, Pod) or pod.metadata.uid or not pod.metadata.annotations:
            continue
        queue = queueing_label(pod.metadata.labels, "queue-name", kueue=True)
        if queue and (group := (terms := read_terms(pod.metadata, kueue=True))["group"]):
            *agreed, where = first.setdefault((pod.metadata.namespace, group), (queue, terms["group_size"], source))
            if agreed != [queue, terms["group_size"]]:
                problem = f"queue-name and pod-group-total-count must be those of its member at {where}"
                raise BadInput(f"{source}, pod group {group}: {problem}")


def _pods_asked(item: Object) -> int:
    """How many pods a controller will make. Raises FieldError if that is above the limit."""
    # Fast path, since most of a large dump is pods.
    if isinstance(item, Pod):
        return 0
    if isinstance(item, Job):
        count, path = _job_pods(item.spec, "spec")
    elif isinstance(item, CronJob):
        count, path = _job_pods(item.spec.job_template.spec, "spec", "jobTemplate", "spec")
    elif isinstance(item, Replicated):
        count, path = item.spec.replicas, ("spec", "replicas")
    else:
        return 0
    if count > input_limits.COPIES:
        raise FieldError(f"{count:,} is above the limit of {input_limits.COPIES:,}", *path)
    return count


def _job_pods(spec: JobSpec, *path: str) -> tuple[int, tuple[str, ...]]:
    if spec.completions is None:
        return spec.parallelism, (*path, "parallelism")
    return spec.completions, (*path, "completions")


def _manifests(written: list[_Written]) -> Iterator[Manifest]:
    generator = naming.NameGenerator(entry.object for entry in written)
    sources: dict[tuple[naming.Identity, float | None], str] = {}
    uids: dict[str, str] = {}
    for entry in written:
        original, source, copies, timing = entry.object, entry.source, entry.copies, entry.timing
        named = original if original.metadata.name else generator.named(original)
        for item in (named,) if copies is None else _copies(named, copies):
            identity = naming.identity(item), timing.submit if timing.update else None
            uid = "" if timing.update else item.metadata.uid
            if identity in sources:
                raise BadInput(f"{source}, {item.ref}: metadata.name: duplicate of the object at {sources[identity]}")
            if uid in uids:
                raise BadInput(f"{source}, {item.ref}: metadata.uid: duplicate of the uid at {uids[uid]}; remove it")
            sources[identity] = source
            if uid:
                uids[uid] = source
            copy_of = "" if copies is None else named.metadata.name
            yield Manifest(naming.with_name_label(item), f"{entry.file}, {item.ref}", *timing, copy_of)


def _podless_nodes(manifests: list[Manifest]) -> list[str]:
    sources = [m.source for m in manifests if isinstance(m.object, Node) and "pods" not in m.object.status.allocatable]
    if not sources:
        return []
    others = f" and {len(sources) - 1:,} more" if len(sources) > 1 else ""
    return [f"{sources[0]}{others}: a Node without status.allocatable.pods can hold no pod; 110 is usual"]
