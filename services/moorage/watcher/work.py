"""Projects pods, Jobs and operators' objects, whose facts depend on who owns them."""

from typing import cast

from msgspec.structs import replace

from moorage.config.settings import Settings
from moorage.events import facts
from moorage.model.adapters import POD_GROUP_KIND, OperatorObject
from moorage.model.controllers import Job
from moorage.model.meta import Object, Ref, qualified
from moorage.model.names import ADMISSION
from moorage.model.pods import Pod
from moorage.rules.pod_groups import POD_GROUP_LABEL, as_member, marks_of
from moorage.state.fold import State
from moorage.state.table import Index
from moorage.watcher.changes import JOB, POD, Changes
from moorage.watcher.dependencies import Dependencies
from moorage.watcher.expected_tolerations import ExpectedTolerations
from moorage.watcher.jobs import project_job, queue_of
from moorage.watcher.kinds import tag_of
from moorage.watcher.membership import with_membership
from moorage.watcher.operators import Operators, workload_id
from moorage.watcher.owners import Owners
from moorage.watcher.pods import project_pod
from moorage.watcher.shape_cache import PodShapes


class Work:
    def __init__(self, state: State, settings: Settings, changes: Changes, dependencies: Dependencies) -> None:
        self._state = state
        self._changes = changes
        self._dependencies = dependencies
        self.shapes = PodShapes(state, dependencies.claims)
        self.tolerations = ExpectedTolerations(settings)
        self.owners = Owners(settings.adapters)
        self._operators = Operators(settings, dependencies, self.tolerations)
        self.operator_kinds = self._operators.adapters.keys()
        # By NAMESPACE/NAME, each PodGroup and the pods that name it. Then that name for each of those pods.
        self._groups: dict[str, OperatorObject] = {}
        self._members = Index[str, Pod]()
        self._group_of: dict[str, str] = {}

    def link(self, item: Object) -> list[Pod]:
        """Notes what an object owns, or is owned by. Returns the pods that must be projected again because of that."""
        metadata = item.metadata
        if type(item) is POD_GROUP_KIND:
            return self._set_group(qualified(metadata.namespace, metadata.name), item)
        if type(item).__name__ not in self.operator_kinds:
            self.owners.see(item)
            return []
        queued = bool(self._operators.queue_of(cast(OperatorObject, item), self._first_of(metadata.uid)))
        if self.owners.knows(metadata.uid) and queued != self.owners.is_queued(metadata.uid):
            self._dependencies.outdate(metadata.namespace)
        self.owners.see(item, queued=queued)
        return []

    def forget(self, ref: Ref) -> list[Pod]:
        """For an object that has gone. Returns the same as `link`."""
        self.owners.forget(ref.uid)
        if ref.kind not in ("Pod", "Job") and tag_of(ref.kind) == JOB:
            self._set_operated(ref.uid, None)
        return self._set_group(qualified(ref.namespace, ref.name), None) if ref.kind == POD_GROUP_KIND.__name__ else []

    def forget_pod(self, uid: str) -> None:
        self.shapes.forget(uid)
        if uid in self._group_of:
            self._members.discard(self._group_of.pop(uid), uid)

    def unlisted(self, kind: str, listed: set[str]) -> list[Ref]:
        """The Jobs, operators' objects or PodGroups that a finished list of this kind did not show."""
        if kind == POD_GROUP_KIND.__name__:
            return [group.ref for id, group in self._groups.items() if id not in listed]
        refs = (fact.ref for id in self._changes.ids(JOB) if (fact := self._changes.known(JOB, id)))
        # The list of Jobs also answers for the kinds that no longer have an adapter.
        own = (ref for ref in refs if (ref.kind if ref.kind in self.operator_kinds else "Job") == kind)
        return [ref for ref in own if ref.uid not in listed]

    def awaits_owner(self, item: Object) -> bool:
        """True if it would be scheduled or queued by itself, but may yet turn out to belong to something else."""
        metadata = item.metadata
        if not isinstance(item, Pod):
            is_work = isinstance(item, Job) or type(item).__name__ in self.operator_kinds
            if not (is_work and metadata.owner_references) or self._first_of(metadata.uid):
                return False
            is_queued = queue_of(metadata, self._dependencies.settings(metadata.namespace), None)
            return bool(is_queued and self.owners.ancestry(metadata).awaited)
        if item.spec.node_name or metadata.deletion_timestamp:
            return False
        if (group := metadata.labels.get(POD_GROUP_LABEL)) and qualified(metadata.namespace, group) not in self._groups:
            return self._changes.known(POD, metadata.uid) is None
        if not (metadata.owner_references and self.owners.ancestry(metadata).awaited):
            return False
        return (before := self._changes.known(POD, metadata.uid)) is None or bool(before.workload)

    def has_queued_owner(self, item: Object) -> bool:
        return bool(item.metadata.owner_references and self.owners.ancestry(item.metadata).top)

    def project_pod(self, item: Pod) -> facts.Pod:
        metadata = item.metadata
        settings, before = self._dependencies.settings(metadata.namespace), self._changes.known(POD, metadata.uid)
        top = self.owners.ancestry(metadata).top if metadata.owner_references else ""
        if member := top and self._operators.member(item, self.shapes.of(item, settings), top):
            pod = replace(project_pod(item, member.shape, settings, before), workload=member.workload, rank=member.rank)
        elif (POD_GROUP_LABEL in metadata.labels or self._group_of) and (marked := self._in_group(item, settings)):
            pod = project_pod(marked, self.shapes.of(marked, settings), settings, before)
            # The binder patches the real pod, which lacks the group's annotations.
            annotated = pod.annotated and bool(metadata.annotations)
            pod = replace(pod, terms=replace(pod.terms, may_grow=True), annotated=annotated)
        else:
            pod = project_pod(item, self.shapes.of(item, settings), settings, before)
        if not pod.node and (item.spec.resource_claims or any("/" in each for each in pod.shape.requests)):
            pod = self._dependencies.claims.completed(pod, item)
        return with_membership(self._state, pod, metadata.annotations.get(ADMISSION), before, settings)

    def project_job(self, item: Job) -> facts.Job | None:
        if self.has_queued_owner(item):
            return None
        namespace, before = item.metadata.namespace, self._changes.known(JOB, item.metadata.uid)
        settings, added = self._dependencies.settings(namespace), self.tolerations.of(namespace)
        return project_job(item, settings, self._dependencies.shapes, added, before)

    def project_operated(self, item: OperatorObject) -> None:
        """Sets its facts, of which there may be several."""
        before = self._first_of(item.metadata.uid)
        queue = "" if self.has_queued_owner(item) else self._operators.queue_of(item, before)
        self._set_operated(item.metadata.uid, self._operators.project(item, queue, before) if queue else None)

    def _set_operated(self, uid: str, made: list[facts.Job] | None) -> None:
        """None if it is in no queue. One with no replicas still is, since its next pod may be seen before it grows."""
        if made is None:
            self._operators.forget(uid)
            made = []
        for fact in made:
            self._changes.set(JOB, fact.id, fact)
        if not (made and made[0].id == uid):
            self._changes.forget(JOB, uid)
            index = len(made)
            while self._changes.known(JOB, id := workload_id(uid, index)):
                self._changes.forget(JOB, id)
                index += 1

    def _first_of(self, uid: str) -> facts.Job | None:
        """The fact of a Job or of an operator's object, or that of its first replica."""
        known: facts.Job | None = self._changes.known(JOB, uid) or self._changes.known(JOB, workload_id(uid, 0))
        return known

    def _set_group(self, id: str, group: OperatorObject | None) -> list[Pod]:
        old = self._groups.pop(id, None)
        if group:
            self._groups[id] = group
        # Its status changes with each of its pods, and means nothing to them.
        before, after = (each and marks_of(each, kueue=True) for each in (old, group))
        return [] if before == after else list(self._members.members(id).values())

    def _in_group(self, pod: Pod, settings: Settings) -> Pod | None:
        """The pod as a member of its PodGroup's queue, if it has one."""
        metadata = pod.metadata
        if metadata.uid in self._group_of:
            self._members.discard(self._group_of.pop(metadata.uid), metadata.uid)
        if not (name := metadata.labels.get(POD_GROUP_LABEL)):
            return None
        id = self._group_of[metadata.uid] = qualified(metadata.namespace, name)
        self._members.add(id, metadata.uid, pod)
        marks = marks_of(group, kueue=settings.kueue_labels) if (group := self._groups.get(id)) else None
        return as_member(pod, marks) if marks else None
