"""The auditor's translation, on the simulator's log."""

import jsonschema
import msgspec
import pytest
from msgspec.structs import replace

from moorage.auditor.translation import Translator
from moorage.config.settings import Settings
from moorage.events import audit
from moorage.events.decisions import Placement, Refusal
from moorage.events.facts import Node
from moorage.events.observations import Gone, Seen
from moorage.events.records import delete, put
from moorage.manifests import load
from moorage.watcher.core import Watcher, whole_cluster
from tests.auditor.support import START, folded, name_of, translated
from tests.simulator.support import dies, flavor, job, logged, node, pod, queues, write


@pytest.fixture(scope="module")
def events(log):
    return translated(log)


def about(events, subject):
    return [event for event in events if event.subject == subject]


def extended(log, *records):
    """The events of some more records."""
    translator = Translator(folded([]), START)
    translated(log, translator)
    offset, at, _ = log[-1]
    return translated([(offset + n, at, record) for n, record in enumerate(records, 1)], translator)


def test_pods_that_wait_for_an_autoscaler_make_no_event_about_anything_but_their_job():
    quota = flavor("f", autoscaled=True), queues("q", {"f": {"cpu": 2}})
    log = logged(*quota, job("j", "q", 2), node("late", submit="1m"))
    assert any(isinstance(record.fact, Refusal) for _, _, record in log)
    events = [event for event in translated(log) if isinstance(event.data, audit.About)]
    assert {event.data.workload.name for event in events} == {"j"}
    decisions = [name for name in map(name_of, events) if name in ("refused", "admitted", "placed")]
    assert decisions == ["admitted", "placed", "placed"]


def test_a_pod_on_a_dead_node_is_told_as_overdue_once_30_seconds_past_its_grace_period():
    quota = flavor("f"), queues("q", {"f": {"cpu": 4}})
    log = logged(*quota, node("a"), dies("a", "1h"), node("b", submit="1m"), job("j", "q", cpu=4, runtime="2h"))
    events = translated(log)

    [overdue] = (event for event in events if isinstance(event, audit.Overdue))
    first = next(event for event in events if isinstance(event, audit.Bound))
    # The pod tolerates a dead node for 300 s, and has 30 s of grace.
    assert round((overdue.time - first.time).total_seconds()) == 3600 + 300 + 30 + 30
    told = overdue.data
    assert (told.workload.name, told.pod, told.node, told.stranded) == ("j", first.data.pod, "a", True)
    assert f"Pod {told.pod.name} is stranded on node a" in told.message
    assert audit.decode_event(msgspec.json.encode(overdue)) == overdue


def test_ids_rise_and_events_are_cloudevents_that_match_their_schema(events):
    ids = [event.id for event in events]
    assert ids == sorted(set(ids))
    validator = jsonschema.Draft202012Validator(msgspec.json.schema(audit.AnyEvent))
    for event in {type(event): event for event in events}.values():
        text = msgspec.json.encode(event)
        validator.validate(plain := msgspec.json.decode(text))
        assert plain.keys() >= {"specversion", "id", "source", "type", "time", "formatversion", "data"}
        assert msgspec.json.encode(audit.decode_event(text)) == text


def test_a_preemption_for_quota_names_both_sides(events):
    victim, preemptor = about(events, "default/job/borrower"), about(events, "default/job/owner")

    assert list(map(name_of, victim))[:5] == ["submitted", "admitted", "evicted", "released", "refused"]
    assert victim[1].data.quota.shares == (
        audit.Share(flavor="f", resource="cpu", amount=4000, borrowed=2000, price="0.1"),
    )
    assert victim[2].data.by == preemptor[0].data.workload
    assert list(map(name_of, preemptor)) == ["submitted", "reserved", "admitted", "finished", "released"]
    assert preemptor[2].data.quota.shares[0].borrowed == 0


def test_a_pod_in_no_queue_is_told_who_preempted_it(events):
    low = about(events, "default/pod/low")

    assert list(map(name_of, low)) == ["submitted", "placed", "bound", "evicted", "finished"]
    assert (low[3].data.by.name, low[4].data.outcome) == ("high", "Deleted")


def test_a_group_shrinks_and_finishes_with_its_last_pod(events):
    ring = [event for event in about(events, "default/podgroup/ring") if name_of(event) not in ("refused", "ongoing")]

    assert list(map(name_of, ring)) == ["admitted", "resized", "finished", "released"]
    assert (ring[1].data.quota.pods, ring[2].data.outcome) == (1, "Succeeded")
    assert {audit.key_of(event) for event in events if "/ring" in event.subject} == {"group/default/ring"}


