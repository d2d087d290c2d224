"""Makes the manifests that replay a Timeline, and lists what they have to leave out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from moorage.events import audit
from moorage.events.admissions import Stamp
from moorage.kinds.job import JOB_POD_SET
from moorage.manifests.running_pods import node_of, stand_in
from moorage.model import names
from moorage.model.adapters import Adapter, built_in_adapters
from moorage.model.controllers import Job
from moorage.model.meta import Object, ObjectMeta, OwnerReference
from moorage.model.names import COMPLETION_INDEX, JOB_NAMES
from moorage.model.pods import Pod
from moorage.rules.field_validation import DNS_SUBDOMAIN
from moorage.rules.pod_groups import POD_GROUP_LABEL
from moorage.rules.unsupported import LARGEST_GANG
from moorage.rules.validation import is_accepted
from moorage.whatif.export import work
from moorage.whatif.export.accounts import status_of
from moorage.whatif.export.operated import OperatedWork
from moorage.whatif.export.period import (
    UNFINISHED,
    UNSUPPORTED,
    Document,
    Period,
    duration,
    named,
    plain,
    runtime_annotations,
    whole,
)
from moorage.whatif.export.runtimes import Completion, completions, shutdown_seconds
from moorage.whatif.export.timeline import Lifetime, Timeline

_FOREIGN = "another scheduler placed the pods of these Jobs, and in a simulation Moorage does"


class Export:
    def __init__(self, timeline: Timeline, adapters: Sequence[Adapter] | None = None) -> None:
        """By default, the adapters are the built-in ones."""
        self._period = Period(timeline)
        self.losses = self._period.losses
        self._operated = OperatedWork(self._period, built_in_adapters() if adapters is None else adapters)
        self._groups: set[tuple[str, str]] = set()
        self._stamps: dict[str, Stamp | None] = {}

    def documents(self) -> Iterator[Document]:
        """Yields cluster objects, then work in order of arrival. `losses` is complete only at the end."""
        for versions in self._period.timeline.objects.values():
            yield from self._versions(versions)
        lives = list(filter(self._is_exported, self._period.timeline.lives.values()))
        # By the uid of an operator's object, its workload or its replicas.
        operated: defaultdict[str, list[Lifetime]] = defaultdict(list)
        for life in lives:
            if life.name.kind not in ("Job", "Pod"):
                operated[life.object_uid].append(life)
        for life in sorted(lives, key=lambda each: (self._period.origin(each), *_queue_order(each.requests[0][1]))):
            if life.name.kind not in ("Job", "Pod"):
                if family := operated.pop(life.object_uid, None):
                    yield from map(plain, self._period.with_devices(self._operated.objects(family)))
                continue
            yield from self._pod_group(life)
            made = self._period.with_devices(self._job(life) if life.name.kind == "Job" else self._pod(life))
            if any(request.shape.unsupported for _, request in life.requests):
                yield from self._supported(made)
            else:
                yield from map(plain, made)
        yield from map(plain, self._period.claims.shared_objects())

    def _pod_group(self, life: Lifetime) -> Iterator[Document]:
        """The PodGroup that a pod names, if it is the first to."""
        request = life.requests[0][1]
        key = life.name.namespace, request.shape.labels.get(POD_GROUP_LABEL, "")
        if key not in self._groups and DNS_SUBDOMAIN.fullmatch(key[1]):
            self._groups.add(key)
            yield plain(work.pod_group_of(*key, request))

    def _supported(self, made: Iterable[Object]) -> Iterator[Document]:
        """Leaves out what the loader would refuse, except that a running pod must still take its room."""
        for each in made:
            if is_accepted(document := plain(each), type(each)):
                yield document
            elif node_of(document):
                yield stand_in(document)
            else:
                self.losses[UNSUPPORTED].append(str(each.ref))

    def _versions(self, versions: Sequence[tuple[float, Document | None]]) -> Iterator[Document]:
        for index, (at, manifest) in enumerate(versions):
            if manifest is None:
                continue
            gone = next((then for then, following in versions[index + 1 : index + 2] if following is None), None)
            annotations = manifest["metadata"].get("annotations", {}) | self._period.timing(at, gone, update=index > 0)
            metadata = manifest["metadata"] | {"annotations": annotations}
            if at == self._period.start:
                # This timestamp sets the simulation's time 0.
                metadata["creationTimestamp"] = msgspec.to_builtins(work.timestamp(at))
                if manifest["kind"] == "ClusterQueue":
                    manifest = manifest | status_of(self._period.timeline.used[metadata["name"]].values())
            yield manifest | {"metadata": {key: value for key, value in metadata.items() if value}}

    def _is_exported(self, life: Lifetime) -> bool:
        of_job = life.name.uid != life.workload and life.workload in self._period.timeline.lives
        if of_job or not life.requests or (origin := self._period.origin(life)) > self._period.timeline.until:
            return False
        request = life.requests[-1][1]
        if life.end is not None and life.end <= origin:
            return False
        if life.name.kind == "Pod" and request.other_scheduler and not life.node:
            return False
        if work.is_refused(request) and not (life.node or life.workload in self._period.timeline.admissions):
            self.losses[UNSUPPORTED].append(named(life.name))
            return False
        return True

    def _pod(self, life: Lifetime) -> Iterator[Pod]:
        requests, name, origin = self._period.requests(life), self._period.name(life), self._period.origin(life)
        first, request = requests[0]
        shutdown = shutdown_seconds([life])
        grace = request.grace_seconds if shutdown is None else whole(shutdown)
        pods = {at: work.pod_of(name, each, grace) for at, each in requests}
        gone, annotations = None, {}
        if life.end is None:
            if not request.shape.owner or request.shape.owner.startswith("Job/"):
                self.losses[UNFINISHED].append(named(name))
        elif life.bound is not None and life.outcome != "Deleted" and shutdown is None:
            since = origin if life.found_bound else max(life.bound, origin)
            annotations[names.SIMULATE_RUNTIME] = duration(life.end - since)
        else:
            # The pod must outlast the instant of its eviction, or the replay would have nothing to evict.
            gone = life.end + (0.001 if shutdown == 0 else 0)
        if request.other_scheduler or self._period.is_running(life, origin):
            # A later startTime would move time 0.
            pods[first] = work.on_node(
                pods[first], life.node, life.bound if (life.bound or 0) < self._period.start else None
            )
            if stamp := self._pod_stamp(life):
                pods[first] = work.stamped(pods[first], replace(stamp, uid=life.name.uid))
        yield from self._period.dated(life, pods, annotations, gone)

    def _pod_stamp(self, life: Lifetime) -> Stamp | None:
        """The admission stamp of a pod that is already running. All pods of a group share one."""
        if life.workload not in self._stamps and (admission := self._period.admission_at_origin(life)):
            queue, quota = admission
            members = [
                (work.pod_of(each.name, request, 0), request.shape, self._period.node_labels.get(each.node, {}))
                for each in self._period.timeline.pods[life.workload]
                if each.requests and self._period.is_running(each, self._period.origin(life))
                for request in (each.requests[0][1],)
            ]
            grants = tuple(work.pod_grants(members, quota, self._period.flavors))
            self._stamps[life.workload] = Stamp("", quota.attempt, queue, quota.admitted_at.timestamp(), grants)
        return self._stamps.get(life.workload)

    def _job(self, life: Lifetime) -> Iterator[Job | Pod]:
        requests, name, origin = self._period.requests(life), self._period.name(life), self._period.origin(life)
        (first, request), admission = requests[0], self._period.admission_at_origin(life)
        pods = self._period.timeline.pods[life.workload]
        granted = [(at, each[1].pods) for at, each in self._period.timeline.admissions[life.workload] if each]
        found = life.workload in self._period.timeline.found_admitted
        every = completions(life, pods, granted, from_its_start=not found)
        left = [each for each in every if not (each.done and (each.runs[-1].stop or 0) <= origin)]
        if every and not left and life.end is not None:
            return
        size = admission[1].pods if admission else 1 if len(left) < len(every) else request.pods
        # A Job that succeeded with fewer pods than it asked for must be a work queue, which sets no `completions`.
        total = None if life.outcome == "Succeeded" and 0 < len(left) < size else max(len(left), size)
        shutdown = shutdown_seconds(pods)
        stated = next((pod.requests[0][1] for pod in pods if pod.requests), request)
        grace = stated.grace_seconds if shutdown is None else whole(shutdown)
        group_size = min(stated.terms.group_size or max(size, 1), LARGEST_GANG)
        jobs = {at: work.job_of(name, each, total, grace, group_size) for at, each in requests}
        if admission:
            queue, quota = admission
            grant = work.grant_of(JOB_POD_SET, quota.pods, request.shape, quota.shares, self._period.flavors)
            stamp = Stamp(name.uid, quota.attempt, queue, quota.admitted_at.timestamp(), (grant,))
            jobs[first] = work.started(jobs[first], stamp)
        if life.end is None:
            self.losses[UNFINISHED].append(named(name))
        if request.other_scheduler:
            self.losses[_FOREIGN].append(named(name))
        resumes = any(each.resumed for each in left)
        runtimes = [each.runtime(origin, resumes=resumes) for each in left]
        runtimes += [None] * ((total or 0) - len(left))
        # A Job with an unknown runtime would never end in the replay, so it is deleted at the time when it ended.
        gone = life.end if life.outcome == "Deleted" or None in runtimes else None
        orphaning = {names.SIMULATE_ORPHAN: "true"} if life.left_orphans else {}
        yield from self._period.dated(life, jobs, runtime_annotations(runtimes, resumes=resumes) | orphaning, gone)
        if admission:
            yield from self._running_pods(jobs[first], left, origin, resumes=resumes)

    def _running_pods(self, job: Job, left: Sequence[Completion], origin: float, *, resumes: bool) -> Iterator[Pod]:
        own, template = job.metadata, job.spec.template
        owner = OwnerReference("Job", own.name, job.api_version, own.uid, True)
        labels = template.metadata.labels | dict.fromkeys(JOB_NAMES, own.name)
        for index, completion in enumerate(left):
            for run in completion.runs:
                if not self._period.is_running(run.pod, origin) or (run.stop is not None and run.stop < origin):
                    continue
                annotations = template.metadata.annotations | self._period.timing(origin, None, update=False)
                annotations[COMPLETION_INDEX] = str(index)
                if (runtime := completion.runtime(origin, resumes=resumes)) is not None:
                    annotations[names.SIMULATE_RUNTIME] = duration(runtime - (0 if resumes else origin - run.start))
                name = self._period.name(run.pod)
                metadata = ObjectMeta(name.name, namespace=name.namespace, uid=name.uid, owner_references=(owner,))
                pod = Pod(metadata=replace(metadata, labels=labels, annotations=annotations), spec=template.spec)
                yield work.on_node(pod, run.pod.node, run.start if run.start < self._period.start else None)


def _queue_order(request: audit.Request) -> tuple[float, int]:
    return request.created_at.timestamp(), request.arrival
