"""The binder's cycle."""

from collections.abc import Sequence

from moorage.binder.bindings import Bindings
from moorage.binder.evictions import Evictions
from moorage.binder.judge import Judge
from moorage.binder.outbox import Outbox
from moorage.binder.preemptors import Preemptors
from moorage.binder.reports import Reports
from moorage.binder.upkeep import Upkeep
from moorage.events.work import Proposal
from moorage.events.writes import Written
from moorage.placement.placer import Placer
from moorage.runtime.core import Core, Step, earliest
from moorage.runtime.settings import Settings
from moorage.state.fold import State


class Binder(Core[Proposal | Written]):
    name = "binder"
    writer = "binder"
    listens = "proposals"

    def __init__(self, state: State, settings: Settings, seed: int) -> None:
        self._placer = placer = Placer(state, settings.profiles, seed)
        self._outbox = outbox = Outbox()
        self._judge = Judge(state, settings, placer)
        self._upkeep = Upkeep(state)
        self._bindings = Bindings(state, settings, placer, outbox)
        self._evictions = Evictions(state, outbox)
        self._preemptors = Preemptors(state, settings, placer)
        self._reports = Reports(state, outbox)

    def step(self, now: float, inbox: Sequence[Proposal | Written]) -> Step:
        # 1. Catch up.
        self._placer.cluster.sync()
        self._judge.hear(now, [message for message in inbox if isinstance(message, Proposal)])
        for message in inbox:
            if isinstance(message, Written):
                self._outbox.answer(message, now)

        # 2. Drop what is done with. Adopted quota must be on the log before any more is given.
        records = self._upkeep.records()
        adopting = any(record.fact for record in records)

        # 3. Act on earlier commits, bindings first.
        records += self._preemptors.advance(now) or self._bindings.advance(now)
        records += self._evictions.advance(now)
        self._reports.advance(now)

        # 4. Decide.
        if not adopting:
            records += self._judge.decide(now)

        # A reader may stop midway, and must not see room or quota that is already taken again.
        records.sort(key=lambda record: record.fact is None)
        alarms = self._bindings.alarms, self._evictions.alarms, self._reports.pod_alarms, self._reports.crowd_alarms
        wake_at = earliest(self._preemptors.wake_at, *(each.next for each in alarms))
        return Step(records=records, writes=self._outbox.take(), wake_at=wake_at)
