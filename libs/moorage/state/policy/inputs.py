"""Keeps what policies read, and the keys of lanes, in step with the fold."""

from collections import Counter
from collections.abc import Callable
from types import MappingProxyType
from typing import TYPE_CHECKING

from moorage.events.facts import LocalQueue
from moorage.model import policy_views
from moorage.model.meta import qualified
from moorage.model.quantity import amount, parse_quantity
from moorage.state.pending.index import WaitingRoom
from moorage.state.refusals.tracker import Change

if TYPE_CHECKING:
    from moorage.state.fold import State


class Policing:
    def __init__(self, state: "State", room: WaitingRoom, notice: Callable[[Change], None]) -> None:
        self._state = state
        self._room = room
        self._notice = notice

    def cluster_queue_changed(self, name: str) -> None:
        state = self._state
        had = name in state.policies.chosen
        state.policies.refresh(name, state.cluster_queues.get(name))
        if had != (name in state.policies.chosen):
            for id in [id for id, admission in state.admissions.items() if admission.cluster_queue == name]:
                self.workload_changed(id)
        if had or name in state.policies.chosen:
            for id in [id for id, local in state.local_queues.items() if local.spec.cluster_queue == name]:
                self.lane_changed(id)

    def workload_changed(self, id: str) -> None:
        state = self._state
        admission = state.admissions.get(id)
        if admission and admission.cluster_queue not in state.policies.chosen:
            admission = None
        changed = state.admitted_views.put(id, admission) if admission or id in state.admitted_views.entries else ()
        for view in changed:
            self._notice(Change("running", cluster_queue=view.cluster_queue, labels=view.labels))
        for lane in dict.fromkeys(qualified(view.namespace, view.local_queue) for view in changed):
            self.lane_changed(lane)

    def lane_changed(self, id: str) -> None:
        state, local = self._state, self._state.local_queues.get(id)
        queue = local.spec.cluster_queue if local else ""
        chosen = state.policies.chosen.get(queue)
        view = self._view(local) if local and chosen and chosen.has_lanes else None
        self._room.put_lane(id, queue, view, state.offset)

    def _view(self, local: LocalQueue) -> policy_views.LocalQueue:
        state, name = self._state, local.spec.cluster_queue
        usage, quota = state.admitted_views.usage.get((name, local.id), Counter()), Counter[str]()
        for group in state.cluster_queues[name].spec.resource_groups:
            for each in (each for flavor in group.flavors for each in flavor.resources):
                quota[each.name] += amount(each.name, each.nominal_quota)
        namespace, _, own_name = local.id.partition("/")
        served = state.served.get(local.id)
        return policy_views.LocalQueue(
            namespace=namespace,
            name=own_name,
            weight=float(parse_quantity(local.spec.fair_sharing.weight)),
            running=usage[""],
            usage=MappingProxyType({resource: used for resource, used in sorted(usage.items()) if resource and used}),
            quota=MappingProxyType(dict(quota)),
            last_turn=served.turn if served else 0,
        )
