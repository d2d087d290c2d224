"""From paths to objects: read, decode, refuse, then name and copy."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from moorage.model import controllers
from moorage.model.cluster import Node
from moorage.model.duration import parse_duration
from moorage.model.errors import BadInput
from moorage.model.manifests import limits, naming
from moorage.model.manifests.decoding import decode
from moorage.model.manifests.documents import Document, read_documents
from moorage.model.manifests.kinds import KINDS, struct_for, upgraded
from moorage.model.manifests.problems import FieldError, described, shown
from moorage.model.manifests.refusals import unsupported_document, unsupported_object
from moorage.model.meta import Object, ObjectMeta, qualified
from moorage.model.names import API_VERSION, SIMULATE_SUBMIT, queueing_label
from moorage.model.pods import Pod
from moorage.model.terms import read_terms

_NOT_APPLIED = {
    ("v1", "ResourceQuota"): "a ResourceQuota is not applied, so pods that it would refuse are scheduled",
    (API_VERSION, "Configuration"): "not applied unless it is given with --config",
    ("kubescheduler.config.k8s.io/v1", "KubeSchedulerConfiguration"): "not applied unless it is given with --config",
}


@dataclass(frozen=True, slots=True)
class Manifest:
    object: Object
    # Such as "a.yaml, Pod default/web".
    source: str
    # Seconds from the start of a simulation.
    submit: float = 0.0


@dataclass(frozen=True, slots=True)
class Manifests:
    # In file order.
    objects: list[Manifest]
    # What was dropped as unsupported, and warnings.
    skipped: list[str]


class _Written(NamedTuple):
    """An object as it stands in its file. Nothing is copied until all are known to be within the limits."""

    object: Object
    file: str
    source: str
    copies: int | None


class _Unsupported(Exception):
    pass


def load(paths: Sequence[str], *, skip_unsupported: bool = False) -> Manifests:
    """Raises BadInput, naming the file, the object and the field."""
    written: list[_Written] = []
    skipped: list[str] = []
    total = 0
    with _collector_paused():
        for document in _documents(paths, skipped):
            try:
                if item := _object(document, skipped):
                    copies = naming.copy_count(item)
                    total += (1 + _pods_asked(item)) * (1 if copies is None else copies)
                    if total > limits.OBJECTS:
                        raise FieldError(f"with copies and replicas, passes the limit of {limits.OBJECTS:,} objects")
                    written.append(_Written(item, document.file, document.source, copies))
            except FieldError as error:
                raise BadInput(f"{_heading(document)}: {error}") from None
            except _Unsupported as reason:
                if not skip_unsupported:
                    raise BadInput(f"{_heading(document)}: {reason}; --skip-unsupported leaves it out") from None
                skipped.append(f"{_heading(document)}: skipped: {reason}")
        _check_pod_groups(written)
        objects = list(_manifests(written))
    return Manifests(objects, skipped + _podless_nodes(objects))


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


def _documents(paths: Sequence[str], warnings: list[str]) -> Iterator[Document]:
    for path in paths:
        document = None
        for document in read_documents(path):
            yield document
        if document is None:
            warnings.append(f"{'standard input' if path == '-' else shown(path)}: holds no objects")


def _object(document: Document, warnings: list[str]) -> Object | None:
    content = document.content
    for field in ("kind", "apiVersion"):
        value = content.get(field)
        if not value or not isinstance(value, str):
            raise FieldError(f"expected text, got {described(value)}" if value else "is required", field)
    kind = struct_for(content["apiVersion"], content["kind"])
    if reason := unsupported_document(content):
        raise _Unsupported(reason)
    if kind is None:
        if warning := _NOT_APPLIED.get((content["apiVersion"], content["kind"])):
            warnings.append(f"{_heading(document)}: {warning}")
        return None
    item = naming.in_namespace(decode(upgraded(content), kind))
    if reason := unsupported_object(item):
        raise _Unsupported(reason)
    if isinstance(item, controllers.CronJob) and _queue(item.metadata) and not _queue(item.spec.job_template.metadata):
        warnings.append(f"{_heading(document)}: its Jobs join no queue; the label belongs in spec.jobTemplate.metadata")
    return item


def _queue(metadata: ObjectMeta) -> str:
    return queueing_label(metadata.labels, "queue-name", kueue=True)


def _check_pod_groups(written: list[_Written]) -> None:
    first: dict[tuple[str, str], tuple[str, int, str]] = {}
    for pod, _, source, _ in written:
        # A cluster may hold a group whose members disagree, and its dump must still load.
        if not isinstance(pod, Pod) or pod.metadata.uid or not (queue := _queue(pod.metadata)):
            continue
        terms = read_terms(pod.metadata, kueue=True)
        if group := terms["group"]:
            *agreed, where = first.setdefault((pod.metadata.namespace, group), (queue, terms["group_size"], source))
            if agreed != [queue, terms["group_size"]]:
                problem = f"queue-name and pod-group-total-count must be those of its member at {where}"
                raise BadInput(f"{source}, pod group {group}: {problem}")


def _heading(document: Document) -> str:
    """Names a document that may be wrong in any way."""
    kind, metadata = document.content.get("kind"), document.content.get("metadata")
    given = {key: value for key, value in metadata.items() if type(value) is str} if isinstance(metadata, dict) else {}
    kind = kind if isinstance(kind, str) else ""
    name = given.get("name") or given.get("generateName", "")
    namespace = given.get("namespace") or ("default" if kind in KINDS and KINDS[kind].namespaced else "")
    title = f"{kind} {name and qualified(namespace, name)}".strip()
    return f"{document.source}, {shown(title)}" if title else document.source


def _pods_asked(item: Object) -> int:
    match item:
        case controllers.Job():
            count, path = _job_pods(item.spec, "spec")
        case controllers.CronJob():
            count, path = _job_pods(item.spec.job_template.spec, "spec", "jobTemplate", "spec")
        case (
            controllers.Deployment()
            | controllers.ReplicaSet()
            | controllers.StatefulSet()
            | controllers.ReplicationController()
        ):
            count, path = item.spec.replicas, ("spec", "replicas")
        case _:
            return 0
    if count > limits.COPIES:
        raise FieldError(f"{count:,} is above the limit of {limits.COPIES:,}", *path)
    return count


def _job_pods(spec: controllers.JobSpec, *path: str) -> tuple[int, tuple[str, ...]]:
    if spec.completions is None:
        return spec.parallelism, (*path, "parallelism")
    return spec.completions, (*path, "completions")


def _manifests(written: list[_Written]) -> Iterator[Manifest]:
    generator = naming.NameGenerator({naming.identity(entry.object) for entry in written})
    sources: dict[naming.Identity, str] = {}
    uids: dict[str, str] = {}
    for original, file, source, copies in written:
        submit = parse_duration(original.metadata.annotations.get(SIMULATE_SUBMIT, "0"))
        named = original if original.metadata.name else generator.named(original)
        for item in (named,) if copies is None else naming.copies(named, copies):
            identity, uid = naming.identity(item), item.metadata.uid
            if identity in sources:
                raise BadInput(f"{source}, {item.ref}: metadata.name: duplicate of the object at {sources[identity]}")
            if uid in uids:
                raise BadInput(f"{source}, {item.ref}: metadata.uid: duplicate of the uid at {uids[uid]}; remove it")
            sources[identity] = source
            if uid:
                uids[uid] = source
            yield Manifest(naming.labelled(item), f"{file}, {item.ref}", submit)


def _podless_nodes(manifests: list[Manifest]) -> list[str]:
    sources = [m.source for m in manifests if isinstance(m.object, Node) and "pods" not in m.object.status.allocatable]
    if not sources:
        return []
    others = f" and {len(sources) - 1:,} more" if len(sources) > 1 else ""
    return [f"{sources[0]}{others}: a Node without status.allocatable.pods can hold no pod; 110 is usual"]
