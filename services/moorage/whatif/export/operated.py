"""Exports an operator's object as one of its own kind, with only what its pod sets need."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from moorage.events import audit
from moorage.events.admissions import Stamp
from moorage.events.shape import Shape
from moorage.model import names
from moorage.model.adapters import Adapter, OperatorObject, built_in_adapters
from moorage.model.field_paths import steps_of, with_value
from moorage.model.meta import Json, Object, ObjectMeta
from moorage.model.pods import Pod, PodStatus
from moorage.rules.operators import labels_of
from moorage.rules.stages import Stage, stages_of
from moorage.simulator.controllers.base import owned_by
from moorage.whatif.export import specs, work
from moorage.whatif.export.period import (
    UNFINISHED,
    UNSUPPORTED,
    Period,
    duration,
    named,
    runtime_annotations,
    whole,
)
from moorage.whatif.export.ranks import by_rank
from moorage.whatif.export.runtimes import Completion, runs_of, shutdown_seconds
from moorage.whatif.export.timeline import Lifetime

# The kind to fall back on, since it can have any pod sets.
_GENERAL = "JobSet"
_AS_ANOTHER_KIND = f"no adapter can write these as their own kind, so each is exported as a {_GENERAL}"


class _Part(NamedTuple):
    """One pod set of a workload, as it enters the simulation."""

    pod_set: audit.PodSet
    stage: Stage
    ranks: list[Completion | None]

    def done(self, origin: float) -> list[int]:
        return [
            rank for rank, each in enumerate(self.ranks) if each and each.done and (each.runs[-1].stop or 0) <= origin
        ]

    def given_back(self, origin: float) -> list[int]:
        """The ranks whose whole group was done by then."""
        size = self.pod_set.group_size
        counts = Counter(rank // size for rank in self.done(origin)) if size else Counter[int]()
        return [rank for rank in self.done(origin) if size and counts[rank // size] == size]


class OperatedWork:
    def __init__(self, period: Period, adapters: Sequence[Adapter]) -> None:
        self._period = period
        self._adapters = {each.kind: each for each in (*built_in_adapters(), *adapters)}

    def objects(self, lives: list[Lifetime]) -> Iterator[Object]:
        """`lives` has the object's one workload, or its replicas."""
        period, own = self._period, lives[0].name
        adapter = self._adapters.get(own.kind)
        name = replace(own, name=own.object_name, uid=lives[0].object_uid)
        if adapter and (versions := self._versions(adapter, period.name(lives[0], name), lives)):
            yield from self._with_pods(adapter, lives, versions)
            return
        for life in lives:
            name = period.name(life, replace(life.name, kind=_GENERAL))
            if versions := self._versions(self._adapters[_GENERAL], name, [life]):
                yield from self._with_pods(self._adapters[_GENERAL], [life], versions)
            period.losses[_AS_ANOTHER_KIND if versions else UNSUPPORTED].append(named(life.name))

    def _versions(self, adapter: Adapter, name: audit.Name, lives: list[Lifetime]) -> dict[float, specs.Written]:
        """By time, each as it would be while it waits. There are none if one of them cannot be written."""
        period, versions = self._period, dict[float, specs.Written]()
        requests = {at: request for life in reversed(lives) for at, request in period.requests(life)}
        ends = sorted(life.end for life in lives if life.end is not None)
        # The last to end takes the object with it.
        scaled = {at for at in ends if len(ends) < len(lives) or at < ends[-1]}
        grace, request = self._graces(lives), requests[min(requests)]
        for at in sorted({*requests, *scaled}):
            request = requests.get(at, request)
            fields: Json = with_value({}, steps_of(adapter.suspend), True) if adapter.suspend else {}
            if adapter.deadline and request.terms.deadline_seconds:
                fields = with_value(fields, steps_of(adapter.deadline), request.terms.deadline_seconds)
            if adapter.replicas:
                alive = (life for life in lives if period.origin(life) <= at and (life.end is None or at < life.end))
                count = max((_index(life) + 1 for life in alive), default=0)
                fields = with_value(fields, steps_of(adapter.replicas.count[0].path), count)
            pod_sets = []
            for each in request.pod_sets:
                shape, fields = _without_exclusion(adapter, each, fields)
                job = work.job_of(
                    name, replace(request, shape=shape), None, grace.get(each.name, request.grace_seconds), 1
                )
                pod_sets.append((each, msgspec.json.decode(msgspec.json.encode(job.spec.template))))
            metadata = work.job_of(name, request, None, 0, 1).metadata
            if not (made := specs.write(adapter, metadata, pod_sets, fields, f"{name.name}-{len(versions)}")):
                return {}
            versions[at] = made
        return versions

    def _graces(self, lives: list[Lifetime]) -> dict[str, int]:
        """By pod set, the longest that a pod took to leave: once it was told to, or once its object had finished."""
        seconds: dict[str, float] = {}
        for life in lives:
            for pod in self._period.timeline.pods[life.workload]:
                took = shutdown_seconds([pod])
                if took is None and pod.outcome == "Deleted" and pod.end and life.end and not pod.cut_off:
                    took = pod.end - life.end if pod.end >= life.end else None
                if took is not None:
                    seconds[pod.pod_set] = max(seconds.get(pod.pod_set, 0), took)
        return {name: whole(each) for name, each in seconds.items()}

    def _with_pods(
        self, adapter: Adapter, lives: list[Lifetime], versions: dict[float, specs.Written]
    ) -> Iterator[Object]:
        period, (origin, first) = self._period, next(iter(versions.items()))
        items = {at: each.item for at, each in versions.items()}
        yield from filter(None, (each.runtime for each in versions.values()))
        annotations = {names.SIMULATE_ORPHAN: "true"} if any(life.left_orphans for life in lives) else {}
        gone = None if any(life.end is None for life in lives) else max(life.end or 0 for life in lives)
        pods: list[Pod] = []
        for life in (life for life in lives if period.origin(life) == origin):
            parts = self._parts(life, stages_of(first.reading(adapter), _index(life) if adapter.replicas else 0))
            resumes = any(each.resumed for part in parts if not part.stage.serves for each in part.ranks if each)
            stamp = self._stamp(life, parts, first.item.metadata.uid)
            pods += self._pods(adapter, life, first.item, parts, stamp, resumes=resumes)
            if stamp and adapter.suspend:
                spec = with_value(first.item.spec, steps_of(adapter.suspend)[1:], False)
                items[origin] = work.stamped(replace(first.item, spec=spec), stamp)
            if adapter.succeeded and not adapter.replicas:
                runtimes = [self._runtimes(part, origin, resumes=resumes) for part in parts]
                annotations |= runtime_annotations([each for listed in runtimes for each in listed], resumes=resumes)
                ending = (listed for part, listed in zip(parts, runtimes, strict=True) if part.stage.ends)
                # With an unknown runtime it would never end in the replay, so it is deleted at the time when it ended.
                gone = gone if life.outcome == "Deleted" or any(None in listed for listed in ending) else None
                if life.end is None:
                    period.losses[UNFINISHED].append(named(life.name))
        yield from period.dated(lives[0], items, annotations, gone)
        yield from pods

    def _parts(self, life: Lifetime, stages: list[Stage]) -> list[_Part]:
        period, origin = self._period, self._period.origin(life)
        changes = period.timeline.admissions[life.workload]
        granted = [(at, each[1].pods) for at, each in changes if each]
        admitted = [at for index, (at, each) in enumerate(changes) if each and not (index and changes[index - 1][1])]
        runs = runs_of(life, period.timeline.pods[life.workload], granted)
        return [
            _Part(each, stage, by_rank(each, own, admitted, origin, lambda pod: period.is_running(pod, origin)))
            for each, stage in zip(period.requests(life)[0][1].pod_sets, stages, strict=False)
            for own in ([run for run in runs if run.pod.pod_set == each.name],)
        ]

    def _runtimes(self, part: _Part, origin: float, *, resumes: bool) -> list[float | None]:
        done = set(part.done(origin)) if part.pod_set.group_size else ()
        return [
            0 if rank in done else each.runtime(origin, resumes=resumes) if each else None
            for rank, each in enumerate(part.ranks)
        ]

    def _stamp(self, life: Lifetime, parts: list[_Part], uid: str) -> Stamp | None:
        period, origin = self._period, self._period.origin(life)
        if (admission := period.admission_at_origin(life)) is None:
            return None
        (queue, quota), grants = admission, []
        for part in parts:
            pods = (run.pod for each in part.ranks if each for run in each.runs)
            node = next((pod.node for pod in pods if pod.end is None or pod.end > origin), "")
            shares = work.likeliest_last(quota, period.node_labels.get(node, {}), period.flavors)
            if count := part.pod_set.pods - len(part.given_back(origin)):
                grants.append(work.grant_of(part.pod_set.name, count, part.pod_set.shape, shares, period.flavors))
        return Stamp(uid, quota.attempt, queue, quota.admitted_at.timestamp(), tuple(grants)) if grants else None

    def _pods(
        self,
        adapter: Adapter,
        life: Lifetime,
        item: OperatorObject,
        parts: list[_Part],
        stamp: Stamp | None,
        *,
        resumes: bool,
    ) -> Iterator[Pod]:
        """Those that run as it enters the simulation, and those that have succeeded and are not to be made again."""
        period, origin = self._period, self._period.origin(life)
        own = {adapter.name_label: item.metadata.name} if adapter.name_label else {}
        own |= {adapter.replicas.index_label: str(_index(life))} if adapter.replicas else {}
        for part in parts:
            template, done = part.stage.template, set(part.done(origin) if stamp else part.given_back(origin))
            for rank, completion in enumerate(part.ranks):
                running = (run for run in (completion.runs if completion else ()) if period.is_running(run.pod, origin))
                run = next((run for run in running if stamp and (run.stop is None or run.stop >= origin)), None)
                if not (completion and (run := run or (completion.runs[-1] if rank in done else None))):
                    continue
                name = period.name(run.pod)
                metadata = ObjectMeta(
                    name=name.name,
                    namespace=name.namespace,
                    uid=name.uid,
                    labels=template.metadata.labels | labels_of(part.stage.pod_set, rank) | own,
                    annotations=template.metadata.annotations | period.timing(origin, None, update=False),
                    owner_references=owned_by(item),
                )
                pod = Pod(metadata=metadata, spec=template.spec)
                pod = work.on_node(pod, run.pod.node, run.start if run.start < period.start else None)
                if rank in done:
                    pod = replace(pod, status=PodStatus(phase="Succeeded"))
                elif (runtime := completion.runtime(origin, resumes=resumes)) is not None and not part.stage.serves:
                    left = runtime - (0 if resumes else origin - run.start)
                    pod = work.annotated(pod, {names.SIMULATE_RUNTIME: duration(left)})
                if stamp and not adapter.suspend:
                    id = f"{stamp.uid}/{_index(life)}" if adapter.replicas else stamp.uid
                    place = {
                        "workload": id,
                        "local_queue": part.pod_set.shape.local_queue,
                        "pod_set_name": part.pod_set.name,
                    }
                    pod = work.stamped(pod, replace(stamp, uid=name.uid, **place))
                yield pod


def _index(replica: Lifetime) -> int:
    return int(replica.name.name.rpartition("-")[2])


def _without_exclusion(adapter: Adapter, pod_set: audit.PodSet, fields: Json) -> tuple[Shape, Json]:
    """The affinity that keeps replicas apart differs for each, so the object asks its operator for it instead."""
    shape, exclusive = pod_set.shape, adapter.exclusive
    if not (adapter.replicas and exclusive and exclusive.label in shape.labels):
        return shape, fields
    added = [
        term for term in shape.peer_terms if any(each.key == exclusive.label for each in term.peers.selector or ())
    ]
    if not added:
        return shape, fields
    labels = {key: value for key, value in shape.labels.items() if key != exclusive.label}
    shape = replace(shape, labels=labels, peer_terms=tuple(term for term in shape.peer_terms if term not in added))
    return shape, with_value(fields, steps_of(exclusive.topology_key[0]), added[0].key)
