"""What the API answers, against the commands and the published document."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
from msgspec.structs import replace

from moorage.cli.snapshot import settings_for, take
from moorage.cli.sources import Source
from moorage.console.estimates import FAILED
from moorage.events.admissions import Admission
from moorage.events.records import delete, put
from moorage.events.shape import derive
from moorage.query.estimates.estimator import Estimator
from tests.claims import objects as claims
from tests.console.support import GPU, TEAMS, Recorded, serving
from tests.events.traffic import SCHEMAS
from tests.query.support import moorage, running
from tests.rig.process import run
from tests.simulator.support import cohort, flavor, job, node, pod, pod_group, pod_spec, queues, write

HOUR = {"moorage.dev/max-exec-time-seconds": "3600"}
CLUSTER = [
    node("n-10", 4, zone="a"),
    node("n-2", 4, zone="a", spec={"unschedulable": True}),
    node("other", 2),
    flavor("f"),
    cohort("all", {"f": {"cpu": 1}}),
    *queues("q", {"f": {"cpu": 2}}, cohortName="all"),
    *queues("r", {"f": {"cpu": 2}}, cohortName="all"),
    running("busy", 3) | {"spec": pod_spec(3, nodeName="n-10")},
    pod("loose", "500m", on="n-10"),
    job("first", "q", cpu=4, labels={"user": "ann"}),
    job("second", "q", labels=HOUR),
    job("lost", "nowhere"),
    job("held", "r", meta={"annotations": {"moorage.dev/hold": "true"}}),
    *pod_group("gang", "r", 2, 9),
]


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    return write(tmp_path_factory.mktemp("dump") / "cluster.json", *CLUSTER)


@pytest.fixture(scope="module")
def small(dump):
    source = Source([dump], None, None, None, True, False, None)
    with serving(take(source, settings_for(source))) as served:
        served.settled("plan")
        yield served


def names(answer):
    return [each["name"] for each in answer["workloads"]]


def test_the_rows_are_those_of_get_workloads_page_by_page(small, dump):
    printed = json.loads(moorage("get", "workloads", "-A", "-f", dump, "-o", "json").stdout)["workloads"]
    pages = [small.get(f"workloads?limit=4&offset={offset}") for offset in (0, 4)]
    assert [row for page in pages for row in page["workloads"]] == printed
    assert [(page["total"], page["nextOffset"]) for page in pages] == [(6, 4), (6, None)]
    assert any(row["estimatedStart"] for row in printed)


@pytest.mark.parametrize("target", ["job/first", "job/held", "group/gang", "pod/busy", "pod/loose"])
def test_one_workload_is_what_explain_says(small, dump, target):
    printed = json.loads(moorage("explain", target, "-f", dump, "-o", "json").stdout)
    answer = small.get(f"namespaces/default/workloads/{target}")
    assert {key: answer[key] for key in printed} == printed


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("state=running", ["busy"]),
        ("state=held", ["held"]),
        ("state=waiting&queue=q", ["first", "second"]),
        ("search=USER%3Dann+fir", ["first"]),
        ("search=nowhere", ["lost"]),
        ("node=n-10", ["busy"]),
        ("node=n-2", []),
    ],
)
def test_work_is_found_by_state_queue_words_and_node(small, query, found):
    assert names(small.get(f"workloads?{query}")) == found


def test_a_cohort_has_its_own_quota_and_its_members(small):
    answer = small.get("queues")
    quotas = {each["name"]: each["quotas"][0] for each in (*answer["queues"], *answer["cohorts"])}
    figures = {name: (each["quota"], each["usage"], each["borrowed"]) for name, each in quotas.items()}
    assert figures == {"q": (2, 3, 1), "r": (2, 0, 0), "all": (5, 3, 0)}
    assert [(each["weightedShare"], each["pending"]) for each in answer["queues"]] == [(200, 2), (0, 1)]
    assert answer["localQueues"][0]["usage"] == {"cpu": 3}


def test_nodes_go_by_zone_or_by_any_label_and_a_cordoned_one_has_nothing_free(small):
    answer = small.get("nodes")
    rooms = [
        (each["name"], each["domain"], each["used"].get("cpu"), each["free"].get("cpu")) for each in answer["nodes"]
    ]
    assert rooms == [("n-2", ["a"], None, None), ("n-10", ["a"], 3.5, 0.5), ("other", [], None, 2)]
    assert [(each["nodes"], each["allocatable"]["cpu"]) for each in answer["domains"]] == [(2, 8), (1, 2)]
    assert small.get("nodes?limit=1")["domains"][0]["nodes"] == 2
    assert len(small.get("nodes?by=kubernetes.io/hostname")["domains"]) == 3


@pytest.mark.parametrize(
    ("path", "code", "saying"),
    [
        ("workloads?limit=0", 400, "limit"),
        ("workloads?limit=1001", 400, "1000"),
        ("workloads?state=asleep", 400, "asleep"),
        ("workloads?token=x", 400, "unknown field `token`"),
        ("nodes?by=a%20b", 400, "keys of node labels"),
        ("usage?by=colour", 400, "'colour' is none of queue"),
        ("usage?by=label:a%22b", 400, "is none of"),
        ("usage?from=yesterday", 400, "from"),
        ("usage", 404, "only on Kafka"),
        ("namespaces/No_Such/queues", 400, "no namespace"),
        ("namespaces/default/workloads/job/absent", 404, "there is no job absent in namespace default"),
        ("namespaces/other/workloads/job/first", 404, "there is no job first in namespace other"),
        ("secrets", 404, "not found"),
    ],
)
def test_a_bad_question_is_refused_by_name(small, path, code, saying):
    response = small.request(path)
    assert (response.status, response.json()["code"]) == (code, code)
    assert saying in response.json()["message"]


def test_pods_have_their_devices_and_nodes_count_them():
    def partition(name, memory):
        return {"name": name, "consumesCounters": [{"counterSet": "card", "counters": {"memory": {"value": memory}}}]}

    card = {"sharedCounters": [{"name": "card", "counters": {"memory": {"value": "2"}}}]}
    parts = [partition("whole", "2"), partition("left", "1"), partition("right", "1")]
    cluster = (
        node("a"),
        claims.slice_of("a", 3),
        node("b"),
        claims.slice_of("b", parts, spec=card),
        claims.device_class(),
    )
    on = {name: claims.making("one") | {"nodeSelector": {"kubernetes.io/hostname": name}} for name in "ab"}
    work = job("train", "q", 2, template=on["a"]), pod("small", spec=on["b"])
    queue = flavor("f"), queues("q", {"f": {"cpu": 9, "example.com/gpu": 9}}), claims.template("one")
    config = {
        "apiVersion": "moorage.dev/v1",
        "kind": "Configuration",
        "resources": {"deviceClassMappings": [claims.mapping()]},
    }
    with serving(Recorded(*cluster, *queue, *work, seconds=60, config=config).snapshot()) as served:
        train, small = (served.get(f"namespaces/default/workloads/{each}") for each in ("job/train", "pod/small"))
        nodes = served.get("nodes")["nodes"]
    held = {(each["driver"], each["pool"], each["device"]) for pod in train["members"] for each in pod["devices"]}
    assert ({each[:2] for each in held}, len(held)) == ({(claims.DRIVER, "a")}, 2)
    assert train["requests"]["example.com/gpu"] == 2
    [[taken]] = (each["devices"] for each in small["members"])
    free = [each["free"].get(f"{claims.DRIVER}/devices", 0) for each in nodes]
    assert free == [1, 0 if taken["device"] == "whole" else 1]


def test_the_log_tells_of_a_job_in_no_queue_and_of_another_schedulers_pod():
    snapshot = Recorded(node("n", 1), job("plain", None, 2), seconds=60).snapshot()
    state = snapshot.state
    waiting = next(each for each in state.pods.values() if not each.node)
    state.apply(
        state.offset + 1,
        put(
            replace(waiting, id="x", name="foreign", controller="", shape=derive(waiting.shape, profile="", labels={}))
        ),
    )
    with serving(snapshot) as served:
        plain, foreign = (served.get(f"namespaces/default/workloads/{each}") for each in ("job/plain", "pod/foreign"))
    assert sorted(str(each["node"]) for each in plain["members"]) == ["None", "n"]
    assert "Insufficient cpu" in plain["pods"][0]["message"]
    assert "Insufficient cpu" in foreign["pods"][0]["message"]


def test_a_fault_in_the_estimates_costs_only_the_start_times(recorded, monkeypatch, caplog):
    monkeypatch.setattr(Estimator, "present", lambda self, now: 1 / 0)
    with serving(recorded.snapshot()) as served:
        rows = served.settled("workloads?state=waiting")["workloads"]
    assert {each["whyNoEstimate"] for each in rows} == {FAILED}
    assert "ZeroDivisionError" in caplog.text


def test_it_says_so_while_it_reads_the_log():
    with serving(None) as served:
        response = served.request("workloads")
    assert (response.status, response.headers["Retry-After"]) == (503, "1")


def test_the_plan_has_the_times_of_the_rows_and_reserved_room_is_not_free(recorded):
    with serving(recorded.snapshot()) as served:
        rows, plan, nodes = (served.settled(path) for path in ("workloads?state=waiting", "plan", "nodes"))
    starts = {
        (each["namespace"], each["name"]): each["latestStart"] for each in rows["workloads"] if each["latestStart"]
    }
    assert {(each["namespace"], each["name"]): each["latestStart"] for each in plan["starting"]} == starts != {}
    ends = [each["endsBy"] for each in plan["running"]]
    assert plan["now"] <= ends[0]
    assert ends == sorted(ends)
    assert any(each["reserved"] for each in plan["starting"])
    assert nodes["all"]["used"][GPU] == sum(each["requests"][GPU] for each in plan["running"])
    for each in (each for each in nodes["nodes"] if each["state"] == "Ready"):
        assert sum(each[part].get(GPU, 0) for part in ("used", "reserved", "free")) == 8
    assert nodes["all"]["reserved"][GPU] > 0


def test_answers_follow_the_log_as_if_they_were_made_afresh(recorded):
    """One view is kept through the last part of the log, with its ledger, placer and indexes."""
    paths, cut = ("workloads", "queues", "nodes", "plan"), len(recorded.log) * 9 // 10
    snapshot = recorded.snapshot(cut)
    with serving(snapshot) as kept, serving(recorded.snapshot()) as fresh:
        for start in range(cut, len(recorded.log), 40):
            kept.get("workloads")
            part = recorded.log[start : start + 40]
            kept.call(lambda part=part: [snapshot.state.apply(offset, record) for offset, _, record in part])
        for path in paths:
            assert kept.settled(path) == fresh.settled(path)


def test_changes_waits_for_the_log(recorded):
    snapshot = recorded.snapshot()
    state = snapshot.state
    with serving(snapshot) as served, ThreadPoolExecutor() as pool:
        served.settled("plan")
        waiting = pool.submit(served.get, f"changes?after={(version := served.get('changes')['version'])}")
        with pytest.raises(TimeoutError):
            waiting.result(0.5)
        served.call(lambda: state.apply(state.offset + 1, delete(Admission, next(iter(state.admissions)))))
        assert waiting.result()["version"] != version


def test_every_path_answers_as_the_published_document_says(recorded, tmp_path):
    run([sys.executable, "-m", "moorage.console.openapi", tmp_path])
    text = (tmp_path / "openapi.json").read_text()
    assert text == (SCHEMAS / "openapi.json").read_text(), "run: python -m moorage.console.openapi schemas"
    document = json.loads(text)
    with serving(recorded.snapshot(), recorded.archive()) as served:
        for team in TEAMS:
            name = names(served.get(f"namespaces/{team}/workloads"))[-1]
            for path, item in document["paths"].items():
                answer = served.get(path[1:].format(namespace=team, kind="job", name=name))
                schema = item["get"]["responses"]["200"]["content"]["application/json"]["schema"]
                jsonschema.Draft202012Validator(schema | {"components": document["components"]}).validate(answer)
