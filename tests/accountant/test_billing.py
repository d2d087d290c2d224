"""The accountant's arithmetic."""

from datetime import timedelta
from fractions import Fraction

import pytest
from msgspec.structs import replace

from moorage.accountant.billing import Books
from moorage.auditor.translation import Translator
from moorage.events import audit
from tests.auditor.support import START, billed, counted, folded, translated
from tests.simulator.support import dies, flavor, job, node, pod_group, queues
from tests.whatif import support as whatif

HOUR = 3600
# 4 cores for 1 h and its pods' 30 s of grace, and then for 2 h. Then three Jobs of 3 cores for 1 h each.
FIRST_DAY_OF_A = 4 * Fraction(HOUR + 30, HOUR) + 4 * 2 + 3 * 3


def at_a_tenth(**core_hours):
    return {name: (Fraction(hours), Fraction(hours) / 10) for name, hours in core_hours.items()}


@pytest.fixture(scope="module")
def start(log):
    return log[0][1]


@pytest.fixture(scope="module")
def events(log):
    return translated(log)


def with_gap(log, first_hour, last_hour):
    """As an auditor tells it that missed the records between those hours."""
    before, missed = (
        [entry for entry in log if entry[1] - log[0][1] <= hour * HOUR] for hour in (first_hour, last_hour)
    )
    (offset, at, _), since = missed[-1], audit.moment(before[-1][1])
    loss = audit.Loss(reason="Compacted", message="", since=since)
    translator = Translator(folded(missed), replace(START, era=2, offset=offset, at=at, day=at // 86400, gap=loss))
    return [*translated(before), *translator.opening(), *translated(log[len(missed) :], translator)]


class Crashing(dict):
    """A table whose changelog takes only so many more writes."""

    def __init__(self, writes):
        self.writes = writes

    def __setitem__(self, key, value):
        self._spend()
        super().__setitem__(key, value)

    def __delitem__(self, key):
        self._spend()
        super().__delitem__(key)

    def _spend(self):
        if not self.writes:
            raise InterruptedError
        self.writes -= 1


def test_work_is_split_at_midnight_follows_its_grant_and_counts_while_it_runs(events, start):
    table, first = counted(events), audit.moment(start).date()
    second = first + timedelta(days=1)

    # b: 2 cores for 1 h; then a group with 2 cores for half an hour, and 1 core until 2 o'clock.
    assert billed(table, now=start + 30 * HOUR, last=first) == at_a_tenth(a=FIRST_DAY_OF_A, b=2 + 1 + 0.5)
    assert billed(table, now=start + 30 * HOUR, first=second) == at_a_tenth(a=5, b=2)
    assert billed(table, now=start + 999 * HOUR, first=second, last=second) == at_a_tenth(a=23, b=2)
    assert list(billed(table, ("day", "flavor"), now=start + 30 * HOUR)) == [f"{first}/f", f"{second}/f"]


def test_repeated_events_change_nothing(events):
    repeated = [event for end in range(0, len(events) + 7, 7) for event in events[max(end - 20, 0) : end]]

    assert billed(counted(repeated)) == billed(counted(events))


def test_a_crash_after_any_write_leaves_the_totals_exact(log, start):
    def by_day(table):
        return billed(table, ("day", "cluster_queue"), now=start + 30 * HOUR)

    events = with_gap(log, 23.6, 25)
    whole = Crashing(10**6)
    counted(events, whole)
    for writes in range(10**6 - whole.writes):
        with pytest.raises(InterruptedError):
            counted(events, table := Crashing(writes))

        assert by_day(counted(events, dict(table))) == by_day(whole)


def test_work_that_ended_in_a_gap_stops_where_it_began_and_work_that_went_on_is_billed_once(log, events, start):
    def first_day(events):
        return billed(counted(events), last=audit.moment(start).date())

    # The Job `owner` is admitted at 1 h and ends in this gap. `borrower` starts again in it.
    assert first_day(with_gap(log, 1.5, 2.6)) == at_a_tenth(a=FIRST_DAY_OF_A, b=1 + 0.5)
    assert first_day(with_gap(log, 2.1, 3.5)) == first_day(events)


def test_adopted_work_is_billed_from_its_admission_but_never_twice(events, start):
    admitted = next(event for event in events if isinstance(event, audit.Admitted))
    later = {"time": audit.moment(start + 2 * HOUR), "subject": ""}
    loss = audit.Loss(reason="LogReplaced", message="", since=audit.moment(start + HOUR))
    gap = audit.Gap(id="8", data=loss, **later)
    adopted = audit.Admitted(id="9", data=replace(admitted.data, adopted=True), **later)

    for history in ([adopted], [admitted, adopted], [admitted, gap, adopted]):
        assert billed(counted(history), now=start + 3 * HOUR) == at_a_tenth(a=12)


def test_an_event_with_an_absurd_time_is_refused_whole(events):
    admitted = next(event for event in events if isinstance(event, audit.Admitted))
    table = counted([admitted])
    before = dict(table)

    with pytest.raises(ValueError, match="over ten years"):
        Books(table, 0).count(1, audit.Released(id="9", subject="", time=audit.moment(1e11), data=admitted.data))

    assert table == before


@pytest.mark.parametrize(
    ("work", "core_hours"),
    [
        # Its replacement takes over its quota, and runs for the whole 2 h from when the first pod is deleted.
        (job("j", "q", cpu=4, runtime="2h"), 4 * (3 + Fraction(300, HOUR))),
        (job("j", "q", cpu=4, runtime="2h", spec={"podReplacementPolicy": "Failed"}), 4 * (1 + Fraction(360, HOUR))),
        (job("j", "q", cpu=4, meta=whatif.timed(delete="61m")), 4 * (1 + Fraction(120, HOUR))),
        (pod_group("g", "q", 1, 4, runtime="2h"), 4 * (1 + Fraction(360, HOUR))),
    ],
    ids=["replaced", "never replaced", "deleted", "in a group"],
)
def test_a_stranded_pod_is_not_billed(work, core_hours):
    """A pod tolerates a dead node for 300 s, has 30 s of grace, and is stranded 30 s after that."""
    quota = flavor("f", costPerHour={"cpu": "100m"}), queues("q", {"f": {"cpu": 4}})
    events = whatif.audited(*quota, node("a"), dies("a", "1h"), node("b", submit="1m"), work)

    assert billed(counted(events), now=whatif.START + 20 * HOUR) == at_a_tenth(q=core_hours)
