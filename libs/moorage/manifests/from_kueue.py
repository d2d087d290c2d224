"""Kueue's and OpenFaaS's manifests as Moorage's. It works on plain mappings, to keep fields that no struct knows."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from moorage.manifests import openfaas
from moorage.manifests.admission_checks import folded
from moorage.manifests.checking import checked, documents, heading, identify, located, skipped_for
from moorage.manifests.documents import Document
from moorage.manifests.kueue_labels import Relabelling, drop_items
from moorage.manifests.operated import OperatorKinds
from moorage.manifests.passed_over import KUEUE_CONFIGURATION, Key
from moorage.manifests.references import dependents, identity_of
from moorage.manifests.running_pods import node_of, stand_in
from moorage.model.adapters import Adapter
from moorage.model.meta import Json, part_of
from moorage.model.names import API_VERSION, GROUP, KUEUE_GROUP, LAST_APPLIED
from moorage.model.pods import Pod
from moorage.rules.decoding import decode
from moorage.rules.errors import Unsupported
from moorage.rules.known_kinds import is_operators, upgraded
from moorage.rules.validation import check_object, kind_faults

_SERVER_SET = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
)


class Converted(NamedTuple):
    objects: list[Json]
    # What was left out, and what changed that its owner may not expect.
    warnings: list[str]


def convert(
    paths: Sequence[str], *, skip_unsupported: bool = False, adapters: Sequence[Adapter] | None = None
) -> Converted:
    """Raises BadInput, naming the file, the object and the field. By default, the adapters are the built-in ones."""
    operators = OperatorKinds(adapters)
    kept, left_out, warnings = list[Document](), list[Key](), list[str]()
    latest = {entry.position: entry for entry in folded(documents(paths, warnings), warnings)}
    for entry in map(latest.__getitem__, sorted(latest)):
        document, converted = entry.document, None
        with located(document, warnings, skip_unsupported=skip_unsupported):
            entry.check()
            converted = _converted(document, warnings, operators)
        if converted is None and node_of(document.content):
            converted = Relabelling(stand_in(document.content)).result
        if converted is not None:
            kept.append(replace(document, content=converted))
        elif key := identity_of(document.content):
            left_out.append(key)
    # What names an object that is left out could never work, so it goes too.
    needs = dependents([document.content for document in kept], left_out)
    objects = []
    for index, document in enumerate(kept):
        if index in needs:
            warnings.append(skipped_for(document, f"it names {needs[index]}, which is left out"))
        if index not in needs or node_of(document.content):
            objects.append(document.content)
    return Converted(objects, warnings)


def _converted(document: Document, warnings: list[str], operators: OperatorKinds) -> Json | None:
    api_version, kind = identify(document)
    if api_version.startswith(KUEUE_CONFIGURATION):
        raise Unsupported("Kueue's Configuration is not converted; copy its queueing fields into Moorage's")
    if openfaas.is_profile(document.content):
        return _profile(document, warnings)
    if not api_version.startswith(f"{KUEUE_GROUP}/"):
        return _other(document, warnings, operators)
    if kind == "Workload" and part_of(document.content, "metadata").get("ownerReferences"):
        warnings.append(f"{heading(document)}: left out, since Moorage queues its owner directly")
        return None
    return _queue_object(document, warnings)


def _profile(document: Document, warnings: list[str]) -> Json:
    checked(document, warnings)
    if part_of(document.content, "spec").get("strategy"):
        warnings.append(f"{heading(document)}: spec.strategy is left out, since it is a Deployment's and not a pod's")
    return _as_new(openfaas.as_placement_profile(document.content))


def _queue_object(document: Document, warnings: list[str]) -> Json:
    item = checked(document, warnings)
    if item is None:
        raise Unsupported(f"Moorage does not support the kind {document.content['kind']}")
    return _as_new(upgraded(document.content))


def _as_new(content: Json) -> Json:
    metadata = {key: value for key, value in content["metadata"].items() if key not in _SERVER_SET}
    # Only Kueue would ever remove it.
    drop_items(metadata, "finalizers", [f"{KUEUE_GROUP}/resource-in-use"])
    # It describes the old object, and kubectl would compare the new one against it.
    if LAST_APPLIED in (annotations := part_of(metadata, "annotations")):
        metadata["annotations"] = {key: value for key, value in annotations.items() if key != LAST_APPLIED}
        if not metadata["annotations"]:
            del metadata["annotations"]
    kept = {key: value for key, value in content.items() if key != "status"}
    return kept | {"apiVersion": API_VERSION, "metadata": metadata}


def _other(document: Document, warnings: list[str], operators: OperatorKinds) -> Json:
    """An object that has nothing to do with queueing is not even checked."""
    content = document.content
    relabelling = Relabelling(content, is_work=operators.knows(content))
    foreign = is_operators(content["apiVersion"]) and not operators.knows(content)
    for fault in kind_faults(content["apiVersion"], content["kind"], content, kueue=True) if foreign else ():
        raise fault
    if relabelling.result != content or relabelling.queued or content["apiVersion"].startswith(f"{GROUP}/"):
        checked(document, warnings, operators)
    for template in relabelling.queued if foreign else ():
        try:
            check_object(decode({"metadata": {}} | template, Pod))
        except Unsupported as reason:
            raise Unsupported(f"in a pod template, {reason}") from None
    warnings += (f"{heading(document)}: {warning}" for warning in relabelling.warnings)
    return relabelling.result
