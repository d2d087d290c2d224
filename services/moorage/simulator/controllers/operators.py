"""One operator for every kind that has an adapter. It makes an object's pods itself, with no Jobs between."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from moorage.model.adapters import Adapter, OperatorObject
from moorage.model.field_paths import with_value
from moorage.model.meta import Json
from moorage.model.pods import Pod
from moorage.rules.operators import labels_of
from moorage.rules.stages import Stage, satisfying
from moorage.rules.training_runtimes import RUNTIME_KINDS
from moorage.simulator.cluster import kubelet
from moorage.simulator.cluster.pods import active, finished, ready
from moorage.simulator.cluster.store import Key, key_of
from moorage.simulator.controllers.base import Controllers, PodController


@dataclass(slots=True)
class _Progress:
    """How far the pods of one pod set have got."""

    # By a pod's name, its rank. Those that are being deleted or have finished keep theirs until they have gone.
    ranks: dict[str, int] = field(default_factory=dict)
    # Names of pods.
    active: dict[str, None] = field(default_factory=dict)
    terminating: set[str] = field(default_factory=set)
    ready: set[str] = field(default_factory=set)
    # By rank, how many of its pods have succeeded. Then the ranks that need no more.
    succeeded: Counter[int] = field(default_factory=Counter)
    done: set[int] = field(default_factory=set)
    # The stage's size and group size when groups were last counted, how many ranks of each were done, how many groups
    # were whole, and the ranks that have been done since.
    _counted_for: tuple[int, int] | None = None
    _done_in: Counter[int] = field(default_factory=Counter)
    _whole: int = 0
    _uncounted: list[int] = field(default_factory=list)

    def finish(self, ranks: Iterable[int]) -> None:
        self._uncounted += (fresh := [rank for rank in ranks if rank not in self.done])
        self.done.update(fresh)

    def restart(self) -> None:
        self.succeeded.clear()
        self.done.clear()
        self._counted_for = None

    def free_ranks(self, stage: Stage) -> Iterator[int]:
        names = (*self.active, *(self.terminating if stage.pod_set.replaces_late else ()))
        taken = self.done.union(self.ranks[name] for name in names)
        return (rank for rank in range(stage.pod_set.size) if rank not in taken)

    def groups_done(self, stage: Stage) -> int:
        size, group_size = sizes = stage.pod_set.size, stage.group_size
        if sizes != self._counted_for:
            self._counted_for, self._done_in, self._whole, self._uncounted = sizes, Counter(), 0, list(self.done)
        for group in (rank // group_size for rank in self._uncounted if rank < size):
            self._done_in[group] += 1
            self._whole += self._done_in[group] == group_size
        self._uncounted.clear()
        return self._whole


@dataclass(slots=True)
class _Run:
    """What the operator remembers of one object."""

    # By replica, and then by pod set.
    replicas: defaultdict[int, defaultdict[str, _Progress]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(_Progress))
    )
    # The spec that was last acted on, and the replicas whose pods have changed since.
    spec: Json | None = None
    changed: dict[int, None] = field(default_factory=dict)
    # Pods that were there before their owner could be read.
    early: dict[Key, None] = field(default_factory=dict)
    # When its present run passes its deadline, if it has one.
    expires: float | None = None


class Operator(PodController[OperatorObject]):
    """It acts only on the objects that are in `Controllers.operated`."""

    def __init__(self, controllers: Controllers, adapter: Adapter) -> None:
        self.kind, self._adapter = adapter.object_kind, adapter
        super().__init__(controllers)
        self._runs: defaultdict[Key, _Run] = defaultdict(_Run)
        self.store.listen(self.kind, self._object_changed)
        for kind in RUNTIME_KINDS if adapter.merge else ():
            self.store.listen(kind, self._runtime_changed)

    def _object_changed(self, old: OperatorObject | None, new: OperatorObject | None) -> None:
        if old and new is None:
            self._runs.pop(key_of(old), None)

    def _runtime_changed(self, old: OperatorObject | None, new: OperatorObject | None) -> None:
        for item in self.store.all(self.kind):
            self.wake(key_of(item))

    def pod_changed(self, owner: Key, old: Pod | None, new: Pod | None) -> None:
        if not (pod := new or old) or (self._adapter.kind, owner) not in self.controllers.operated:
            return
        if (run := self._runs[owner]).spec is None:
            run.early[key_of(pod)] = None
        elif old is None or new is None or _standing(old) != _standing(new):
            self._note(run, pod, was_active=old is None or active(old), gone=new is None)
            self.wake(owner)

    def _note(self, run: _Run, pod: Pod, *, was_active: bool, gone: bool) -> None:
        if (member := self.store.operated.member(pod)) is None:
            return
        stage, name = member.stage, pod.metadata.name
        progress, run.changed[member.replica] = run.replicas[member.replica][stage.pod_set.name], None
        if name not in progress.ranks:
            progress.ranks[name] = member.rank if member.rank >= 0 else next(progress.free_ranks(stage), -1)
        rank = progress.ranks.pop(name) if gone else progress.ranks[name]
        progress.terminating.discard(name)
        progress.ready.discard(name)
        if active(pod) and not gone:
            progress.active[name] = None
            progress.ready.update([name] if ready(pod) else ())
            return
        progress.active.pop(name, None)
        if not (gone or finished(pod)):
            progress.terminating.add(name)
        elif was_active and pod.status.phase == "Succeeded" and 0 <= rank < stage.pod_set.size:
            progress.succeeded[rank] += 1
            progress.finish([rank] if progress.succeeded[rank] >= stage.runs(rank) else ())

    def sync(self, owner: OperatorObject) -> None:
        key, operated = key_of(owner), self.store.operated
        if (self._adapter.kind, key) not in self.controllers.operated or not operated.stages(owner, 0):
            return
        run, reading = self._runs[key], operated.reading(owner)
        replicas = 1 if (count := reading.replicas) is None else count
        if run.spec is not owner.spec:
            is_new, run.spec = run.spec is None, owner.spec
            if is_new:
                self._recall(owner, run)
            else:
                self._shrink(owner, run, replicas)
            run.changed = dict.fromkeys(range(replicas))
        if reading.suspended:
            run.expires = None
        elif run.expires is None and (seconds := reading.deadline_seconds) and self._adapter.failed:
            run.expires = self.agenda.clock() + seconds
            self.agenda.after(seconds, self._expire, (key, run.expires))
        changed, run.changed = [replica for replica in run.changed if replica < replicas], {}
        if reading.outcome or (changed and self._report(owner, run, replicas)) or reading.suspended:
            self._stop(owner, run, restarts=reading.suspended and not reading.outcome)
            return
        for replica in changed:
            for stage in operated.stages(owner, replica):
                if not self._fill(owner, replica, stage, run.replicas[replica]):
                    run.changed[replica] = None

    def _expire(self, due: tuple[Key, float]) -> None:
        key, expires = due
        owner = self.store.get(self._adapter.object_kind, key)
        if owner and self._runs[key].expires == expires and not self.store.operated.reading(owner).outcome:
            self.store.update(owner, status=satisfying({"status": owner.status}, self._adapter.failed[0])["status"])

    def _recall(self, owner: OperatorObject, run: _Run) -> None:
        """Takes on the pods of a dump. That may lack the pods of the groups that its status counts as done."""
        for pod in filter(None, (self.store.get(Pod, key) for key in run.early)):
            self._note(run, pod, was_active=True, gone=False)
        for stage in self.store.operated.stages(owner, 0):
            progress, size = run.replicas[0][stage.pod_set.name], max(stage.group_size, 1)
            busy = {progress.ranks[name] // size for name in progress.active}
            counts = Counter(rank // size for rank in progress.done)
            idle = (group for group in range(stage.pod_set.size // size) if group not in busy)
            for group in sorted(idle, key=lambda group: -counts[group])[
                : (stage.pod_set.size - stage.pod_set.left) // size
            ]:
                progress.finish(range(group * size, (group + 1) * size))

    def _shrink(self, owner: OperatorObject, run: _Run, replicas: int) -> None:
        """Deletes the pods that a changed spec has no place for."""
        for replica, by_name in run.replicas.items():
            stages = self.store.operated.stages(owner, replica) if replica < replicas else []
            sizes = {each.pod_set.name: each.pod_set.size for each in stages}
            for pod_set, progress in by_name.items():
                self._delete(owner, [name for name in progress.active if progress.ranks[name] >= sizes.get(pod_set, 0)])

    def _stop(self, owner: OperatorObject, run: _Run, *, restarts: bool) -> None:
        """An operator that does not count what is done starts it all again when it is resumed."""
        for replica, by_name in run.replicas.items():
            for stage in self.store.operated.stages(owner, replica):
                progress = by_name[stage.pod_set.name]
                if restarts and not any(each.done for each in stage.pod_set.rule.count):
                    self._delete(owner, list(progress.ranks))
                    progress.restart()
                else:
                    self._delete(owner, list(progress.active))

    def _delete(self, owner: OperatorObject, names: list[str]) -> None:
        for name in names:
            if pod := self.store.get(Pod, (owner.metadata.namespace, name)):
                kubelet.delete(pod, self.store, self.agenda)

    def _fill(self, owner: OperatorObject, replica: int, stage: Stage, by_name: dict[str, _Progress]) -> bool:
        """False if a ResourceQuota refused a pod."""
        pod_set, progress = stage.pod_set, by_name[stage.pod_set.name]
        lacking = pod_set.size - len(progress.active) - len(progress.done)
        if lacking <= 0 or not self._may_start(owner, replica, stage, by_name):
            return True
        adapter, name = self._adapter, owner.metadata.name
        own = {adapter.name_label: name} if adapter.name_label else {}
        own |= {adapter.replicas.index_label: str(replica)} if adapter.replicas else {}
        prefix = f"{name}-{replica}-{pod_set.name}" if adapter.replicas else f"{name}-{pod_set.name}"
        for made, rank in enumerate(list(progress.free_ranks(stage))[:lacking]):
            labels = labels_of(pod_set, rank)
            numbers = (labels.get(each.label) for each in pod_set.indexes)
            given = "-".join((prefix, *filter(None, numbers))) if pod_set.indexes else prefix
            # A pod that has finished or is leaving still has the plain name.
            free = "" if self.store.get(Pod, (owner.metadata.namespace, given)) else given
            if not self.controllers.make_pod(
                owner, stage.template, name=free, prefix=f"{given}-", labels=labels | own, lacking=lacking - made
            ):
                return False
        return True

    def _may_start(self, owner: OperatorObject, replica: int, stage: Stage, by_name: dict[str, _Progress]) -> bool:
        for other in self.store.operated.stages(owner, replica) if stage.after else ():
            if (must_succeed := stage.after.get(other.pod_set.name)) is not None:
                progress = by_name[other.pod_set.name]
                if len(progress.done) + (0 if must_succeed else len(progress.ready)) < other.pod_set.size:
                    return False
        return True

    def _report(self, owner: OperatorObject, run: _Run, replicas: int) -> bool:
        """Writes what is done into its status. Returns whether it has succeeded."""
        if not (adapter := self._adapter).succeeded:
            return False
        whole: Json = {"status": owner.status}
        complete: list[bool] = []
        for replica in range(replicas):
            for stage in self.store.operated.stages(owner, replica):
                pod_set, progress = stage.pod_set, run.replicas[replica][stage.pod_set.name]
                groups = progress.groups_done(stage) if len(progress.done) >= stage.group_size > 0 else 0
                counts = pod_set.rule.count
                if groups and counts and counts[0].done and len(pod_set.indexes) == len(counts):
                    count = groups if len(counts) > 1 else len(progress.done)
                    whole = with_value(whole, pod_set.place.steps(counts[0].done), count)
                if stage.ends and pod_set.size:
                    any_will_do = (test := adapter.simulated.ends_with_any) and pod_set.place.holds(test)
                    complete.append(groups > 0 if any_will_do else len(progress.done) >= pod_set.size)
        if succeeded := bool(complete) and (any if any_will_do else all)(complete):
            whole = satisfying(whole, adapter.succeeded[0])
        if whole["status"] != owner.status:
            self.store.update(owner, status=whole["status"])
        return succeeded


def _standing(pod: Pod) -> tuple[bool, bool, bool]:
    return active(pod), ready(pod), finished(pod)