def test_each_alike_is_refused_once_however_often_the_log_repeats_the_reason(log, events):
    refused = [event for event in events if isinstance(event, audit.Refused) and "alike" in event.subject]

    assert sorted(event.data.workload.name for event in refused) == ["alike-0", "alike-1", "late-alike"]
    written = [at for _, at, record in log if isinstance(record.fact, Refusal) and not record.fact.cleared]
    assert len([at for at in written if audit.moment(at) > refused[-1].time]) >= 2


def test_a_new_reason_reaches_every_alike(log):
    until = next(n for n, (_, at, _) in enumerate(log) if at - log[0][1] > 3.5 * 3600)
    [refusal] = folded(log[:until]).state.refusals.values()

    news = extended(log[:until], put(refusal), put(replace(refusal, message="another")))

    assert [event.data.message for event in news] == ["another"] * 3


def test_alikes_that_a_refusal_sets_apart_hear_of_it_once(log):
    until = next(n for n, (_, at, _) in enumerate(log) if at - log[0][1] > 3.5 * 3600)
    state = folded(log[:until]).state
    [refusal], [full_key] = state.refusals.values(), {each.full_key for each in state.pending.values()}

    news = extended(log[:until], put(replace(refusal, id=full_key, message="no nodes")))

    assert [event.data.message for event in news] == ["no nodes"] * 3


def test_a_withdrawn_placement_is_told(log):
    until, placement = next((n, r.fact) for n, (_, _, r) in enumerate(log, 1) if isinstance(r.fact, Placement))

    [event] = extended(log[:until], put(replace(placement, withdrawn_at="7", message="node n has gone")))

    assert (name_of(event), event.data.message) == ("withdrawn", "node n has gone")


def test_a_nodes_images_are_no_news_but_its_cordon_and_removal_are(log):
    node = folded(log).state.nodes["n"]

    news = extended(log, put(replace(node, images={"app": 1})), put(replace(node, cordoned=True)), delete(Node, "n"))

    assert [(name_of(event), event.data.manifest["spec"]["unschedulable"]) for event in news] == [
        ("changed", True),
        ("removed", True),
    ]


def test_each_day_begins_with_all_that_stands_as_manifests_that_load(events, tmp_path):
    existing = [event.data for event in events if isinstance(event, audit.Existing)]
    ongoing = {event.subject: event.data for event in events if isinstance(event, audit.Ongoing)}

    loaded = load([write(tmp_path / "cluster.json", [each.manifest for each in existing])]).objects
    assert {type(each.object).__name__ for each in loaded} >= {"Node", "ResourceFlavor", "ClusterQueue", "LocalQueue"}
    assert ongoing.keys() == {"default/podgroup/ring", "default/pod/ring-1"}
    assert (ongoing["default/podgroup/ring"].quota.pods, ongoing["default/pod/ring-1"].request.node) == (1, "n")


def test_a_restart_anywhere_on_a_compacted_log_gives_the_same_events(log, events):
    first, told, latest = Translator(folded([]), START), 0, {}
    # How many events come from before each offset.
    counts = [sum(int(event.id.split("-")[1]) < offset for event in events) for offset in range(len(log) + 26)]
    for done, entry in enumerate(log, 1):
        told += len(translated([entry], first))
        offset, _, record = entry
        latest.pop((record.tag, record.id), None)
        if record.fact:
            latest[record.tag, record.id] = entry
        fold, position = folded(latest.values()), first.position(offset)

        assert fold.checksum == position.checksum
        assert translated(log[done : done + 25], Translator(fold, position)) == events[told : counts[done + 25]], offset
    assert folded(list(latest.values())[1:]).checksum != position.checksum


def test_a_pod_that_is_deleted_as_soon_as_it_succeeds_is_told_to_have_succeeded(tmp_path):
    [loaded] = load([write(tmp_path / "pod.json", pod("brief", on="n", meta={"uid": "u"}))]).objects
    running = loaded.object
    done = replace(running, status=replace(running.status, phase="Succeeded"))
    translator = Translator(fold := folded([]), START)
    watcher, told = Watcher(fold.state, Settings(), 0), []

    for observations in (whole_cluster([Seen(running)]), [Seen(done), Gone(done.ref)]):
        records = watcher.step(0.0, observations).records
        told += translated([(n, 0.0, each) for n, each in enumerate(records, fold.state.offset + 1)], translator)

    assert (list(map(name_of, told)), told[-1].data.outcome) == (["submitted", "finished"], "Succeeded")
    assert not fold.state.pods
