"""The watcher's core. It takes observations of Kubernetes, and returns the records that bring `state` up to date."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from moorage.config.placement_profiles import check_profile
from moorage.config.settings import Settings
from moorage.events import facts
from moorage.events.decisions import MAX_MESSAGE
from moorage.events.observations import Gone, Listed, Listing, Malformed, Observation, Seen
from moorage.events.records import Fact, Record, Synced, put, tag
from moorage.model.adapters import OperatorObject
from moorage.model.cluster import Node
from moorage.model.controllers import Job
from moorage.model.errors import BadInput
from moorage.model.meta import Object, Ref
from moorage.model.names import ADMISSION
from moorage.model.pods import Pod
from moorage.model.profiles import PlacementProfile
from moorage.rules.salvage import salvage
from moorage.rules.training_runtimes import RUNTIME_KINDS
from moorage.rules.unsupported import unsupported
from moorage.runtime.core import Core, Step
from moorage.state.fold import State
from moorage.watcher.dependencies import DEFAULTING, DEPENDENCY_KINDS, Dependencies, Dependent
from moorage.watcher.expected_tolerations import ExpectedTolerations
from moorage.watcher.jobs import project_job, queue_of
from moorage.watcher.kinds import PROJECTIONS, SHARING_A_TABLE, TAGS, WATCHED, id_of, tag_of
from moorage.watcher.membership import with_membership
from moorage.watcher.node_annotations import Annotations
from moorage.watcher.operators import Operators, workload_id
from moorage.watcher.oversized import checked_size
from moorage.watcher.owners import BETWEEN, Owners
from moorage.watcher.pods import project_pod
from moorage.watcher.shape_cache import PodShapes
from moorage.watcher.waiting_for_owners import WaitingForOwners

_FLAW, _NODE, _PROFILE = tag(facts.Flaw), tag(facts.Node), tag(facts.PlacementProfile)
_ANNOTATIONS, _POD, _NAMESPACE = tag(facts.NodeAnnotations), tag(facts.Pod), tag(facts.Namespace)
_JOB = tag(facts.Job)
_FINISHING = (facts.Pod, facts.Job)


def whole_cluster(objects: Iterable[Observation], settings: Settings | None = None) -> list[Observation]:
    """The input that tells a new Watcher, without any watch, that these objects are the whole cluster."""
    return [*objects, *map(Listed, Watcher.watches(settings or Settings()))]


class Watcher(Core[Observation]):
    name = "watcher"
    writer = "watcher"

    @classmethod
    def watches(cls, settings: Settings) -> tuple[type[Object], ...]:
        return *WATCHED, *(adapter.object_kind for adapter in settings.adapters)

    def __init__(self, state: State, settings: Settings, seed: int) -> None:
        self._state = state
        self._settings = settings
        # The kinds whose list is still arriving, each with the ids that the list has shown so far.
        self._listing: dict[str, set[str]] = {kind.__name__: set() for kind in self.watches(settings)}
        # The facts projected in this step, by tag and id, with None for a deletion. If an object changes several
        # times in one step, only its last version is written.
        self._latest: dict[tuple[str, str], Fact | None] = {}
        # The exception is a Job or a pod that finishes and is deleted in the same step. Its final fact is written
        # before its deletion, because the auditor needs to know how it ended.
        self._endings: list[Record] = []
        self._dependencies = Dependencies(settings)
        self._shapes = PodShapes(state)
        self._tolerations = ExpectedTolerations(settings)
        self._annotations = Annotations(settings, state.placement_profiles)
        self._operators = Operators(settings, self._dependencies, self._tolerations)
        self._owners = Owners(settings.adapters)
        self._waiting = WaitingForOwners(self._owners)
        # Work cannot be projected until the kinds that it depends on or that may own it have been listed once, so its
        # observations wait here. It is None from then on.
        self._early: list[Observation] | None = []
        self._unlisted_once = {*DEPENDENCY_KINDS, *self._operators.adapters, *(kind.__name__ for kind in BETWEEN)}
        self._now = 0.0

    def step(self, now: float, inbox: Sequence[Observation]) -> Step:
        self._now, was_listing = now, bool(self._listing)
        for observation in inbox:
            if self._early is None:
                self._observe(observation)
                continue
            if isinstance(observation, Listed):
                self._unlisted_once.discard(observation.kind.__name__)
            if tag_of(_kind_of(observation)) in (_POD, _JOB):
                self._early.append(observation)
            else:
                self._observe(observation)
        if self._early is not None and not self._unlisted_once:
            early, self._early = self._early, None
            self._observe_early(early)
        for held in self._waiting.take_due(now, everything=was_listing and not self._listing):
            self._project_and_note(held)
        for item in self._dependencies.take_outdated():
            self._project_again(item)
        latest, self._latest = self._latest, {}
        if annotations := {(_ANNOTATIONS, name): fact for name, fact in self._annotations.take()}:
            # Annotations are written first, so that no reader sees a node or a profile without those that it needs.
            latest = {**annotations, **latest}
        tables = self._state.tables
        records = [Record(name, id, fact) for (name, id), fact in latest.items() if fact != tables[name].get(id)]
        endings, self._endings = self._endings, []
        records += (each for ending in endings for each in (ending, Record(ending.tag, ending.id, None)))
        # Records that free room go last. A reader that stops midway then never sees room as free when another
        # record of this step has already taken it.
        records.sort(key=_releases)
        # The binder decides nothing until its epoch is answered with `synced`, which says that every kind is listed.
        binder = self._state.epochs.get("binder")
        if binder and not self._listing and not self._state.synced_epoch:
            records.append(put(Synced(id=binder.id, token=binder.token)))
        return Step(records=records, wake_at=self._waiting.next)

    def _observe_early(self, early: list[Observation]) -> None:
        """Owners go before what they own. The observations of each kind keep their order."""
        for observation in early:
            if isinstance(observation, Seen):
                self._link(observation.object)
        # No work has been projected yet, so none is outdated.
        self._dependencies.take_outdated()
        for observation in sorted(early, key=lambda each: _kind_of(each) not in self._operators.adapters):
            self._observe(observation)

    def _observe(self, observation: Observation) -> None:
        match observation:
            case Seen():
                self._see(observation.object)
            case Malformed(salvaged=Object() as item):
                self._see(item)
            case Gone(ref):
                id = id_of(ref)
                self._dependencies.forget(id, ref)
                self._owners.forget(ref.uid)
                self._waiting.drop(ref.uid)
                self._forget(tag_of(ref.kind), id)
                if ref.kind in self._operators.adapters:
                    self._set_operated(ref, [])
            case Malformed(ref, message):
                id = id_of(ref)
                self._dependencies.forget(id, ref)
                self._note(ref, id, *self._rejected(ref, id, message))
            case Listing(kind):
                self._listing[kind.__name__] = set()
                self._owners.begin_list(kind.__name__)
            case Listed(kind):
                self._owners.end_list(kind.__name__)
                self._dependencies.forget_unlisted(kind, self._listing[kind.__name__])
                self._forget_unlisted(kind.__name__)

    def _see(self, item: Object) -> None:
        self._link(item)
        if self._may_wait_for_owner(item) and self._waiting.hold(item, self._now):
            if (listed := self._listing.get(type(item).__name__)) is not None:
                listed.add(item.metadata.uid)
        else:
            self._waiting.drop(item.metadata.uid)
            self._project_and_note(item)

    def _link(self, item: Object) -> None:
        if type(item).__name__ not in self._operators.adapters:
            self._owners.see(item)
            return
        uid, was_known = item.metadata.uid, self._owners.knows(item.metadata.uid)
        was_queued, queued = (
            self._owners.is_queued(uid),
            bool(self._operators.queue_of(cast(OperatorObject, item), self._first_of(uid))),
        )
        self._owners.see(item, queued=queued)
        if was_known and queued != was_queued:
            self._dependencies.outdate(item.metadata.namespace)

    def _may_wait_for_owner(self, item: Object) -> bool:
        """True for what would be scheduled or queued by itself, if it did not turn out to have a queued owner."""
        metadata = item.metadata
        if not metadata.owner_references or metadata.deletion_timestamp:
            return False
        if isinstance(item, Pod):
            before = None if item.spec.node_name else self._known("Pod", metadata.uid)
            return not item.spec.node_name and (before is None or bool(before.workload))
        is_new = tag_of(type(item).__name__) == _JOB and self._first_of(metadata.uid) is None
        return is_new and bool(queue_of(metadata, self._dependencies.settings(metadata.namespace), None))

    def _project_and_note(self, item: Object) -> None:
        ref = item.ref
        id = id_of(ref)
        waits = isinstance(item, Pod) and not item.spec.node_name
        self._dependencies.see(id, item, owned=waits and bool(self._owners.ancestry(item.metadata).top))
        if isinstance(item, Node):
            self._annotations.set_node(id, item.metadata.annotations)
            for pod in self._shapes.offer(item.status.allocatable):
                self._project_again(pod)
        elif self._tolerations.learn(item):
            self._dependencies.outdate(ref.namespace or ref.name)
        if ref.kind in self._operators.adapters:
            self._project_operated(cast(OperatorObject, item))
            self._listing.get(ref.kind, set()).add(id)
        else:
            self._note(ref, id, *self._fact_or_flaw(ref, id, item))

    def _project_again(self, item: Dependent) -> None:
        uid = item.metadata.uid
        if isinstance(item, OperatorObject):
            self._link(item)
            self._project_operated(item)
        else:
            self._set(TAGS[type(item).__name__], uid, *self._fact_or_flaw(item.ref, uid, item))

    def _project_operated(self, item: OperatorObject) -> None:
        before = self._first_of(item.metadata.uid)
        queue = "" if self._owners.ancestry(item.metadata).top else self._operators.queue_of(item, before)
        self._set_operated(item.ref, self._operators.project(item, queue, before) if queue else [])

    def _set_operated(self, ref: Ref, made: list[facts.Job]) -> None:
        """Replaces all the facts of an operator's object."""
        if not made:
            self._operators.forget(ref.uid)
        for fact in made:
            self._set(_JOB, fact.id, fact, None)
        if not (made and made[0].id == ref.uid):
            self._forget(_JOB, ref.uid)
            index = len(made)
            while self._known("Job", id := workload_id(ref.uid, index)):
                self._forget(_JOB, id)
                index += 1

    def _first_of(self, uid: str) -> facts.Job | None:
        """The fact of a Job or of an operator's object, or that of its first replica."""
        known: facts.Job | None = self._known("Job", uid) or self._known("Job", workload_id(uid, 0))
        return known

    def _fact_or_flaw(self, ref: Ref, id: str, item: Object) -> tuple[Fact | None, facts.Flaw | None]:
        try:
            fact = self._project(id, item)
        except (ValueError, BadInput) as error:
            # A quantity decodes as text, so one that cannot be parsed is found only now.
            if isinstance(item, (Pod, Job, Node)) and not item.metadata.unreadable:
                salvaged = salvage(msgspec.json.decode(msgspec.json.encode(item)), type(item), str(error))
                return self._fact_or_flaw(ref, id, salvaged) if salvaged else self._rejected(ref, id, str(error))
            return self._rejected(ref, id, str(error))
        # A pod or a Job is told why in its own status, if it is Moorage's. A node has only an Event to say so.
        if isinstance(item, Node) and item.metadata.unreadable:
            return fact, _flaw(ref, id, unsupported(item, kueue_labels=False))
        return fact, None

    def _project(self, id: str, item: Object) -> Fact | None:
        if isinstance(item, Pod):
            settings = self._dependencies.settings(item.metadata.namespace)
            before, stamped = self._known("Pod", id), item.metadata.annotations.get(ADMISSION)
            shape = self._shapes.of(item, settings)
            top = self._owners.ancestry(item.metadata).top if item.metadata.owner_references else ""
            if member := top and self._operators.member(item, shape, top):
                pod = replace(project_pod(item, member.shape, settings, before), workload=member.workload)
            else:
                pod = project_pod(item, shape, settings, before)
            return with_membership(self._state, pod, stamped, before, settings)
        if isinstance(item, Job):
            if item.metadata.owner_references and self._owners.ancestry(item.metadata).top:
                return None
            settings = self._dependencies.settings(item.metadata.namespace)
            added = self._tolerations.of(item.metadata.namespace)
            return project_job(item, settings, self._dependencies.shapes, added, self._known("Job", id))
        if not isinstance(item, Node) and (reason := unsupported(item, kueue_labels=self._settings.kueue_labels)):
            raise ValueError(reason)
        if isinstance(item, (*DEFAULTING, *RUNTIME_KINDS)):
            return None
        if isinstance(item, PlacementProfile):
            check_profile(item, self._settings)
        return checked_size(PROJECTIONS[type(item)][1](id, item))

    def _known(self, kind: str, id: str) -> Any:
        """The object's most recent fact, from this step or else from the log."""
        return self._latest.get((tag_of(kind), id)) or self._state.tables[tag_of(kind)].get(id)

    def _rejected(self, ref: Ref, id: str, message: str) -> tuple[Fact | None, facts.Flaw]:
        """The fact and the flaw for an object of which not even a part can be projected.

        Normally it has no fact, so nothing uses it. But a pod that counts on a node, or an admitted Job, keeps its last
        fact, because it still takes up that room and quota.
        """
        state = self._state
        runs = (ref.kind == "Pod" and id in state.occupants) or (tag_of(ref.kind) == _JOB and id in state.admissions)
        return self._known(ref.kind, id) if runs else None, _flaw(ref, id, message)

    def _note(self, ref: Ref, id: str, fact: Fact | None, flaw: facts.Flaw | None) -> None:
        self._set(tag_of(ref.kind), id, fact, flaw)
        if ref.kind in self._listing:
            self._listing[ref.kind].add(id)

    def _forget(self, name: str, id: str) -> None:
        last = self._latest.get((name, id))
        self._set(name, id, None, None)
        if name == _POD:
            self._shapes.forget(id)
        elif name == _NAMESPACE:
            self._tolerations.forget(id)
        if isinstance(last, _FINISHING) and last.finished and last != self._state.tables[name].get(id):
            self._endings.append(put(last))
            del self._latest[name, id]

    def _set(self, name: str, id: str, fact: Fact | None, flaw: facts.Flaw | None) -> None:
        if name in self._state.tables:
            self._latest[name, id] = fact
        key = f"{name}/{id}"
        if flaw or key in self._state.flaws or (_FLAW, key) in self._latest:
            self._latest[_FLAW, key] = flaw
        if name == _PROFILE:
            self._annotations.set_profile(id, fact if isinstance(fact, facts.PlacementProfile) else None)
        elif name == _NODE and fact is None:
            self._annotations.set_node(id, {})

    def _forget_unlisted(self, kind: str) -> None:
        """Deletes every object that a finished list did not show. It was deleted while no watch was running."""
        name, listed = tag_of(kind), self._listing.pop(kind)
        flawed = (id_of(flaw.object) for flaw in self._state.flaws.values() if flaw.object.kind == kind)
        # Some kinds share a table, so only the ids that start with this kind's name are considered.
        prefix = f"{kind}/" if kind in SHARING_A_TABLE else ""
        for id in (*self._state.tables.get(name, ()), *flawed, *(id for other, id in self._latest if other == name)):
            if name == _JOB and (fact := self._known("Job", id)):
                # Operators' objects share the Jobs' table. The list of Jobs answers for kinds that have no adapter.
                own = fact.ref.kind if fact.ref.kind in self._operators.adapters else "Job"
                if own == kind and fact.ref.uid not in listed:
                    self._operators.forget(fact.ref.uid)
                    self._forget(name, id)
            elif id not in listed and id.startswith(prefix):
                self._forget(name, id)


def _flaw(ref: Ref, id: str, message: str) -> facts.Flaw:
    return facts.Flaw(id=f"{tag_of(ref.kind)}/{id}", object=ref, message=message[:MAX_MESSAGE])


def _kind_of(observation: Observation) -> str:
    match observation:
        case Seen():
            return type(observation.object).__name__
        case Gone(ref) | Malformed(ref):
            return ref.kind
        case Listing(kind) | Listed(kind):
            return kind.__name__


def _releases(record: Record) -> bool:
    fact = record.fact
    return fact is None or (isinstance(fact, _FINISHING) and fact.finished)
