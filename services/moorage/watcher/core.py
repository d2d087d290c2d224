"""The watcher's core. It takes observations of Kubernetes, and returns the records that bring `state` up to date."""

from collections.abc import Iterable, Sequence
from typing import cast

import msgspec
from msgspec.structs import replace

from moorage.config.placement_profiles import check_profile
from moorage.config.settings import Settings
from moorage.events import facts
from moorage.events.accounts import Saved
from moorage.events.decisions import MAX_MESSAGE
from moorage.events.observations import Gone, Listed, Listing, Malformed, Observation, Seen
from moorage.events.records import Fact, Synced, put, tag
from moorage.model.adapters import POD_GROUP_KIND, OperatorObject
from moorage.model.cluster import Node
from moorage.model.controllers import Job
from moorage.model.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from moorage.model.errors import BadInput
from moorage.model.meta import Object, Ref
from moorage.model.pods import Pod
from moorage.model.profiles import PlacementProfile
from moorage.model.queues import ClusterQueue
from moorage.rules.salvage import salvage
from moorage.rules.unsupported import unsupported, unsupported_devices
from moorage.runtime.core import Core, Step
from moorage.state.fold import State
from moorage.watcher.changes import JOB, POD, Changes
from moorage.watcher.claim_uses import DEVICE_TAGS, ClaimUses
from moorage.watcher.dependencies import DEPENDENCY_KINDS, Dependencies
from moorage.watcher.kinds import PROJECTIONS, SHARING_A_TABLE, WATCHED, WITHOUT_FACTS, id_of, tag_of
from moorage.watcher.node_annotations import Annotations
from moorage.watcher.oversized import checked_size
from moorage.watcher.owners import BETWEEN
from moorage.watcher.saved_accounts import saved_accounts
from moorage.watcher.waiting_for_owners import WaitingForOwners
from moorage.watcher.work import Work

