"""Only what a policy reads of a node's annotations goes on the log, and nothing of a profile's podSpec."""

import msgspec

from moorage.events.observations import Listed, Seen
from moorage.model.cluster import Node
from moorage.watcher.core import Watcher
from tests.placement.bench import PERF, Bench, measured, plugin, profile
from tests.simulator.support import node

READER = profile(**plugin("score", "NodeMetric", annotation=PERF))


def logged(bench):
    return {name: fact.values for name, fact in bench.state.node_annotations.items()}


def test_an_annotation_is_on_the_log_while_a_profile_reads_it():
    bench = Bench(node("a", meta={"annotations": {PERF: "5", "other": "x"}}), node("b"))
    assert logged(bench) == {}
    assert [record.tag for record in bench.see(READER)] == ["node-annotations", "placement-profile"]
    assert logged(bench) == {"a": {PERF: "5"}}
    assert [record.tag for record in bench.see(measured("a", 6))] == ["node-annotations"]
    bench.delete(READER)
    assert logged(bench) == {}


def test_a_value_too_large_for_a_record_reads_as_missing():
    assert logged(Bench(READER, measured("a", "9" * 200_000))) == {}


def test_a_new_watcher_keeps_annotations_while_it_lists_and_drops_those_of_nodes_that_have_gone():
    bench = Bench(READER, measured("a", 5), measured("b", 6))
    bench.watcher = Watcher(bench.state, bench.settings, 0)
    bench.step(Seen(bench.stored(measured("a", 5))), Listed(Node))
    assert logged(bench) == {"a": {PERF: "5"}}


def test_a_profiles_pod_spec_stays_off_the_log():
    spec = {"containers": [{"name": "main", "env": [{"name": "TOKEN", "value": "hunter2"}]}]}
    (record,) = Bench().see(profile(podSpec=spec))
    assert b"hunter2" not in msgspec.json.encode(record.fact)
