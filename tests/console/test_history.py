"""Usage and timelines, against the accountant's exact arithmetic and the events themselves."""

from collections import Counter
from datetime import date, timedelta
from itertools import combinations

import pytest
from msgspec.structs import replace

from moorage.accountant.billing import decode_row
from moorage.accountant.statement import statement
from moorage.events import audit
from tests.console.support import GPU, USER, archive_of, serving

FIELDS = {"queue": "cluster_queue", "namespace": "namespace", "flavor": "flavor", "day": "day"}
FIRST, SECOND = date(2024, 1, 1), date(2024, 1, 2)


@pytest.fixture(scope="module")
def served(recorded):
    with serving(recorded.snapshot(), recorded.archive()) as served:
        yield served


def summed(rows, words, figure):
    totals = Counter()
    for row in rows:
        totals[tuple(row[word] for word in words)] += figure(row)
    return totals


@pytest.mark.parametrize("words", [*combinations(FIELDS, 1), *combinations(FIELDS, 2), tuple(FIELDS)])
def test_every_grouping_gives_the_accountants_figures_from_either_table(served, recorded, words):
    for first, last in (FIRST, FIRST), (SECOND, SECOND + timedelta(3)), (FIRST - timedelta(1), SECOND):
        rows = map(decode_row, recorded.table.values())
        exact = statement(rows, [FIELDS[word] for word in words], first, last, int(recorded.now * 1000))
        for finer in ((), ("workload",)):
            rows = served.get(f"usage?by={','.join(words + finer)}&from={first}&to={last}")["usage"]
            assert summed(rows, words, lambda row: row["cost"]) == pytest.approx({e.names: e.cost for e in exact})
            hours = summed(rows, words, lambda row: row["hours"][GPU])
            assert hours == pytest.approx({each.names: each.hours[GPU] for each in exact})


def test_a_users_usage_is_that_of_their_workloads_from_admission_to_release(served, recorded):
    users, expected = {}, Counter()
    for event in recorded.events:
        left = (recorded.now - event.time.timestamp()) / 3600
        if isinstance(event, audit.Submitted):
            users[event.data.workload.uid] = event.data.request.labels[USER], 0
        elif isinstance(event, audit.Admitted | audit.Resized | audit.Released):
            (user, had), quota = users[event.data.workload.uid], getattr(event.data, "quota", None)
            has = sum(each.amount for each in quota.shares if each.resource == GPU) if quota else 0
            users[event.data.workload.uid] = user, has
            expected[user] += (has - had) * left
    answer = served.get(f"usage?by=label:{USER}&sort={GPU}")
    assert {row[f"label:{USER}"]: row["hours"][GPU] for row in answer["usage"]} == pytest.approx(expected)
    assert [row[f"label:{USER}"] for row in answer["usage"]] == [user for user, _ in expected.most_common()]
    assert USER in answer["labelKeys"]
    own = served.get(f"namespaces/vision/usage?by=label:{USER},label:absent", "vision")["usage"]
    assert [(row[f"label:{USER}"], row["label:absent"]) for row in own] == [("chen", ""), ("dev", "")]


def test_a_page_of_usage_has_the_totals_of_all(served):
    whole, page = served.get("usage?by=workload"), served.get("usage?by=workload&offset=2&limit=3")
    assert (page["usage"], page["nextOffset"], page["total"]) == (whole["usage"][2:5], 5, len(whole["usage"]))
    assert page["cost"] == pytest.approx(sum(row["cost"] for row in whole["usage"]))
    assert served.request("usage?from=2024-01-03&to=2024-01-02").status == 400
    assert served.get("usage?from=9999-12-30&to=9999-12-31&by=day")["usage"] == []


def test_it_says_what_it_cannot_count(served, recorded):
    assert served.get("usage")["notes"] == served.get("usage?by=workload")["notes"] == []
    assert "only from 2024-01-01" in served.get("usage?by=workload&from=2023-12-01")["notes"][0]


def test_a_timeline_has_each_event_once_and_outlasts_its_workload(recorded):
    ended = next(
        each.data.workload for each in recorded.events if isinstance(each, audit.Finished) and not each.data.pod
    )
    own = [
        e for e in recorded.events if getattr(e.data, "workload", None) == ended and not isinstance(e, audit.Ongoing)
    ]
    with serving(recorded.snapshot(0), archive_of(recorded.events * 2, {})) as served:
        answer = served.get(f"namespaces/{ended.namespace}/workloads/job/{ended.name}")
    assert answer["workloads"] == []
    assert [each["type"] for each in answer["timeline"]] == [type(each).__name__.lower() for each in own]


def test_what_kafka_would_have_dropped_is_forgotten(recorded):
    first = next(each for each in recorded.events if isinstance(each, audit.Submitted))
    later = replace(first, id="9" + first.id[1:], time=first.time + timedelta(100))
    name = first.data.workload
    with serving(recorded.snapshot(0), archive_of([*recorded.events[:200], later], {})) as served:
        timeline = served.get(f"namespaces/{name.namespace}/workloads/job/{name.name}")["timeline"]
    assert [each["time"][:7] for each in timeline] == ["2024-04"]
