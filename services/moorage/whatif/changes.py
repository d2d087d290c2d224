"""Reads the input of `--versus`, and applies it: each object or configuration replaces the one of the same name."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from moorage.config.loading import is_configuration, settings_of
from moorage.manifests import Document, Manifest, Manifests
from moorage.manifests.checking import documents
from moorage.manifests.loading import load_documents
from moorage.model.errors import BadInput
from moorage.model.names import SIMULATE_RESUME, SIMULATE_RUNTIME, SIMULATE_RUNTIMES, SIMULATE_SUBMIT
from moorage.rules.naming import Identity, identity

_RUNNING = (SIMULATE_RUNTIME, SIMULATE_RUNTIMES, SIMULATE_RESUME)


class Changes(NamedTuple):
    manifests: Manifests
    # The configuration documents, by kind.
    configuration: dict[str, Document]


def read_changes(paths: Sequence[str], base: dict[str, Document], *, skip_unsupported: bool) -> Changes:
    """`base` is the first run's configuration. Raises BadInput."""
    objects, warnings = [], list[str]()
    configuration: dict[str, Document] = {}
    for document in documents(paths, warnings):
        if not is_configuration(document):
            objects.append(document)
        elif (first := configuration.setdefault(kind := document.content["kind"], document)) is not document:
            raise BadInput(f"{document.source}: a second {kind}; the first is in {first.source}")
    adapters = settings_of(base | configuration, live=False).adapters
    manifests = load_documents(objects, warnings, skip_unsupported=skip_unsupported, adapters=adapters)
    if not (manifests.objects or manifests.copied or configuration):
        raise BadInput(f"--versus: {', '.join(paths)} has no object or configuration that could change a simulation")
    return Changes(manifests, configuration)


def changed(original: Sequence[Manifest], changes: Manifests) -> tuple[list[Manifest], list[Manifest]]:
    """Returns the second run's input, and the changes that replace nothing and so are added.

    A change replaces every version and every copy of the object with its name. A change that is itself marked as a
    later version is added to them instead.
    """
    pending: defaultdict[Identity, list[Manifest]] = defaultdict(list, {key: [] for key in changes.copied})
    later: list[Manifest] = []
    for change in changes.objects:
        (later if change.update else pending[_written_as(change)]).append(change)
    owners = {identity(change.object): key for key, family in pending.items() for change in family}
    owners |= {key: key for key in pending}
    replaced: defaultdict[Identity, list[Manifest]] = defaultdict(list)
    # A change keeps the position of the object that it replaces, because input order breaks ties.
    places: list[Manifest | Identity] = []
    for each in original:
        key = owners.get(identity(each.object)) or owners.get(_written_as(each))
        if key is None:
            places.append(each)
            continue
        if key not in replaced:
            places.append(key)
        replaced[key].append(each)
    result: list[Manifest] = []
    for place in places:
        if isinstance(place, Manifest):
            result.append(place)
        else:
            versions = sorted(replaced[place], key=lambda version: version.submit)
            result += (_succeeding(change, versions[0], versions[-1]) for change in pending[place])
    new = [change for key, family in pending.items() if key not in replaced for change in family]
    result += map(_undated, (*new, *later))
    known = {identity(each.object) for each in (*original, *new)}
    return result, new + [each for each in later if identity(each.object) not in known]


def _written_as(manifest: Manifest) -> Identity:
    kind, namespace, name = identity(manifest.object)
    return kind, namespace, manifest.copy_of or name


def _succeeding(change: Manifest, first: Manifest, last: Manifest) -> Manifest:
    """The change inherits the submit time, delete time and runtime of what it replaces, unless it sets its own."""
    own, old = change.object.metadata, first.object.metadata
    timed = any(key in own.annotations for key in _RUNNING)
    inherited = {key: old.annotations[key] for key in _RUNNING if key in old.annotations and not timed}
    metadata = replace(own, annotations=inherited | own.annotations, creation_timestamp=old.creation_timestamp)
    return replace(
        change,
        object=replace(change.object, metadata=metadata),
        submit=change.submit if SIMULATE_SUBMIT in own.annotations else first.submit,
        delete=last.delete if change.delete is None else change.delete,
    )


def _undated(change: Manifest) -> Manifest:
    """Drops the creation timestamp. On an object copied from a cluster, it would move the simulation's time 0."""
    metadata = replace(change.object.metadata, creation_timestamp=None)
    return replace(change, object=replace(change.object, metadata=metadata))
