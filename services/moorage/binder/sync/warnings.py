"""The Events that go with no other write: about flawed objects, overdue pods, and reservations that are given up."""

from moorage.binder.sync.messages import flawed, workload_event
from moorage.binder.sync.outbox import Outbox
from moorage.events.admissions import Admission
from moorage.events.decisions import Overdue
from moorage.events.writes import Announce
from moorage.model.names import SCHEDULER
from moorage.state.fold import State
from moorage.state.lifecycle import is_reservation
from moorage.state.pods_in_slots import overdue_message


class Warnings:
    def __init__(self, state: State, outbox: Outbox) -> None:
        self._state = state
        self._events = outbox.events
        self._flaws = state.flaws.follow()
        self._overdue = state.overdue.follow()
        self._admissions = state.admissions.follow()

    def advance(self, now: float) -> None:
        state = self._state
        for flaw in filter(None, map(state.flaws.get, self._flaws.take())):
            self._events.append(flawed(flaw, now))
        for overdue in filter(None, map(state.overdue.get, self._overdue.take())):
            self._about_overdue(overdue, now)
        for admission in filter(None, map(state.admissions.get, self._admissions.take())):
            self._about_reservation(admission, now)

    def _about_overdue(self, overdue: Overdue, now: float) -> None:
        state = self._state
        # A pod in no queue that nobody has evicted is not Moorage's business.
        if (overdue.workload or overdue.evicted) and (pod := state.pods.get(overdue.id)):
            reason, note = "Stranded" if overdue.stranded else "Overdue", overdue_message(pod, overdue)
            for item in filter(None, (pod, state.controllers.get(overdue.workload))):
                self._events.append(Announce(item.ref, "Warning", reason, "Waiting", note, SCHEDULER, now))

    def _about_reservation(self, admission: Admission, now: float) -> None:
        """It was never started, so no write stops it, and nothing else would say why it lost its place."""
        if (why := admission.evicted) and is_reservation(admission):
            workload = self._state.workloads[admission.id]
            if workload.controller or workload.pods:
                self._events.append(workload_event(workload.object, "Warning", why.reason, why.message, now))
