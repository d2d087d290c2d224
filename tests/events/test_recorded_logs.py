"""Today's code against a recorded log of every format version. tests/events/scenario.py says what happened in each."""

import asyncio
import json

import msgspec
import pytest

from moorage.bus.memory import MemoryBus
from moorage.bus.port import Entry
from moorage.config import load_settings
from moorage.events.audit import decode_event
from moorage.events.codec import BATCHES, FORMAT, check_format, decode_batch, decode_headers, decode_record
from moorage.events.topics import LIVENESS_TOPIC, OWNER_TOPIC, Heartbeat, Ownership
from moorage.events.usage import CHANGELOG_TOPIC, POSITION_TOPIC, AnyRow, Position
from moorage.state.fold import State
from tests.events.recording import load, path_of
from tests.pipeline.world import World

VERSIONS = range(1, int(FORMAT) + 1)
OTHER_VALUES = {OWNER_TOPIC: Ownership, LIVENESS_TOPIC: Heartbeat, POSITION_TOPIC: Position, CHANGELOG_TOPIC: AnyRow}
# These have a version of their own, which does not move with the log's.
HISTORY = {"audit", POSITION_TOPIC, CHANGELOG_TOPIC}


@pytest.fixture(scope="module", params=VERSIONS)
def recording(request):
    return load(request.param)


def headers_of(raw):
    return [(name, text.encode()) for name, text in raw.headers.items()]


def entry_of(raw):
    record = decode_record(raw.key.encode(), raw.value and raw.value.encode(), headers_of(raw))
    writer, epoch, _ = decode_headers(headers_of(raw))
    return Entry(raw.offset, writer, epoch, record)


def decoded(raw):
    if raw.topic == "state":
        return entry_of(raw).record.fact
    if raw.topic in BATCHES:
        check_format(headers_of(raw))
        return decode_batch(raw.topic, raw.value.encode())
    if raw.topic == "audit":
        return decode_event(raw.value.encode())
    return msgspec.json.decode(raw.value, type=OTHER_VALUES[raw.topic])


def within(now, then):
    """`now`, less the fields that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: within(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list):
        return [within(*pair) for pair in zip(now, then, strict=True)]
    return now


def folded(recording):
    state = State()
    for entry in map(entry_of, recording.on("state")):
        state.apply(entry.offset, entry.record)
    state.end_replay()
    return state


def uids(recording):
    return {each["metadata"]["name"]: each["metadata"]["uid"] for each in recording.objects}


def test_every_format_version_has_a_recording():
    assert [version for version in VERSIONS if not path_of(version).exists()] == [], "python -m tests.events.record"


def test_the_latest_recording_has_every_topic_and_kind_of_fact():
    assert load(VERSIONS[-1]).missing() == [], "older readers stop at a new kind of fact, so it needs a new version"


@pytest.mark.parametrize("version", VERSIONS)
def test_every_record_carries_its_version(version):
    for raw in load(version).records:
        if raw.topic not in HISTORY:
            assert raw.headers["format"] == str(version), (raw.topic, raw.offset)
        elif raw.value:
            assert json.loads(raw.value)["formatversion"] == 1, (raw.topic, raw.offset)


def test_every_record_is_read_with_no_field_lost(recording):
    for raw in recording.records:
        if raw.value:
            then = json.loads(raw.value)
            assert within(json.loads(msgspec.json.encode(decoded(raw))), then) == then, (raw.topic, raw.offset)


def test_it_folds_to_what_the_cluster_was_like(recording):
    state, uid = folded(recording), uids(recording)

    standing = {key for key, value in {raw.key: raw.value for raw in recording.on("state")}.items() if value}
    assert {f"{tag}/{id}" for tag, table in state.tables.items() for id in table} == standing
    assert set(state.nodes) == {"big", "small"}
    # Format 1 had no devices.
    notebook = {uid["notebook"]: "big"} if "notebook" in uid else {}
    assert {id: pod.node for id, pod in state.pods.items()} == {uid["victim"]: "small", uid["preemptor"]: ""} | notebook
    assert [len(claim.devices) for claim in state.resource_claims.values()] == [1] * len(notebook)
    [grant] = state.admissions[uid["train"]].grants
    assert (list(state.admissions), grant.count, grant.charge["cpu"]) == ([uid["train"]], 2, 1000)
    assert list(state.pending) == [uid["waits"]]
    assert state.evictions[uid["victim"]].preemptor == uid["preemptor"]
    assert state.placements[uid["preemptor"]].waits_for == (uid["victim"],)


class RestoredBus(MemoryBus):
    """Starts with the recorded entries, at their own offsets."""

    def __init__(self, entries):
        super().__init__()
        for entry in entries:
            self._log.reached = entry.offset - 1
            self._log.append(entry.writer, entry.epoch, [entry.record])


def test_a_binder_takes_over_from_it_and_finishes_what_was_begun(recording):
    before, uid = folded(recording), uids(recording)
    # The simulator refuses the objects that are there to be flaws: a flavor in format 1, and a queue since.
    objects = [each for each in recording.objects if each["metadata"]["name"] not in ("racks", "flawed")]
    world = World(*objects, policies=load_settings([], live=True).policies)
    world.bus = RestoredBus(map(entry_of, recording.on("state")))

    @world.run
    async def _(world):
        world.start()
        # A budget's renewal is always ahead, so the clock never runs out of timers.
        await asyncio.sleep(3600)

    assert world.state.epochs["binder"] != before.epochs["binder"]
    nodes = world.nodes_by_pod()
    assert nodes.pop("notebook", "big") == "big"
    assert (nodes.pop("preemptor"), list(nodes.values())) == ("small", ["big", "big"])
    assert list(world.state.admissions) == [uid["train"]]
    assert world.state.admissions[uid["train"]].grants == before.admissions[uid["train"]].grants
    # Both were decided on the recorded log, so neither is asked about again.
    assert not {item.workload for _, batch in world.sent for item in batch.items} & {uid["preemptor"], uid["train"]}
