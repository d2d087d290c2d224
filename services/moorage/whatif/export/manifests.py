"""Makes the manifests that replay a Timeline, and lists what they have to leave out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from math import ceil
from typing import Any

import msgspec
from msgspec.structs import replace

from moorage.events import audit
from moorage.events.admissions import Stamp
from moorage.kinds.job import JOB_POD_SET
from moorage.manifests.running_pods import node_of, stand_in
from moorage.model import names
from moorage.model.controllers import Job
from moorage.model.meta import ObjectMeta, OwnerReference
from moorage.model.names import JOB_NAMES
from moorage.model.pods import Pod
from moorage.model.queues import FlavorSpec
from moorage.rules.timing import UNSTATED
from moorage.rules.unsupported import LARGEST_GANG
from moorage.rules.validation import is_accepted
from moorage.simulator.cluster.pods import COMPLETION_INDEX
from moorage.whatif.export import work
from moorage.whatif.export.runtimes import Completion, completions, shutdown_seconds
from moorage.whatif.export.timeline import Lifetime, Timeline

Document = dict[str, Any]

_VOLUMES = "volumes are not in history, so these are exported without theirs"
_UNSUPPORTED = "these were refused as unsupported, and are left out"
_FOREIGN = "another scheduler placed the pods of these Jobs, and in a simulation Moorage does"
_UNFINISHED = "these have not finished, so they run for ever, or for --default-runtime"
_RENAMED = "these had the name of an earlier one, and are renamed"


def duration(seconds: float) -> str:
    return f"{max(seconds, 0):.3f}".rstrip("0").rstrip(".") + "s"


class Export:
    def __init__(self, timeline: Timeline) -> None:
        timeline.close()
        timeline.find_orphans()
        self._timeline = timeline
        self._start = timeline.start
        # For each message about something that could not be exported, the Jobs and pods that it concerns.
        self.losses: defaultdict[str, list[str]] = defaultdict(list)
        self._flavors = {
            name: msgspec.convert(manifest["spec"], FlavorSpec) for name, manifest in self._firsts("ResourceFlavor")
        }
        self._node_labels = {name: manifest["metadata"]["labels"] for name, manifest in self._firsts("Node")}
        self._names = {_named(life.name) for life in timeline.lives.values()}
        self._used: set[str] = set()
        self._stamps: dict[str, Stamp | None] = {}

    def documents(self) -> Iterator[Document]:
        """Yields cluster objects, then Jobs and pods in order of arrival. `losses` is complete only at the end."""
        for versions in self._timeline.objects.values():
            yield from self._versions(versions)
        lives = filter(self._is_exported, self._timeline.lives.values())
        for life in sorted(lives, key=lambda each: (self._origin(each), *_queue_order(each.requests[0][1]))):
            made = self._job(life) if life.name.kind == "Job" else self._pod(life)
            if any(request.shape.unsupported for _, request in life.requests):
                yield from self._supported(made)
            else:
                yield from map(_plain, made)

    def _supported(self, made: Iterable[Job | Pod]) -> Iterator[Document]:
        """Leaves out what the loader would refuse, except that a running pod must still take its room."""
        for each in made:
            if is_accepted(document := _plain(each), type(each)):
                yield document
            elif node_of(document):
                yield stand_in(document)
            else:
                self.losses[_UNSUPPORTED].append(str(each.ref))

    def _firsts(self, kind: str) -> Iterator[tuple[str, Document]]:
        for (its_kind, _, name), versions in self._timeline.objects.items():
            if its_kind == kind and versions and (manifest := versions[0][1]):
                yield name, manifest

    def _versions(self, versions: Sequence[tuple[float, Document | None]]) -> Iterator[Document]:
        for index, (at, manifest) in enumerate(versions):
            if manifest is None:
                continue
            gone = next((then for then, following in versions[index + 1 : index + 2] if following is None), None)
            annotations = manifest["metadata"].get("annotations", {}) | self._timing(at, gone, update=index > 0)
            metadata = manifest["metadata"] | {"annotations": annotations}
            if at == self._start:
                # This timestamp sets the simulation's time 0.
                metadata["creationTimestamp"] = msgspec.to_builtins(work.timestamp(at))
            yield manifest | {"metadata": {key: value for key, value in metadata.items() if value}}

    def _timing(self, at: float, gone: float | None, *, update: bool) -> dict[str, str]:
        timing = {}
        if update or at > self._start:
            timing[names.SIMULATE_UPDATE if update else names.SIMULATE_SUBMIT] = duration(at - self._start)
        if gone is not None:
            timing[names.SIMULATE_DELETE] = duration(gone - self._start)
        return timing

    def _origin(self, life: Lifetime) -> float:
        """When the Job or pod enters the simulation. Another scheduler's pod enters only once it is bound."""
        foreign = life.bound if life.requests[0][1].other_scheduler else None
        found = self._timeline.found_admitted.get(life.workload)
        return max(self._start, life.seen, foreign or 0, found or 0)

    def _is_exported(self, life: Lifetime) -> bool:
        of_job = life.name.uid != life.workload and life.workload in self._timeline.lives
        if of_job or not life.requests or (origin := self._origin(life)) > self._timeline.until:
            return False
        request = life.requests[-1][1]
        if life.end is not None and life.end <= origin:
            return False
        if life.name.kind == "Pod" and request.other_scheduler and not life.node:
            return False
        if work.is_refused(request) and not (life.node or life.workload in self._timeline.admissions):
            self.losses[_UNSUPPORTED].append(_named(life.name))
            return False
        return True

    def _admission_at_origin(self, life: Lifetime) -> tuple[str, audit.Quota] | None:
        """The ClusterQueue and quota of a workload that is already admitted when it enters the simulation."""
        found = self._timeline.found_admitted.get(life.workload)
        admissions = self._timeline.admissions.get(life.workload, ())
        return next((admission for at, admission in reversed(admissions) if at < self._start or at == found), None)

    def _is_running(self, pod: Lifetime, origin: float) -> bool:
        if pod.bound is None or (pod.end is not None and pod.end <= origin):
            return False
        return pod.bound < self._start or (pod.bound <= origin and (pod.found_bound or pod.bound < origin))

    def _requests(self, life: Lifetime) -> list[tuple[float, audit.Request]]:
        """The request as of entering the simulation, and then each later version, with their times."""
        origin = self._origin(life)
        requests = list({max(at, origin): request for at, request in life.requests}.items())
        if requests[0][1].shape.volume_claims or requests[0][1].shape.disks:
            self.losses[_VOLUMES].append(_named(life.name))
        return requests

    def _name(self, life: Lifetime) -> audit.Name:
        """A name that no earlier Job or pod has. Two that used one name in turn might overlap under another policy."""
        name = life.name
        if _named(name) in self._used:
            others = (replace(name, name=f"{name.name[:55].rstrip('.')}-{number}") for number in count(2))
            name = next(each for each in others if _named(each) not in self._names)
            self.losses[_RENAMED].append(_named(name))
        self._names.add(_named(name))
        self._used.add(_named(name))
        return name

    def _dated(
        self, life: Lifetime, versions: dict[float, work.WithMetadata], annotations: dict[str, str], gone: float | None
    ) -> Iterator[work.WithMetadata]:
        """Each version with `annotations`, and with those that tell the simulator when it appears and is deleted."""
        created = life.requests[0][1].created_at
        older = created if created.timestamp() <= self._start else None
        for index, (at, version) in enumerate(versions.items()):
            timing = self._timing(at, gone if index == len(versions) - 1 else None, update=index > 0)
            dated = replace(version, metadata=replace(version.metadata, creation_timestamp=older))
            yield work.annotated(dated, annotations | timing)

    def _pod(self, life: Lifetime) -> Iterator[Pod]:
        requests, name, origin = self._requests(life), self._name(life), self._origin(life)
        first, request = requests[0]
        shutdown = shutdown_seconds([life])
        grace = request.grace_seconds if shutdown is None else _whole(shutdown)
        pods = {at: work.pod_of(name, each, grace) for at, each in requests}
        gone, annotations = None, {}
        if life.end is None:
            if not request.shape.owner or request.shape.owner.startswith("Job/"):
                self.losses[_UNFINISHED].append(_named(name))
        elif life.bound is not None and life.outcome != "Deleted" and shutdown is None:
            since = origin if life.found_bound else max(life.bound, origin)
            annotations[names.SIMULATE_RUNTIME] = duration(life.end - since)
        else:
            # The pod must outlast the instant of its eviction, or the replay would have nothing to evict.
            gone = life.end + (0.001 if shutdown == 0 else 0)
        if request.other_scheduler or self._is_running(life, origin):
            # A later startTime would move time 0.
            pods[first] = work.on_node(pods[first], life.node, life.bound if (life.bound or 0) < self._start else None)
            if stamp := self._pod_stamp(life):
                pods[first] = work.stamped(pods[first], replace(stamp, uid=life.name.uid))
        yield from self._dated(life, pods, annotations, gone)

    def _pod_stamp(self, life: Lifetime) -> Stamp | None:
        """The admission stamp of a pod that is already running. All pods of a group share one."""
        if life.workload not in self._stamps and (admission := self._admission_at_origin(life)):
            queue, quota = admission
            members = [
                (work.pod_of(each.name, request, 0), request.shape, self._node_labels.get(each.node, {}))
                for each in self._timeline.pods[life.workload]
                if each.requests and self._is_running(each, self._origin(life))
                for request in (each.requests[0][1],)
            ]
            grants = tuple(work.pod_grants(members, quota, self._flavors))
            self._stamps[life.workload] = Stamp("", quota.attempt, queue, quota.admitted_at.timestamp(), grants)
        return self._stamps.get(life.workload)

    def _job(self, life: Lifetime) -> Iterator[Job | Pod]:
        requests, name, origin = self._requests(life), self._name(life), self._origin(life)
        (first, request), admission = requests[0], self._admission_at_origin(life)
        pods = self._timeline.pods[life.workload]
        granted = [(at, each[1].pods) for at, each in self._timeline.admissions[life.workload] if each]
        found = life.workload in self._timeline.found_admitted
        every = completions(life, pods, granted, from_its_start=not found)
        left = [each for each in every if not (each.done and (each.runs[-1].stop or 0) <= origin)]
        if every and not left and life.end is not None:
            return
        size = admission[1].pods if admission else 1 if len(left) < len(every) else request.pods
        # A Job that succeeded with fewer pods than it asked for must be a work queue, which sets no `completions`.
        total = None if life.outcome == "Succeeded" and 0 < len(left) < size else max(len(left), size)
        shutdown = shutdown_seconds(pods)
        stated = next((pod.requests[0][1] for pod in pods if pod.requests), request)
        grace = stated.grace_seconds if shutdown is None else _whole(shutdown)
        group_size = min(stated.terms.group_size or max(size, 1), LARGEST_GANG)
        jobs = {at: work.job_of(name, each, total, grace, group_size) for at, each in requests}
        if admission:
            queue, quota = admission
            grant = work.grant_of(JOB_POD_SET, quota.pods, request.shape, quota.shares, self._flavors)
            stamp = Stamp(name.uid, quota.attempt, queue, quota.admitted_at.timestamp(), (grant,))
            jobs[first] = work.started(jobs[first], stamp)
        if life.end is None:
            self.losses[_UNFINISHED].append(_named(name))
        if request.other_scheduler:
            self.losses[_FOREIGN].append(_named(name))
        resumes = any(each.resumed for each in left)
        runtimes = [each.runtime(origin, resumes=resumes) for each in left]
        runtimes += [None] * ((total or 0) - len(left))
        # A Job with an unknown runtime would never end in the replay, so it is deleted at the time when it ended.
        gone = life.end if life.outcome == "Deleted" or None in runtimes else None
        orphaning = {names.SIMULATE_ORPHAN: "true"} if life.left_orphans else {}
        yield from self._dated(life, jobs, _runtime_annotations(runtimes, resumes=resumes) | orphaning, gone)
        if admission:
            yield from self._running_pods(jobs[first], left, origin, resumes=resumes)

    def _running_pods(self, job: Job, left: Sequence[Completion], origin: float, *, resumes: bool) -> Iterator[Pod]:
        own, template = job.metadata, job.spec.template
        owner = OwnerReference("Job", own.name, job.api_version, own.uid, True)
        labels = template.metadata.labels | dict.fromkeys(JOB_NAMES, own.name)
        for index, completion in enumerate(left):
            for run in completion.runs:
                if not self._is_running(run.pod, origin) or (run.stop is not None and run.stop < origin):
                    continue
                annotations = template.metadata.annotations | self._timing(origin, None, update=False)
                annotations[COMPLETION_INDEX] = str(index)
                if (runtime := completion.runtime(origin, resumes=resumes)) is not None:
                    annotations[names.SIMULATE_RUNTIME] = duration(runtime - (0 if resumes else origin - run.start))
                name = self._name(run.pod)
                metadata = ObjectMeta(name.name, namespace=name.namespace, uid=name.uid, owner_references=(owner,))
                pod = Pod(metadata=replace(metadata, labels=labels, annotations=annotations), spec=template.spec)
                yield work.on_node(pod, run.pod.node, run.start if run.start < self._start else None)


def _runtime_annotations(runtimes: Sequence[float | None], *, resumes: bool) -> dict[str, str]:
    texts = [UNSTATED if each is None else duration(each) for each in runtimes]
    annotations = {names.SIMULATE_RESUME: "true"} if resumes else {}
    if len(set(texts)) > 1:
        annotations[names.SIMULATE_RUNTIMES] = ",".join(texts)
    elif texts and texts[0] != UNSTATED:
        annotations[names.SIMULATE_RUNTIME] = texts[0]
    return annotations


def _whole(seconds: float) -> int:
    """Rounds up, since a grace period is in whole seconds."""
    return ceil(round(seconds, 2))


def _queue_order(request: audit.Request) -> tuple[float, int]:
    return request.created_at.timestamp(), request.arrival


def _named(name: audit.Name) -> str:
    return f"{name.kind} {name.namespace}/{name.name}"


def _plain(item: Job | Pod) -> Document:
    fields = msgspec.json.decode(msgspec.json.encode(item), type=Document)
    return {"apiVersion": item.api_version, "kind": type(item).__name__} | fields
