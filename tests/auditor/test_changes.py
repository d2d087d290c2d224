"""The table of `moorage audit` says what a change changed."""

from copy import deepcopy
from datetime import timedelta, timezone

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.cli.audit_events import Filter, Timeline, chosen_types
from moorage.cli.differences import differences
from moorage.events import audit
from tests.auditor.support import translated
from tests.simulator.support import flavor, job, logged, node, priority_class, queues


def later(made, at):
    made = deepcopy(made)
    made["metadata"].setdefault("annotations", {})["moorage.dev/simulate-update"] = at
    return made


def events_of(*objects):
    """As they are read from the topic."""
    return [audit.decode_event(msgspec.json.encode(each)) for each in translated(logged(*objects))]


def details(events, types, **chosen):
    """The table's last column. As from Kafka, the events come from where the table asks, and a few at a time."""
    options = {"target": None, "namespace": None, "queue": None, "since": None, "until": None} | chosen
    timeline = Timeline(Filter(chosen_types([types]), **options))
    read = [each for each in events if not timeline.start or each.time >= timeline.start]
    text = b"".join(timeline.lines(read[start : start + 3]) for start in range(0, len(read), 3))
    heading, *rows = text.decode().splitlines()
    assert heading.startswith("TIME")
    return ["".join(row.split(None, 3)[3:]) for row in rows]


@pytest.fixture(scope="module")
def events():
    tainted = {"taints": [{"key": "repair", "effect": "NoSchedule"}], "unschedulable": True}
    return events_of(
        node("n", labels={"pool": "a"}),
        later(node("n", 8, labels={"pool": "b", "new": "yes"}, spec=tainted), "1h"),
        later(node("n", 8, labels={"pool": "b"}), "2h"),
        flavor("spot"),
        flavor("own"),
        queues("q", {"spot": {"cpu": 1}, "own": {"cpu": 1}}),
        later(queues("q", {"spot": {"cpu": 1}, "own": {"cpu": 2}})[0], "1h"),
        later(queues("q", {"own": {"cpu": 2}, "spot": {"cpu": 1}}, cohortName="all")[0], "50h"),
        queues("r", {"own": {"cpu": 1}}),
        priority_class("high", 10),
        later(priority_class("high", 0), "1h"),
        job("j", "q", pods=4, cpu=2),
        later(job("j", "r", pods=3, cpu=2, priority_class="high"), "30h"),
    )


def test_an_object_is_outlined_at_first_and_then_only_what_differs_is_shown(events):
    first, *rest = details(events, "changed", target=("node", "n"))
    assert '"pool":"a"' in first
    taint = '{"key":"repair","effect":"NoSchedule"}'
    assert [set(each.split("; ")) for each in rest] == [
        {
            "labels.pool a → b",
            "labels.new unset → yes",
            "allocatable.cpu 4 → 8",
            f"added taints {taint}",
            "unschedulable false → true",
        },
        {"labels.new yes → unset", f"removed taints {taint}", "unschedulable true → false"},
    ]
    assert details(events, "changed", target=("workloadpriorityclass", "high")) == ["value 10", "value 10 → 0"]


QUEUE_CHANGES = [
    "resourceGroups.flavors[own].resources[cpu].nominalQuota 1 → 2",
    "order of resourceGroups.flavors spot, own → own, spot; cohortName unset → all",
]


def test_a_quota_is_named_by_its_flavor_and_resource_and_a_new_order_is_a_change(events):
    assert details(events, "changed", target=("clusterqueue", "q"))[1:] == QUEUE_CHANGES


@pytest.mark.parametrize("zone", [0, 14, -11])
def test_a_period_that_begins_days_after_the_version_before_still_shows_the_difference(events, zone):
    since = (events[0].time + timedelta(hours=49)).astimezone(timezone(timedelta(hours=zone)))
    assert details(events, "changed", since=since) == QUEUE_CHANGES[1:]


def test_a_job_that_moves_is_compared_with_what_it_was_in_the_other_queue(events):
    expected = ["LocalQueue q → r; pods 4 → 3; priorityClass unset → high"]
    assert details(events, "updated", queue="r") == expected
    assert details(events, "updated", target=("job", "j"), since=events[0].time + timedelta(hours=29)) == expected


def test_quota_that_is_given_back_in_part_is_shown_as_a_difference():
    work = job("j", "q", pods=2, runtime="1h", spec={"completions": 3})
    events = events_of(node("n"), flavor("f"), queues("q", {"f": {"cpu": 4}}), work)
    assert details(events, "resized") == ["pods 2 → 1; cpu on f 2 → 1"]


def test_nothing_is_compared_with_what_was_removed_or_came_before_a_gap(events):
    first, second = (each for each in events if isinstance(each, audit.Changed) and each.data.name == "high")
    envelope = {"id": first.id, "subject": first.subject, "time": first.time}
    loss = audit.Loss(reason="Compacted", message="")
    for between in (audit.Removed(**envelope, data=first.data), audit.Gap(**envelope, data=loss)):
        assert details([second, between, first], "changed")[-1] == "value 10"


def test_a_period_is_read_from_its_own_start_if_it_shows_no_changes(events):
    since = events[0].time + timedelta(hours=5)
    assert Timeline(Filter(chosen_types(["admitted"]), None, None, None, since, None)).start == since


_WORDS = st.sampled_from(["name", "a", "b"])
_JSON = st.recursive(
    _WORDS | st.integers(2, 4), lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner), max_leaves=8
)


@given(_JSON, _JSON)
def test_something_is_said_exactly_when_the_versions_differ(old, new):
    assert bool(list(differences(old, new))) == (old != new)


def test_an_empty_selector_is_not_the_same_as_none():
    assert list(differences({}, {"namespaceSelector": {}})) == ["namespaceSelector unset → {}"]
