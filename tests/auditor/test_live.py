"""What the scenario leaves on Kafka."""

import asyncio
import csv
import io
import json
import sys
from datetime import datetime, timedelta
from fractions import Fraction
from pathlib import Path

import yaml
from aiokafka import AIOKafkaProducer

from moorage.events.audit import decode_event
from moorage.events.topics import LAYOUTS
from tests.auditor.scenario import ABORTED, PLANTED
from tests.auditor.support import raw_records
from tests.rig.process import Process
from tests.whatif.support import audited, decisions

EXAMPLE = Path(__file__).parents[2] / "examples/audit_consumer.py"


def kind(event):
    return event["type"].removeprefix("dev.moorage.")


def of_type(events, name):
    return [event for event in events if kind(event) == name]


def hours(start, end):
    return Fraction((end - start) // timedelta(milliseconds=1), 3_600_000)


def test_a_deleted_jobs_whole_life_is_told_once_and_in_order(history):
    events = history.events("job/train", "-n", "a")

    own = [kind(event) for event in events if event["data"]["pod"] is None]
    # Its last pod may or may not be counted as done before the Job is.
    assert [name for name in own if name not in ("refused", "resized")] == [
        *("submitted", "admitted", "evicted", "released"),
        *("admitted", "finished", "released"),
    ]
    stopped = own.index("released")
    assert "refused" in own[stopped : own.index("admitted", stopped)]
    # Its quota comes back pod by pod, unless both are seen to have left at once.
    sizes = [event["data"]["quota"]["pods"] for event in of_type(events, "resized")]
    assert sizes[: own[:stopped].count("resized")] in ([], [1])
    assert "resized" not in own[: own.index("evicted")]
    pods = {}
    for event in events:
        if pod := event["data"]["pod"]:
            pods.setdefault(pod["name"], []).append(event["data"].get("outcome") or kind(event))
    assert sorted(pods.values()) == [["placed", "bound", "Deleted"]] * 2 + [["placed", "bound", "Succeeded"]] * 2

    first, second = (event["data"] for event in of_type(events, "admitted"))
    share = {"flavor": "reserved", "resource": "cpu", "amount": 4000, "borrowed": 2000}
    assert (first["quota"]["shares"], second["quota"]["shares"]) == ([share | {"price": "2"}], [share | {"price": "3"}])
    assert first["passedOver"] == [{"plan": "spot", "reason": "its nodes had no room for all the pods"}]
    [evicted] = (event["data"] for event in of_type(events, "evicted"))
    assert (evicted["reason"], evicted["by"]["namespace"], evicted["by"]["name"]) == ("Preempted", "b", "urgent")
    assert [each["data"]["outcome"] for each in of_type(events, "finished") if not each["data"]["pod"]] == ["Succeeded"]

    timeline = history.moorage("audit", "job/train", "-n", "a").stdout.splitlines()
    assert [line.split()[1] for line in timeline] == ["EVENT", *map(kind, events)]
    assert "cpu 4 on reserved at 2 (2 borrowed); passed over spot" in timeline[own.index("admitted") + 1]


def test_what_was_decided_while_the_auditor_was_dead_is_told_too(history):
    events = history.events("--queue=b")

    work = [kind(event) for event in events if "workload" in event["data"]]
    assert work == ["submitted", "reserved", "admitted", "placed", "bound", "finished", "finished", "released"]
    assert {event["subject"] for event in of_type(events, "changed")} == {"clusterqueue/b", "b/localqueue/b"}
    assert not history.events("--type=gap")
    reserved = of_type(events, "reserved")[0]["time"]
    during = history.events("-A", f"--since={reserved}", f"--until={reserved}", "--type=reserved,submitted,released")
    assert list(map(kind, during)) == ["reserved"]


def test_the_totals_are_those_computed_by_hand(history):
    def times(target, namespace, types):
        events = history.events(target, "-n", namespace, f"--type={types}")
        return [datetime.fromisoformat(event["time"]) for event in events]

    start, stop, again, end = times("job/train", "a", "admitted,released")
    resized = times("job/train", "a", "resized")
    # After the eviction, one pod's quota comes back first, unless both are seen to have left at once.
    left, shrunk = min(resized[0], stop), next(each for each in resized if each > again)
    urgent = hours(*times("job/urgent", "b", "admitted,released"))
    usage = history.usage("--by=queue,namespace,flavor")
    notebook = hours(*times("pod/notebook", "a", "admitted"), datetime.fromisoformat(usage["asOf"]))

    before = 4 * hours(start, left) + 2 * hours(left, stop)
    after = 4 * hours(again, shrunk) + 2 * hours(shrunk, end)
    expected = [
        ("a", "reserved", before + after, 2 * before + 3 * after),
        ("a", "spot", notebook, notebook / 2),
        # The price rose while it ran.
        ("b", "reserved", 2 * urgent, 2 * 2 * urgent),
    ]
    assert usage["usage"] == [
        {"queue": q, "namespace": q, "flavor": f, "hours": {"cpu": float(round(h, 9))}, "cost": float(round(cost, 9))}
        for q, f, h, cost in expected
    ]
    sheet = history.moorage("usage", "--from=2d", "-o", "csv").stdout
    heading, _, b = csv.reader(io.StringIO(sheet), quoting=csv.QUOTE_NONNUMERIC)
    assert heading == ["queue", "cpu hours", "cost"]
    assert b == ["b", usage["usage"][2]["hours"]["cpu"], usage["usage"][2]["cost"]]


def test_simulating_the_export_reproduces_the_admissions_flavors_and_evictions(history):
    def untimed(events):
        return {name: [(kind, *flavors) for kind, _, *flavors in steps] for name, steps in decisions(events).items()}

    events = [decode_event(json.dumps(event).encode()) for event in history.events("-A")]
    admitted = ("admitted", ("reserved", 4000))
    assert untimed(events)["train"] == [admitted, ("evicted",), ("released",), admitted, ("released",)]

    whole = history.moorage("export", "--since=2h")

    assert untimed(audited(list(yaml.safe_load_all(whole.stdout)))) == untimed(events)
    assert "history begins at" in whole.stderr
    assert PLANTED not in whole.stdout

    # From the instant that urgent arrives, when train is running already.
    [arrival] = history.events("job/urgent", "-n", "b", "--type=submitted")
    rest = history.moorage("export", f"--since={arrival['time']}").stdout
    assert untimed(audited(list(yaml.safe_load_all(rest)))) == untimed(events) | {"train": untimed(events)["train"][1:]}


def test_explain_and_get_read_the_log(history):
    [train] = history.waiting["workloads"]
    assert (train["name"], train["position"]) == ("train", 1)
    # The most hopeful comes first, and the spot node could never hold it.
    assert [each["name"] for each in train["flavors"]] == ["reserved", "spot"]
    queues = [(each["name"], each["pending"], each["admitted"]) for each in history.queues["queues"]]
    assert queues == [("a", 1, 0), ("b", 0, 1)]


async def test_no_secret_reaches_any_topic_and_no_aborted_record_reaches_audit(history):
    topics = await asyncio.gather(*(raw_records(history.kafka, history.prefix + name) for name in LAYOUTS))
    text = {name: repr(records) for name, records in zip(LAYOUTS, topics, strict=True)}

    assert all(topics)
    assert [name for name in LAYOUTS if PLANTED in text[name]] == []
    assert "placementprofile/tokens" in text["audit"]
    assert [name for name in LAYOUTS if ABORTED in text[name]] == ["state"]


def test_the_example_consumer_needs_no_moorage(history, tmp_path):
    assert not [line for line in EXAMPLE.read_text().splitlines() if "import " in line and "moorage" in line]
    command = [sys.executable, EXAMPLE, history.kafka.address, f"{history.prefix}audit"]
    with Process("consumer", command, log_dir=tmp_path) as consumer:
        consumer.wait_until(lambda: "a/job/train Preempted by b/urgent" in consumer.log, 90, "the eviction")


def test_repeats_and_foreign_records_change_nothing(history):
    async def spoil():
        records = await raw_records(history.kafka, f"{history.prefix}audit")
        async with AIOKafkaProducer(bootstrap_servers=history.kafka.address) as producer:
            for each in records:
                await producer.send(each.topic, each.value, each.key, each.partition)
            for value in (b"\xff", json.dumps({"specversion": "1.0", "type": "com.example.other"}).encode(), None):
                await producer.send(each.topic, value, b"foreign", each.partition)

    def settled():
        return [line for line in history.usage("--by=queue,flavor")["usage"] if line["flavor"] == "reserved"]

    def unreadable():
        return sum(each.metric("moorage_accountant_events_total", result="unreadable") for each in history.accountants)

    events, totals = history.events("job/train", "-n", "a"), settled()

    asyncio.run(spoil())

    history.cluster.wait(lambda: unreadable() >= 3, "the foreign records to be skipped")
    history.cluster.wait(lambda: not history.usage()["behind"]["auditEvents"], "the repeats to be read", pause=0.5)
    assert any("skipped the record at offset" in each.log for each in history.accountants)
    assert (history.events("job/train", "-n", "a"), settled()) == (events, totals)
    assert history.moorage("audit").stderr.count("warning: skipped the record") == 3
