"""Which objects cannot work once others have been left out."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from moorage.manifests import openfaas
from moorage.manifests.kueue_labels import holds_pods
from moorage.manifests.passed_over import Key, key_of
from moorage.model.meta import Json, part_of, qualified
from moorage.model.names import GROUP, KUEUE_GROUP, queueing_label
from moorage.model.profiles import named_profiles
from moorage.rules.errors import shown
from moorage.rules.known_kinds import is_operators


def identity_of(content: Json) -> Key | None:
    """The key by which others name it. None unless it is of Moorage's kinds, in any spelling."""
    kind, group = content["kind"], content["apiVersion"].partition("/")[0]
    if openfaas.is_profile(content):
        kind = "PlacementProfile"
    elif group not in (GROUP, KUEUE_GROUP):
        return None
    namespace, _, name = key_of(content)
    return namespace if kind == "LocalQueue" else "", kind, name


def dependents(objects: Sequence[Json], left_out: Iterable[Key]) -> dict[int, str]:
    """By index, the converted objects that name one that was left out, directly or through others, and which one."""
    # Another version of the object may have been kept.
    kept = set(map(identity_of, objects))
    missing = deque(key for key in left_out if key not in kept)
    if not missing:
        return {}
    naming: defaultdict[Key, list[int]] = defaultdict(list)
    for index, content in enumerate(objects):
        for key in _named_by(content):
            naming[key].append(index)
    found: dict[int, str] = {}
    while missing:
        namespace, kind, name = key = missing.popleft()
        for index in naming.pop(key, ()):
            found.setdefault(index, shown(f"{kind} {qualified(namespace, name)}"))
            missing += filter(None, [identity_of(objects[index])])
    return found


def _named_by(content: Json) -> Iterator[Key]:
    if identity_of(content) is None:
        # An operator's object may be in a queue and have no template, as a TrainJob does.
        yield from _named_by_work(content, key_of(content)[0], is_work=is_operators(content["apiVersion"]))
        return
    spec = part_of(content, "spec")
    named = {"clusterQueue": "ClusterQueue", "cohortName": "Cohort", "parentName": "Cohort", "topologyName": "Topology"}
    for field, kind in named.items():
        if spec.get(field):
            yield "", kind, spec[field]
    for group in spec.get("resourceGroups") or ():
        yield from (("", "ResourceFlavor", flavor["name"]) for flavor in group["flavors"])


def _named_by_work(value: Any, namespace: str, *, is_work: bool = False) -> Iterator[Key]:
    """What the labels and annotations name, of each part that is a pod or holds pods."""
    if not (is_work or holds_pods(value)):
        return
    labels = part_of(value, "metadata", "labels")
    if queue := queueing_label(labels, "queue-name", kueue=False):
        yield namespace, "LocalQueue", str(queue)
        yield "", "WorkloadPriorityClass", str(queueing_label(labels, "priority-class", kueue=False))
    annotations = {key: str(text) for key, text in part_of(value, "metadata", "annotations").items()}
    yield from (("", "PlacementProfile", name) for name in named_profiles(annotations))
    for part in value.values() if isinstance(value, dict) else value:
        yield from _named_by_work(part, namespace)
