"""The table of transitions against what the binder does, and against the manual."""

import ast
import json
from pathlib import Path

from moorage.state.lifecycle import TRANSITIONS
from tests.binder.phases import transitions
from tests.simulator.support import flavor, job, node, owned_by, pod, pod_group, priority_class, queues, simulate

ROOT = Path(__file__).parents[2]
ELASTIC = flavor("f", nodeLabels={"pool": "f"}, autoscaled=True), queues("q", {"f": {"cpu": 4}})
ASKING = flavor("f", provisioning={"provisioningClassName": "atomic"}, provisioningTimeout="5m"), ELASTIC[1]
PREEMPTING = [
    node("n"),
    flavor("f"),
    *queues("q", {"f": {"cpu": 1}}, preemption={"withinClusterQueue": "LowerPriority"}),
    priority_class("high", 10),
    priority_class("top", 20),
    job("low", "q"),
]
GATED = {"schedulingGates": [{"name": "example.com/never"}]}


def deleted_at(time):
    return {"annotations": {"moorage.dev/simulate-delete": time}}


def stopped_with_a_pod_left():
    grant = {"role": "main", "count": 1, "flavors": {"cpu": "f"}, "charge": {"cpu": 1000}}
    stamp = {"uid": "uid-stopped", "attempt": 0, "clusterQueue": "q", "at": 1, "grants": [grant]}
    meta = {"uid": "uid-stopped", "annotations": {"moorage.dev/admission": json.dumps(stamp)}}
    return job("stopped", "q", spec={"suspend": True}, meta=meta), pod("left", on="n", meta=owned_by("Job", "stopped"))


SCENES = [
    [*ELASTIC, node("late", labels={"pool": "f"}, submit="1m"), job("j", "q", runtime="1m")],
    [*ELASTIC, job("times-out", "q"), job("deleted", "q", meta=deleted_at("1m"))],
    [*ASKING, node("late", submit="1m"), job("j", "q", runtime="1m")],
    [*ASKING, job("times-out", "q"), job("deleted", "q", meta=deleted_at("1m"))],
    [*PREEMPTING, job("high", "q", priority_class="high", submit="1m")],
    [*PREEMPTING, *pod_group("high", "q", 1, priority_class="high", submit="1m")],
    [*PREEMPTING, job("high", "q", priority_class="high", submit="1m", meta=deleted_at("70s"))],
    [*PREEMPTING, job("a", "q", priority_class="high", submit="1m"), job("b", "q", priority_class="top", submit="70s")],
    [*PREEMPTING[:4], job("gated", "q", template=GATED)],
    [*PREEMPTING[:4], job("deleted", "q", template=GATED, meta=deleted_at("10s"))],
    [*PREEMPTING[:4], pod("adopted", on="n", queue="q")],
    [*PREEMPTING[:4], *stopped_with_a_pod_left()],
]


def test_the_binder_makes_every_transition_in_the_table_and_no_other():
    with transitions() as made:
        for scene in SCENES:
            simulate(*scene, until="1h")
    assert made == TRANSITIONS.keys()


def test_the_diagram_in_the_manual_is_drawn_from_the_table():
    def name(phase):
        return phase.value if phase else "[*]"

    arrows = [f"    {name(old)} --> {name(new)}: {why}" for (old, new), why in TRANSITIONS.items()]
    diagram = "\n".join(["```mermaid", "stateDiagram-v2", *arrows, "```"])
    assert diagram in (ROOT / "docs" / "architecture.md").read_text(), f"the diagram should be:\n{diagram}"


def test_no_other_file_reads_the_fields_that_make_up_a_phase():
    readers = {
        path.relative_to(ROOT).as_posix()
        for folder in ("libs", "services")
        for path in (ROOT / folder).rglob("*.py")
        for each in ast.walk(ast.parse(path.read_text()))
        if isinstance(each, ast.Attribute) and each.attr in ("placed", "was_ready", "unready_at", "active_since")
    }
    assert readers == {"libs/moorage/state/lifecycle.py"}
