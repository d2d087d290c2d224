"""From one document to its object, or to the reason why it is wrong or unsupported."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec

from moorage.manifests import openfaas
from moorage.manifests.documents import Document, read_documents
from moorage.manifests.operated import OperatorKinds
from moorage.manifests.passed_over import not_applied
from moorage.manifests.running_pods import node_of
from moorage.model.adapters import built_in_adapters
from moorage.model.cluster import Node
from moorage.model.controllers import CronJob
from moorage.model.errors import BadInput
from moorage.model.meta import Object, part_of, qualified
from moorage.model.profiles import PROFILE
from moorage.rules.decoding import decode
from moorage.rules.errors import FieldError, UnknownValue, Unsupported, described, shown
from moorage.rules.known_kinds import KINDS, struct_for, upgraded
from moorage.rules.salvage import SALVAGED, salvage
from moorage.rules.validation import checked_object, kind_faults, misplaced_annotation


def documents(paths: Sequence[str], warnings: list[str]) -> Iterator[Document]:
    for path in paths:
        document = None
        for document in read_documents(path):
            yield document
        if document is None:
            warnings.append(f"{'standard input' if path == '-' else shown(path)}: holds no objects")


@contextmanager
def located(document: Document, warnings: list[str], *, skip_unsupported: bool) -> Iterator[None]:
    """Turns a fault of `document` into BadInput, or a warning, that says where it is."""
    try:
        yield
    except FieldError as error:
        raise BadInput(f"{heading(document)}: {error}") from None
    except Unsupported as reason:
        if not skip_unsupported:
            raise BadInput(f"{heading(document)}: {reason}; --skip-unsupported leaves it out") from None
        warnings.append(skipped_for(document, str(reason)))


def skipped_for(document: Document, reason: str) -> str:
    room = f"; it still takes its room on node {shown(node)}" if (node := node_of(document.content)) else ""
    return f"{heading(document)}: skipped: {reason}{room}"


def identify(document: Document) -> tuple[str, str]:
    """Its apiVersion and kind."""
    content = document.content
    for field in ("kind", "apiVersion"):
        value = content.get(field)
        if not value or not isinstance(value, str):
            raise FieldError(f"expected text, got {described(value)}" if value else "is required", field)
    return content["apiVersion"], content["kind"]


def checked(document: Document, warnings: list[str], operators: OperatorKinds | None = None) -> Object | None:
    """None for a kind that is not loaded. By default, operators' kinds are the built-in ones."""
    content = document.content
    kind = struct_for(*identify(document))
    if openfaas.is_profile(content):
        return openfaas.checked_profile(content)
    if kind is None:
        if operated := (operators or OperatorKinds()).checked(content):
            return operated
        for fault in kind_faults(content["apiVersion"], content["kind"], content, kueue=True):
            raise fault
        if warning := not_applied(content):
            warnings.append(f"{heading(document)}: {warning}")
        return None
    try:
        item = checked_object(upgraded(content), kind)
    except UnknownValue as error:
        item = _from_newer_cluster(document, kind, error, warnings)
    if PROFILE in item.metadata.annotations or kind is CronJob:
        warnings += (f"{heading(document)}: {warning}" for warning in misplaced_annotation(content))
    return item


def _from_newer_cluster(document: Document, kind: type[Object], error: UnknownValue, warnings: list[str]) -> Object:
    """Reads a dumped object as it would be read in its cluster. In any other, the unknown value is a mistake.

    The document is left with only what could be read, so that a running pod can still be given its room.
    """
    content = document.content
    dumped = part_of(content, "metadata").get("uid") or node_of(content)
    if not (dumped and kind in SALVAGED and (salvaged := salvage(content, kind, str(error)))):
        raise error
    content |= msgspec.json.decode(msgspec.json.encode(salvaged))
    if kind is not Node:
        return checked_object(content, kind)
    warnings.append(f"{heading(document)}: no pod is placed on it: {error}")
    return decode(content, kind)


def heading(document: Document) -> str:
    """Names a document that may be wrong in any way."""
    kind, metadata = document.content.get("kind"), document.content.get("metadata")
    given = {key: value for key, value in metadata.items() if type(value) is str} if isinstance(metadata, dict) else {}
    kind = kind if isinstance(kind, str) else ""
    name = given.get("name") or given.get("generateName", "")
    namespaced = KINDS[kind].namespaced if kind in KINDS else any(each.kind == kind for each in built_in_adapters())
    namespace = given.get("namespace") or ("default" if namespaced else "")
    title = f"{kind} {name and qualified(namespace, name)}".strip()
    return f"{document.source}, {shown(title)}" if title else document.source
