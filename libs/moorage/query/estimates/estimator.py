"""Makes estimates from a State, as often as it is asked to."""

from collections import deque
from collections.abc import Collection, Iterator

from moorage.config.settings import Settings
from moorage.query.estimates.demands import EmptyCluster
from moorage.query.estimates.estimate import BEHIND, Estimate
from moorage.query.estimates.playout import Playout
from moorage.query.estimates.present import Present
from moorage.query.estimates.runs import likely_for
from moorage.quota.budgets.balances import Balances
from moorage.quota.namespaces.usage import NamespaceUsage
from moorage.state.fold import State
from moorage.state.limits import Departures


class Estimator:
    """It keeps what it has learned of the nodes and queues, so the second time costs less than the first."""

    def __init__(self, state: State, settings: Settings) -> None:
        self._state = state
        self._longest_grace = settings.queueing.max_victim_grace_period
        self._empty = EmptyCluster(state, settings)
        self._departures = Departures(state)
        self._usage = NamespaceUsage(state)
        self._balances = Balances(state)
        self._offset = state.offset

    @property
    def is_far_behind(self) -> bool:
        """Whether a new one would have less to read. Until it is used, it gathers the id of all that comes and goes."""
        return self._state.offset - self._offset > sum(map(len, self._state.tables.values()))

    def estimates(self, now: float, wanted: Collection[str]) -> dict[str, Estimate]:
        """All in one go."""
        made: dict[str, Estimate] = {}
        deque(self.estimating(self.present(now), wanted, made), maxlen=0)
        return made

    def present(self, now: float) -> Present:
        self._offset = self._state.offset
        self._departures.sync()
        self._usage.sync()
        self._balances.sync(now)
        return Present(
            self._state, self._empty, self._departures, self._usage, self._balances, now, self._longest_grace
        )

    def estimating(self, present: Present, wanted: Collection[str], made: dict[str, Estimate]) -> Iterator[int]:
        """Fills `made` for the wanted workloads that are pending or wait with quota. The State may change meanwhile."""
        yield from self._empty.sync()
        yield from present.read()
        made |= {id: present.known[id] for id in wanted if id in present.known}
        if not (played := [id for id in wanted if id in present.pending and id not in made]):
            return
        latest = Playout(present, played, by_limits=True)
        yield from latest.play()
        ends = {id: latest.starts[id] for id in played if id in latest.starts}
        for each in present.reservations:
            # The binder has reserved this time, and mends the reservation itself if it can no longer be kept.
            if each.at is not None and each.id in wanted and ends.get(each.id) != present.now:
                ends[each.id] = max(each.at, present.now)
        likely = Playout(present, [id for id, time in ends.items() if time > present.now], by_limits=False)
        yield from likely.play()
        for id in played:
            if (end := ends.get(id)) is not None:
                time = min(likely.starts.get(id) or max(likely_for(end, present.now), likely.now), end)
                made[id] = Estimate(time, end, at_once=id in latest.admitted_at_once)
            else:
                made[id] = Estimate(why_none=latest.reasons.get(id, BEHIND))
