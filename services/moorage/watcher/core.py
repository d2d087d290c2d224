"""The watcher's core. It takes observations of Kubernetes, and returns the records that bring `state` up to date."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from moorage.config.placement_profiles import check_profile
from moorage.config.settings import Settings
from moorage.events import facts
from moorage.events.decisions import MAX_MESSAGE
from moorage.events.observations import Gone, Listed, Listing, Malformed, Observation, Seen
from moorage.events.records import Fact, Record, Synced, put, tag
from moorage.model.cluster import Node
from moorage.model.controllers import Job
from moorage.model.errors import BadInput
from moorage.model.meta import Object, Ref
from moorage.model.names import ADMISSION
from moorage.model.pods import Pod
from moorage.model.profiles import PlacementProfile
from moorage.rules.salvage import salvage
from moorage.rules.unsupported import unsupported
from moorage.runtime.core import Core, Step
from moorage.state.fold import State
from moorage.watcher.dependencies import DEFAULTING, DEPENDENCY_KINDS, Dependencies
from moorage.watcher.expected_tolerations import ExpectedTolerations
from moorage.watcher.jobs import project_job
from moorage.watcher.kinds import PROJECTIONS, SHARING_A_TABLE, TAGS, WATCHED, id_of
from moorage.watcher.membership import with_membership
from moorage.watcher.node_annotations import Annotations
from moorage.watcher.oversized import checked_size
from moorage.watcher.pods import project_pod
from moorage.watcher.shape_cache import PodShapes

_FLAW, _NODE, _PROFILE = tag(facts.Flaw), tag(facts.Node), tag(facts.PlacementProfile)
_ANNOTATIONS, _POD, _NAMESPACE = tag(facts.NodeAnnotations), tag(facts.Pod), tag(facts.Namespace)
_FINISHING = (facts.Pod, facts.Job)


def whole_cluster(objects: Iterable[Observation]) -> list[Observation]:
    """The input that tells a new Watcher, without any watch, that these objects are the whole cluster."""
    return [*objects, *map(Listed, WATCHED)]


class Watcher(Core[Observation]):
    name = "watcher"
    writer = "watcher"
    watches = WATCHED

    def __init__(self, state: State, settings: Settings, seed: int) -> None:
        self._state = state
        self._settings = settings
        # The kinds whose list is still arriving, each with the ids that the list has shown so far.
        self._listing: dict[str, set[str]] = {kind.__name__: set() for kind in WATCHED}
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
        # Pods and Jobs cannot be projected until the kinds that they depend on have been listed once, so their
        # observations wait here. It is None from then on.
        self._early: list[Observation] | None = []

    def step(self, now: float, inbox: Sequence[Observation]) -> Step:
        for observation in inbox:
            if self._early is not None and _kind_of(observation) in ("Pod", "Job"):
                self._early.append(observation)
            else:
                self._observe(observation)
        if self._early is not None and DEPENDENCY_KINDS.isdisjoint(self._listing):
            early, self._early = self._early, None
            # No pod or Job has been projected yet, so none is outdated.
            self._dependencies.take_outdated()
            for observation in early:
                self._observe(observation)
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
        return Step(records=records)

    def _observe(self, observation: Observation) -> None:
        match observation:
            case Seen():
                self._see(observation.object)
            case Malformed(salvaged=Object() as item):
                self._see(item)
            case Gone(ref):
                id = id_of(ref)
                self._dependencies.forget(id, ref)
                self._forget(TAGS[ref.kind], id)
            case Malformed(ref, message):
                id = id_of(ref)
                self._dependencies.forget(id, ref)
                self._note(ref, id, *self._rejected(ref, id, message))
            case Listing(kind):
                self._listing[kind.__name__] = set()
            case Listed(kind):
                self._dependencies.forget_unlisted(kind, self._listing[kind.__name__])
                self._forget_unlisted(kind.__name__)

    def _see(self, item: Object) -> None:
        ref = item.ref
        id = id_of(ref)
        self._dependencies.see(id, item)
        if isinstance(item, Node):
            self._annotations.set_node(id, item.metadata.annotations)
            for pod in self._shapes.offer(item.status.allocatable):
                self._project_again(pod)
        elif self._tolerations.learn(item):
            self._dependencies.outdate(ref.namespace or ref.name)
        self._note(ref, id, *self._fact_or_flaw(ref, id, item))

    def _project_again(self, item: Pod | Job) -> None:
        uid = item.metadata.uid
        self._set(TAGS[type(item).__name__], uid, *self._fact_or_flaw(item.ref, uid, item))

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
            pod = project_pod(item, self._shapes.of(item, settings), settings, before)
            return with_membership(self._state, pod, stamped, before, settings)
        if isinstance(item, Job):
            settings = self._dependencies.settings(item.metadata.namespace)
            added = self._tolerations.of(item.metadata.namespace)
            return project_job(item, settings, self._dependencies.shapes, added, self._known("Job", id))
        if not isinstance(item, Node) and (reason := unsupported(item, kueue_labels=self._settings.kueue_labels)):
            raise ValueError(reason)
        if isinstance(item, DEFAULTING):
            return None
        if isinstance(item, PlacementProfile):
            check_profile(item, self._settings)
        return checked_size(PROJECTIONS[type(item)][1](id, item))

    def _known(self, kind: str, id: str) -> Any:
        """The object's most recent fact, from this step or else from the log."""
        return self._latest.get((TAGS[kind], id)) or self._state.tables[TAGS[kind]].get(id)

    def _rejected(self, ref: Ref, id: str, message: str) -> tuple[Fact | None, facts.Flaw]:
        """The fact and the flaw for an object of which not even a part can be projected.

        Normally it has no fact, so nothing uses it. But a pod that counts on a node, or an admitted Job, keeps its last
        fact, because it still takes up that room and quota.
        """
        state = self._state
        runs = (ref.kind == "Pod" and id in state.occupants) or (ref.kind == "Job" and id in state.admissions)
        return self._known(ref.kind, id) if runs else None, _flaw(ref, id, message)

    def _note(self, ref: Ref, id: str, fact: Fact | None, flaw: facts.Flaw | None) -> None:
        self._set(TAGS[ref.kind], id, fact, flaw)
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
        name, listed = TAGS[kind], self._listing.pop(kind)
        flawed = (id_of(flaw.object) for flaw in self._state.flaws.values() if flaw.object.kind == kind)
        # Some kinds share a table, so only the ids that start with this kind's name are considered.
        prefix = f"{kind}/" if kind in SHARING_A_TABLE else ""
        for id in (*self._state.tables.get(name, ()), *flawed, *(id for other, id in self._latest if other == name)):
            if id not in listed and id.startswith(prefix):
                self._forget(name, id)


def _flaw(ref: Ref, id: str, message: str) -> facts.Flaw:
    return facts.Flaw(id=f"{TAGS[ref.kind]}/{id}", object=ref, message=message[:MAX_MESSAGE])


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
