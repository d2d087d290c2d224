"""A day on which a node died, or a Job left orphans, is told again by simulating its export."""

import pytest

from tests.auditor.support import name_of
from tests.simulator.support import flavor, job, node, pod, priority_class, queues
from tests.whatif.support import START, audited, decisions, exported, timed

QUEUE = [flavor("f"), queues("q", {"f": {"cpu": 4}}, preemption={"withinClusterQueue": "LowerPriority"})]
NODES = [node("old"), node("new", submit="10m")]
NEXT = job("next", "q", cpu=4, submit="5m", runtime="1h")
URGENT = [priority_class("high", 10), job("urgent", "q", cpu=4, priority_class="high", submit="61m", runtime="10m")]


def dead(**timing):
    made = node("old", meta=timed(update="1h", **timing))
    made["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    return made


def story(events):
    """The decisions, and when each workload had a pod bound and where."""
    bound = [each for each in events if name_of(each) == "bound"]
    return decisions(events), sorted((e.data.workload.name, e.time.timestamp() - START, e.data.node) for e in bound)


ENDINGS = {
    "for good": [dead()],
    "and is deleted": [dead(delete="5h")],
    "and is deleted before its pods are stranded": [dead(delete="3920s")],
    "and comes back": [dead(), node("old", meta=timed(update="90m"))],
}
WORK = {
    "a Job": [job("w", "q", 2, cpu=2, runtime="2h")],
    "a Job with more completions than pods": [job("w", "q", 2, cpu=2, runtime="40m", spec={"completions": 6})],
    "a Job that is preempted": [job("w", "q", 2, cpu=2, runtime="2h"), URGENT],
    "a Job that is deleted": [job("w", "q", 2, cpu=2, runtime="2h", meta=timed(delete="61m"))],
    "a pod": [pod("w", 4, queue="q", runtime="2h")],
}


@pytest.mark.parametrize("ending", ENDINGS.values(), ids=ENDINGS)
@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_a_node_dies(work, ending):
    events = audited(*NODES, *ending, *QUEUE, *work, NEXT)
    assert "next" in decisions(events)
    assert story(audited(*exported(events).documents)) == story(events)


@pytest.mark.parametrize("runtimes", ["2h,3h", "2h,-"])
def test_a_job_is_deleted_and_its_pods_go_on(runtimes):
    orphaning = job("w", "q", 2, cpu=2, meta=timed(delete="1h", orphan="true", runtimes=runtimes))
    events = audited(NODES[0], *QUEUE, orphaning, job("next", "q", cpu=2, submit="5m", runtime="4h"))
    assert decisions(events)["next"][0][:2] == ("admitted", 7200)
    assert story(audited(*exported(events).documents)) == story(events)