_NODE, _PROFILE = tag(facts.Node), tag(facts.PlacementProfile)
_ANNOTATIONS, _NAMESPACE = tag(facts.NodeAnnotations), tag(facts.Namespace)
_CLUSTER_QUEUE, _SAVED = tag(facts.ClusterQueue), tag(Saved)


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
        self._changes = Changes(state)
        self._claims = ClaimUses(state, self._changes, settings.queueing, offline=settings.claim_every_pod)
        self._dependencies = Dependencies(settings, self._claims, state.controllers)
        self._annotations = Annotations(settings, state.placement_profiles)
        self._work = work = Work(state, settings, self._changes, self._dependencies)
        self._waiting = WaitingForOwners(work.awaits_owner)
        # Work cannot be projected until the kinds that it depends on or that may own it have been listed once, so its
        # observations wait here. It is None from then on.
        self._early: list[Observation] | None = []
        owning = (kind.__name__ for kind in (*BETWEEN, POD_GROUP_KIND))
        of_claims = (kind.__name__ for kind in (ResourceClaim, ResourceClaimTemplate, ResourceSlice, DeviceClass))
        self._unlisted_once = {*DEPENDENCY_KINDS, *work.operator_kinds, *owning, *of_claims}
        self._now = 0.0
        self._listing_since: float | None = None

    def step(self, now: float, inbox: Sequence[Observation]) -> Step:
        self._now, was_listing = now, bool(self._listing)
        if self._listing_since is None or not was_listing:
            self._listing_since = now
        for observation in inbox:
            if self._early is not None and isinstance(observation, Listed):
                self._unlisted_once.discard(observation.kind.__name__)
            if self._early is not None and tag_of(_kind_of(observation)) in (POD, JOB):
                self._early.append(observation)
            else:
                self._observe(observation)
        if self._early is not None and not self._unlisted_once:
            early, self._early = self._early, None
            self._observe_early(early)
        # Once all kinds are listed, an owner that is still missing has gone, so nothing need wait for it. Pods go on
        # waiting if the lists took time, since their owner may have been made between two lists.
        has_listed = was_listing and not self._listing
        for item in self._waiting.take_due(now, owners=has_listed, pods=has_listed and self._listing_since == now):
            self._take_in(item)
        for reader in self._claims.take_outdated():
            if isinstance(reader, str):
                self._dependencies.outdate(reader)
            else:
                self._project_and_set(reader)
        for dependent in self._dependencies.take_outdated():
            self._work.link(dependent)
            self._project_and_set(dependent)
        # Annotations are written first, so that no reader sees a node or a profile without those that it needs.
        records = self._changes.take({(_ANNOTATIONS, name): fact for name, fact in self._annotations.take()})
        # The binder decides nothing until its epoch is answered with `synced`, which says that every kind is listed.
        binder = self._state.epochs.get("binder")
        if binder and not self._listing and not self._state.synced_epoch:
            records.append(put(Synced(id=binder.id, token=binder.token)))
        return Step(records=records, wake_at=self._waiting.next, dozes=not self._claims.follows_placements)

    def _observe_early(self, early: list[Observation]) -> None:
        """Owners go before what they own. The observations of each kind keep their order."""
        for observation in early:
            if isinstance(observation, Seen):
                self._work.link(observation.object)
        # No work has been projected yet, so none is outdated.
        self._dependencies.take_outdated()
        for observation in sorted(early, key=lambda each: _kind_of(each) not in self._work.operator_kinds):
            self._observe(observation)

    def _observe(self, observation: Observation) -> None:
        match observation:
            case Seen():
                self._see(observation.object)
            case Malformed(salvaged=Object() as item):
                self._see(item)
            case Gone(ref):
                self._dependencies.forget(id_of(ref), ref)
                self._gone(ref)
            case Malformed(ref, message):
                id = id_of(ref)
                self._dependencies.forget(id, ref)
                self._note_listed(ref.kind, id)
                self._set(tag_of(ref.kind), id, *self._rejected(ref, id, message))
            case Listing(kind):
                self._listing[kind.__name__] = set()
                self._work.owners.begin_list(kind.__name__)
            case Listed(kind):
                self._work.owners.end_list(kind.__name__)
                self._dependencies.forget_unlisted(kind, self._listing[kind.__name__])
                self._waiting.drop_unlisted(kind, self._listing[kind.__name__])
                self._forget_unlisted(kind.__name__)

    def _see(self, item: Object) -> None:
        for member in self._work.link(item):
            self._project_and_set(member)
        if self._listing:
            self._note_listed(type(item).__name__, id_of(item.ref))
        if not self._waiting.delay(item, self._now):
            self._take_in(item)

    def _take_in(self, item: Object) -> None:
        ref, work = item.ref, self._work
        waits = isinstance(item, Pod) and not item.spec.node_name
        self._dependencies.see(id_of(ref), item, owned=waits and work.has_queued_owner(item))
        if isinstance(item, Node):
            self._annotations.set_node(ref.name, item.metadata.annotations)
            for pod in work.shapes.offer(item.status.allocatable):
                self._project_and_set(pod)
        elif isinstance(item, ClusterQueue):
            self._changes.set(_SAVED, ref.name, saved_accounts(self._state, item))
        elif work.tolerations.learn(item):
            self._dependencies.outdate(ref.namespace or ref.name)
        self._project_and_set(item, ref)

    def _project_and_set(self, item: Object, ref: Ref | None = None) -> None:
        ref = ref or item.ref
        if ref.kind in self._work.operator_kinds:
            self._work.project_operated(cast(OperatorObject, item))
        else:
            id = id_of(ref)
            self._set(tag_of(ref.kind), id, *self._fact_or_flaw(ref, id, item))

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
        if isinstance(item, ResourceSlice) and (reason := unsupported_devices(item)):
            return fact, _flaw(ref, id, reason)
        return fact, None

    def _project(self, id: str, item: Object) -> Fact | None:
        if isinstance(item, Pod):
            return self._work.project_pod(item)
        if isinstance(item, Job):
            return self._work.project_job(item)
        if not isinstance(item, Node) and (reason := unsupported(item, kueue_labels=self._settings.kueue_labels)):
            raise ValueError(reason)
        if isinstance(item, WITHOUT_FACTS):
            return None
        if isinstance(item, PlacementProfile):
            check_profile(item, self._settings)
        fact = checked_size(PROJECTIONS[type(item)][1](id, item))
        if isinstance(fact, facts.FailedCreate) and (top := self._work.owners.top_of(fact.controller, fact.namespace)):
            # It is a JobSet's Job that says so, but the JobSet that must give its quota back.
            return replace(fact, controller=top)
        return fact

    def _rejected(self, ref: Ref, id: str, message: str) -> tuple[Fact | None, facts.Flaw]:
        """The fact and the flaw for an object of which not even a part can be projected.

        Normally it has no fact, so nothing uses it. But a pod that counts on a node, or an admitted Job, keeps its last
        fact, because it still takes up that room and quota.
        """
        state = self._state
        runs = (ref.kind == "Pod" and id in state.occupants) or (tag_of(ref.kind) == JOB and id in state.admissions)
        return self._changes.known(tag_of(ref.kind), id) if runs else None, _flaw(ref, id, message)

    def _note_listed(self, kind: str, id: str) -> None:
        if kind in self._listing:
            self._listing[kind].add(id)

    def _set(self, name: str, id: str, fact: Fact | None, flaw: facts.Flaw | None) -> None:
        if name in DEVICE_TAGS:
            self._claims.changed(name, id, fact)
        self._changes.set(name, id, fact, flaw)
        if name == _PROFILE:
            self._annotations.set_profile(id, fact if isinstance(fact, facts.PlacementProfile) else None)
        elif name == _NODE and fact is None:
            self._annotations.set_node(id, {})

    def _gone(self, ref: Ref) -> None:
        self._waiting.drop(ref.uid)
        self._forget(tag_of(ref.kind), id_of(ref))
        for member in self._work.forget(ref):
            self._project_and_set(member)

    def _forget(self, name: str, id: str) -> None:
        if name in (POD, JOB):
            self._changes.forget(name, id)
            self._claims.forget(id)
        else:
            self._set(name, id, None, None)
        if name == POD:
            self._work.forget_pod(id)
        elif name == _NAMESPACE:
            self._work.tolerations.forget(id)
        elif name == _CLUSTER_QUEUE:
            self._changes.set(_SAVED, id, None)

    def _forget_unlisted(self, kind: str) -> None:
        """Deletes every object that a finished list did not show. It was deleted while no watch was running."""
        name, listed = tag_of(kind), self._listing.pop(kind)
        ids = [id_of(flaw.object) for flaw in self._state.flaws.values() if flaw.object.kind == kind]
        if name == JOB or kind == POD_GROUP_KIND.__name__:
            for ref in self._work.unlisted(kind, listed):
                self._gone(ref)
        else:
            # Some kinds share a table, so only the ids that start with this kind's name are considered.
            prefix = f"{kind}/" if kind in SHARING_A_TABLE else ""
            ids += (id for id in self._changes.ids(name) if id.startswith(prefix))
        for id in ids:
            if id not in listed:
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
