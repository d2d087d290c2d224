"""What the export of every kind of work needs: its name, its times, and its state as the period begins."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from math import ceil
from typing import Any

import msgspec
from msgspec.structs import replace

from moorage.events import audit
from moorage.model import names
from moorage.model.meta import Object
from moorage.model.pods import Pod
from moorage.model.queues import FlavorSpec
from moorage.rules.timing import UNSTATED
from moorage.whatif.export import work
from moorage.whatif.export.resource_claims import ResourceClaims
from moorage.whatif.export.timeline import Lifetime, Timeline

Document = dict[str, Any]

_VOLUMES = "volumes are not in history, so these are exported without theirs"
_DEVICES = "history does not say which devices these running pods had, so they hold none"
UNSUPPORTED = "these were refused as unsupported, and are left out"
UNFINISHED = "these have not finished, so they run for ever, or for --default-runtime"
_RENAMED = "these had the name of an earlier one, and are renamed"


def duration(seconds: float) -> str:
    return f"{max(seconds, 0):.3f}".rstrip("0").rstrip(".") + "s"


class Period:
    def __init__(self, timeline: Timeline) -> None:
        timeline.close()
        timeline.find_orphans()
        self.timeline = timeline
        self.start = timeline.start
        # For each message about something that could not be exported, the Jobs and pods that it concerns.
        self.losses: defaultdict[str, list[str]] = defaultdict(list)
        self.flavors = {
            name: msgspec.convert(manifest["spec"], FlavorSpec) for name, manifest in self._firsts("ResourceFlavor")
        }
        self.node_labels = {name: manifest["metadata"]["labels"] for name, manifest in self._firsts("Node")}
        self.claims = ResourceClaims()
        self._names = {named(life.name) for life in timeline.lives.values()}
        self._used: set[str] = set()
        # For each name that is reused, the suffixes that have not been tried yet.
        self._numbers = defaultdict[str, Iterator[int]](lambda: count(2))

    def _firsts(self, kind: str) -> Iterator[tuple[str, Document]]:
        for (its_kind, _, name), versions in self.timeline.objects.items():
            if its_kind == kind and versions and (manifest := versions[0][1]):
                yield name, manifest

    def timing(self, at: float, gone: float | None, *, update: bool) -> dict[str, str]:
        timing = {}
        if update or at > self.start:
            timing[names.SIMULATE_UPDATE if update else names.SIMULATE_SUBMIT] = duration(at - self.start)
        if gone is not None:
            timing[names.SIMULATE_DELETE] = duration(gone - self.start)
        return timing

    def origin(self, life: Lifetime) -> float:
        """When the Job or pod enters the simulation. Another scheduler's pod enters only once it is bound."""
        foreign = life.bound if life.requests[0][1].other_scheduler else None
        found = self.timeline.found_admitted.get(life.workload)
        return max(self.start, life.seen, foreign or 0, found or 0)

    def admission_at_origin(self, life: Lifetime) -> tuple[str, audit.Quota] | None:
        """The ClusterQueue and quota of a workload that is already admitted when it enters the simulation."""
        found = self.timeline.found_admitted.get(life.workload)
        admissions = self.timeline.admissions.get(life.workload, ())
        return next((admission for at, admission in reversed(admissions) if at < self.start or at == found), None)

    def is_running(self, pod: Lifetime, origin: float) -> bool:
        if pod.bound is None or (pod.end is not None and pod.end <= origin):
            return False
        return pod.bound < self.start or (pod.bound <= origin and (pod.found_bound or pod.bound < origin))

    def requests(self, life: Lifetime) -> list[tuple[float, audit.Request]]:
        """The request as of entering the simulation, and then each later version, with their times."""
        origin = self.origin(life)
        requests = list({max(at, origin): self.claims.noted(request) for at, request in life.requests}.items())
        shapes = [requests[0][1].shape, *(each.shape for each in requests[0][1].pod_sets)]
        if any(shape.volume_claims or shape.disks for shape in shapes):
            self.losses[_VOLUMES].append(named(life.name))
        return requests

    def name(self, life: Lifetime, name: audit.Name | None = None) -> audit.Name:
        """A name that no earlier Job or pod has. Two that used one name in turn might overlap under another policy."""
        name = name or life.name
        if named(name) in self._used:
            numbers = self._numbers[named(name)]
            others = (replace(name, name=f"{name.name[:55].rstrip('.')}-{number}") for number in numbers)
            name = next(each for each in others if named(each) not in self._names)
            self.losses[_RENAMED].append(named(name))
        self._names.add(named(name))
        self._used.add(named(name))
        return name

    def with_devices(self, made: Iterable[Object]) -> Iterator[Object]:
        """Adds the resource claims of the pods that are on their nodes already."""
        for item in made:
            if isinstance(item, Pod) and item.spec.node_name and (life := self.timeline.lives.get(item.metadata.uid)):
                if item.spec.resource_claims and not life.devices:
                    self.losses[_DEVICES].append(named(life.name))
                pod, claims = self.claims.held_by(item, life.devices)
                yield from (*claims, pod)
            else:
                yield item

    def dated(
        self, life: Lifetime, versions: dict[float, work.WithMetadata], annotations: dict[str, str], gone: float | None
    ) -> Iterator[work.WithMetadata]:
        """Each version with `annotations`, and with those that tell the simulator when it appears and is deleted."""
        created = life.requests[0][1].created_at
        older = created if created.timestamp() <= self.start else None
        for index, (at, version) in enumerate(versions.items()):
            timing = self.timing(at, gone if index == len(versions) - 1 else None, update=index > 0)
            dated = replace(version, metadata=replace(version.metadata, creation_timestamp=older))
            yield work.annotated(dated, annotations | timing)


def runtime_annotations(runtimes: Sequence[float | None], *, resumes: bool) -> dict[str, str]:
    texts = [UNSTATED if each is None else duration(each) for each in runtimes]
    annotations = {names.SIMULATE_RESUME: "true"} if resumes else {}
    if len(set(texts)) > 1:
        annotations[names.SIMULATE_RUNTIMES] = ",".join(texts)
    elif texts and texts[0] != UNSTATED:
        annotations[names.SIMULATE_RUNTIME] = texts[0]
    return annotations


def whole(seconds: float) -> int:
    """Rounds up, since a grace period is in whole seconds."""
    return ceil(round(seconds, 2))


def named(name: audit.Name) -> str:
    return f"{name.kind} {name.namespace}/{name.name}"


def plain(item: Object) -> Document:
    fields = msgspec.json.decode(msgspec.json.encode(item), type=Document)
    return {"apiVersion": item.api_version, "kind": type(item).__name__} | fields
