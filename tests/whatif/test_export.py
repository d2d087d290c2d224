"""History goes out as manifests, and simulating those tells the same history."""

import random
from datetime import timedelta

import msgspec
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from moorage.cli.exporting import print_export
from moorage.cli.main import app
from moorage.events import audit
from moorage.whatif.export.timeline import Timeline
from tests.auditor.support import name_of
from tests.simulator.operators import (
    SWEEP,
    job_set,
    kubeflow,
    leader_worker_set,
    pod_group_object,
    ray_cluster,
    ray_job,
    replicated,
    sweep,
    template,
    train_job,
    training_runtime,
)
from tests.simulator.support import (
    by_name,
    claim,
    dies,
    flavor,
    job,
    mounting,
    node,
    pod,
    pod_group,
    priority_class,
    queues,
    simulate,
    volume,
)
from tests.whatif.support import HOUR, START, audited, decisions, exported, timed

SMALL = [node("n", 4), flavor("f"), queues("q", {"f": {"cpu": 4}}, preemption={"withinClusterQueue": "LowerPriority"})]
URGENT = [priority_class("high", 10), job("urgent", "q", cpu=4, priority_class="high", submit="1h", runtime="10m")]
SCALING = ((2, {}), (1, {"update": "2h"}), (2, {"update": "3h", "delete": "4h"}))


def busy_day(seed, *, operators=False):
    """One node for each flavor, so that no tie between nodes has a say."""
    rng = random.Random(seed)
    preemption = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}
    yield priority_class("high", 10)
    yield training_runtime("torch")
    for name in ("spot", "reserved"):
        yield node(name, 12, labels={"pool": name})
        yield flavor(name, nodeLabels={"pool": name}, costPerHour={"cpu": 1})
    for name in "ab":
        yield queues(name, {"spot": {"cpu": 4}, "reserved": {"cpu": 6}}, cohortName="all", preemption=preemption)
    for index in range(24):
        submit, queue = rng.randrange(1, 6 * HOUR), rng.choice("ab")
        options = {"submit": f"{submit}s", "runtime": f"{rng.randrange(600, 3 * HOUR)}s"}
        if rng.random() < 0.15:
            options["meta"] = timed(delete=f"{submit + rng.randrange(1, HOUR)}s")
        pods, cpu, rank = rng.randint(1, 3), rng.randint(1, 2), rng.choice((None, None, "high"))
        if operators and index % 2:
            yield operators_work(
                rng, f"w{index}", pods, cpu, submit, options | {"queue": queue, "priority_class": rank}
            )
        elif index % 6 == 0:
            yield pod_group(f"w{index}", queue, pods, cpu, priority_class=rank, **options)
        elif index % 6 == 1:
            yield pod(f"w{index}", cpu, queue=queue, **options)
        else:
            options["template"] = {"terminationGracePeriodSeconds": rng.choice((0, 30, 120))}
            options["spec"] = {"completions": pods + rng.choice((0, 0, 1))}
            yield job(f"w{index}", queue, pods, cpu, priority_class=rank, **options)


def operators_work(rng, name, pods, cpu, submit, options):
    """One of each kind of life: in stages, with servers, replicas, or a runtime."""
    brief = f"{rng.randrange(60, 900)}s"
    stages = replicated("fetch", runtime=brief), replicated("train", pods, cpu, after={"fetch": "Complete"})
    serving = options | {"runtime": None, "meta": timed(delete=f"{submit + rng.randrange(HOUR, 3 * HOUR)}s")}
    uneven = options | {"runtime": None, "meta": timed(runtimes=f"{brief},{options['runtime']}")}
    kinds = [
        job_set(name, *stages, **options),
        job_set(name, replicated("a", 1, cpu, jobs=pods, completions=2), **uneven),
        kubeflow("PyTorchJob", name, cpu=cpu, replicas={"Master": 1, "Worker": pods}, **uneven),
        kubeflow("MPIJob", name, replicas={"Launcher": 1, "Worker": pods}, **options),
        ray_job(name, pods, spec={"submitterPodTemplate": template()}, **options),
        ray_cluster(name, pods, **serving),
        leader_worker_set(name, 2, pods, **serving),
        train_job(name, "torch", pods, cpu, **options),
    ]
    return kinds[int(name[1:]) // 2 % len(kinds)]


@pytest.mark.parametrize(
    ("seed", "operators"), [*((seed, False) for seed in range(4)), *((seed, True) for seed in range(4))]
)
def test_an_unchanged_replay_makes_the_same_decisions_at_the_same_times(seed, operators):
    events = audited(*busy_day(seed, operators=operators))
    assert "evicted" in map(name_of, events)

    for since in (0, 3 * HOUR):
        replay = audited(exported(events, since).documents, start=since)
        assert decisions(replay, since) == decisions(events, since)


@pytest.mark.parametrize("comes_back", [False, True])
@pytest.mark.parametrize(
    "work",
    [
        job("w", "q", cpu=4, runtime="2h"),
        job("w", "q", cpu=4, runtime="2h", spec={"podReplacementPolicy": "Failed"}),
        job("w", "q", cpu=4, meta=timed(delete="61m")),
        pod_group("w", "q", 2, 2, runtime="2h"),
        pod("w", 4, queue="q", runtime="2h"),
    ],
    ids=["replaced", "replaced late", "deleted", "group", "pod"],
)
def test_a_day_on_which_a_node_dies_is_replayed(work, comes_back):
    def stranded(events):
        late = (each for each in events if isinstance(each, audit.Overdue))
        return [(round(each.time.timestamp() - START), each.data.node, each.data.stranded) for each in late]

    nodes = [dies("n", "1h"), node("spare", submit="1m"), *[node("n", meta=timed(update="5h"))] * comes_back]
    events = audited(*SMALL, *nodes, work, job("next", "q", cpu=4, submit="10m", runtime="1h"))
    assert stranded(events)

    for since in (0, HOUR / 2):
        replay = audited(exported(events, since).documents, start=since)
        assert (decisions(replay, since), stranded(replay)) == (decisions(events, since), stranded(events))


def test_nodes_and_queues_come_change_and_go_as_they_did():
    wider = queues("q", {"f": {"cpu": 8}})[0]
    wider["metadata"] |= timed(update="2h")
    events = audited(
        *SMALL,
        wider,
        node("extra", 4, submit="1h", meta=timed(delete="4h")),
        node("extra", 4, meta=timed(update="5h")),
        job("w", "q", cpu=4, runtime="10h", copies=2),
    )

    export = exported(events, since=HOUR / 2)

    assert export.annotations("extra") == [{"submit": "1800s", "delete": "12600s"}, {"update": "16200s"}]
    assert export.annotations("q") == [{}, {"update": "5400s"}, {}]
    assert decisions(audited(export.documents, start=HOUR / 2), HOUR) == decisions(events, HOUR)


def test_a_rerun_job_needs_its_whole_run_and_leaves_as_slowly_as_it_did():
    events = audited(
        *SMALL, *URGENT, job("w", "q", cpu=4, runtime="3h", template={"terminationGracePeriodSeconds": 90})
    )

    export = exported(events)

    assert export.annotations("w") == [{"runtime": "10800s"}]
    assert by_name(simulate(export.documents)["workloads"])["urgent"]["admittedAt"] == HOUR + 90


def test_a_job_that_went_on_from_a_checkpoint_does_so_again():
    events = audited(*SMALL, *URGENT, job("w", "q", cpu=4, runtime="70m", meta=timed(resume="true")))

    export = exported(events)

    assert export.annotations("w") == [{"resume": "true", "runtime": "4200s"}]
    assert decisions(audited(export.documents)) == decisions(events)


def test_work_that_runs_at_the_start_has_the_rest_to_go_but_all_of_it_if_evicted():
    events = audited(*SMALL, *URGENT, job("w", "q", pods=2, cpu=2, meta=timed(runtimes="2h,3h")))

    export = exported(events, since=HOUR / 2)

    assert export.annotations("w") == [{"runtimes": "7200s,10800s"}]
    running = [each["metadata"]["name"] for each in export.documents if each["kind"] == "Pod"]
    assert [export.annotations(name) for name in running] == [[{"runtime": "5400s"}], [{"runtime": "9000s"}]]


def test_the_period_bounds_arrivals_and_not_run_times():
    work = [job(name, "q", submit=at, runtime="2h") for name, at in (("past", "0"), ("in", "4h"), ("later", "6h"))]

    export = exported(audited(*SMALL, *work), since=3 * HOUR, until=5 * HOUR)

    assert [export.annotations(name) for name in ("past", "in", "later")] == [
        [],
        [{"runtime": "7200s", "submit": "3600s"}],
        [],
    ]


def test_work_that_was_deleted_or_has_not_finished_gets_no_invented_runtime():
    events = audited(*SMALL, job("endless", "q", cpu=4), job("impatient", "q", submit="1h", meta=timed(delete="2h")))

    export = exported(events)

    assert export.annotations("impatient") == [{"submit": "3600s", "delete": "7200s"}]
    assert export.annotations("endless") == [{}]
    assert list(export.losses.values()) == [["Job default/endless"]]


def test_a_job_that_failed_at_its_deadline_ends_there_again():
    events = audited(*SMALL, job("w", "q", cpu=4, spec={"activeDeadlineSeconds": HOUR}), job("next", "q", runtime="1h"))

    assert decisions(audited(exported(events).documents)) == decisions(events)


def test_a_slow_start_does_not_let_a_replayed_job_finish_before_its_eviction():
    events = audited(*SMALL, *URGENT, job("w", "q", cpu=4, runtime="3601s", meta=timed(resume="true")))
    late = [
        replace(each, time=each.time + timedelta(seconds=5))
        if isinstance(each, audit.Bound) and each.time.timestamp() == START
        else each
        for each in events
    ]

    assert by_name(simulate(exported(late).documents)["workloads"])["w"]["evictions"] == 1


def test_a_hold_is_lifted_when_it_was():
    held = job("w", "q", runtime="1h", meta={"annotations": {"moorage.dev/hold": "true"}})
    events = audited(*SMALL, held, job("w", "q", runtime="1h", meta=timed(update="2h")))

    assert simulate(exported(events).documents)["workloads"][0]["admittedAt"] == 2 * HOUR


def test_another_schedulers_pod_takes_its_room_from_when_it_was_bound():
    def foreign(event):
        if isinstance(event, audit.Submitted) and event.data.workload.kind == "Pod":
            return replace(event, data=replace(event.data, request=replace(event.data.request, other_scheduler=True)))
        return event

    work = pod("first", 4, runtime="1h"), pod("second", 4, runtime="1h"), pod("never", 9), job("w", "q", submit="90m")

    documents = exported(map(foreign, audited(*SMALL, *work))).documents

    pods = {each["metadata"]["name"]: each["spec"]["nodeName"] for each in documents if each["kind"] == "Pod"}
    assert pods == {"first": "n", "second": "n"}
    assert simulate(documents)["workloads"][0]["admittedAt"] == 2 * HOUR


def test_a_name_that_is_used_again_is_changed():
    events = audited(
        *SMALL, job("w", "q", runtime="1h", meta=timed(delete="2h")), job("x", "q", submit="3h", runtime="1h")
    )
    text = [msgspec.json.encode(event).replace(b'"name":"x"', b'"name":"w"') for event in events]

    documents = exported(map(audit.decode_event, text)).documents

    assert list(by_name(simulate(documents)["workloads"])) == ["w", "w-2"]


def test_a_days_restatement_is_enough_to_start_from():
    work = (
        job("long", "q", cpu=4, runtime="30h"),
        job("next", "q", submit="1h", runtime="1h"),
        pod("p", 0, submit="27h"),
    )
    events = audited(*SMALL, *work)
    today = [event for event in events if event.time.timestamp() >= START + 24 * HOUR]

    replay = audited(exported(today, since=25 * HOUR).documents, start=25 * HOUR)

    assert decisions(replay, HOUR) == decisions(events, HOUR)
    assert decisions(replay)["next"][0][:2] == ("admitted", 30 * HOUR)


def test_what_cannot_be_carried_over_is_named(capsys, tmp_path):
    stateful = pod("stateful", spec=mounting("data"), runtime="1h")
    events = audited(*SMALL, volume("disk"), claim("data"), stateful, job("lost", "q"))
    last = events[-1]
    loss = audit.Loss(reason="Compacted", message="", since=last.time)
    gap = audit.Gap(id=last.id, subject="log", time=last.time + timedelta(hours=1), data=loss)
    timeline = Timeline(START, START + 3 * HOUR)
    for event in (*events, gap):
        timeline.read(event)

    print_export(timeline)

    printed = capsys.readouterr()
    assert "gap from 2024-01-01T01:00:00Z up to 2024-01-01T02:00:00Z (Compacted)" in printed.err
    assert "exported without theirs: Pod default/stateful" in printed.err
    assert "moorage simulate FILE --until 3h" in printed.out
    (tmp_path / "day.yaml").write_text(printed.out)
    # Nothing was restated after the gap.
    summary = CliRunner().invoke(app, ["simulate", str(tmp_path / "day.yaml")]).stdout.splitlines()[0]
    assert summary == "Nothing more happens after 2h. Nodes: 0. Pods: 1 succeeded, 1 deleted."


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("--since=yesterday", "--since: 'yesterday' is neither"),
        ("--since=1h --until=2h", "--since is later than --until"),
        ("--since=2999-01-01", "in the future"),
        ("--since=1h --bus=memory", "only Kafka keeps"),
    ],
)
def test_bad_options_are_refused(arguments, problem):
    assert problem in str(CliRunner().invoke(app, ["export", *arguments.split()]).exception)


def replayed(*objects, since=0):
    """The export, once it is known to give the same decisions."""
    events = audited(*objects, config=SWEEP)
    export = exported(events, since)
    assert decisions(audited(export.documents, start=since), since) == decisions(events, since)
    return export


@pytest.mark.parametrize("since", [0, HOUR / 2, HOUR + 60])
@pytest.mark.parametrize(
    "work",
    [
        job_set("w", replicated("a", 2, jobs=2), meta=timed(runtimes="5m,10m,15m,2h")),
        kubeflow("TFJob", "w", replicas={"PS": 1, "Worker": 2}, runtime="70m", meta=timed(resume="true")),
        ray_job("w", 1, runtime="2h", spec={"submissionMode": "HTTPMode"}),
        [training_runtime("torch"), train_job("w", "torch", 2, runtime="2h")],
        [leader_worker_set("w", count, 2, meta=timed(**at)) for count, at in SCALING],
    ],
    ids=["JobSet", "TFJob", "RayJob", "TrainJob", "LeaderWorkerSet"],
)
def test_an_operators_object_is_exported_as_its_own_kind(work, since, request):
    export = replayed(*SMALL, *URGENT, work, job("next", "q", cpu=2, submit="1m", runtime="1m"), since=since)

    kinds = {each["kind"] for each in export.documents if each["metadata"]["name"] == "w"}
    assert kinds == {request.node.callspec.id.partition("-")[0]}


def test_a_kind_whose_adapter_is_not_given_is_exported_as_a_jobset():
    export = replayed(*SMALL, *URGENT, sweep("w", 3, runtime="2h"))

    assert [(message[-20:], whom) for message, whom in export.losses.items()] == [
        ("exported as a JobSet", ["Sweep default/w"])
    ]


def test_replicas_that_have_a_domain_each_have_one_in_the_replay():
    apart = {"annotations": {"leaderworkerset.sigs.k8s.io/exclusive-topology": "kubernetes.io/hostname"}}

    export = replayed(*SMALL, node("later", submit="1h"), leader_worker_set("w", 2, 2, meta=apart))

    assert [each["admittedAt"] for each in simulate(export.documents)["workloads"]] == [0, HOUR]


def test_a_pod_group_object_is_exported_with_its_pods():
    members = pod("m", labels={"scheduling.x-k8s.io/pod-group": "g"}, copies=3, runtime="1h", submit="1m")

    export = replayed(*SMALL, pod_group_object("g", 2), members)

    assert [each["spec"] for each in export.documents if each["kind"] == "PodGroup"] == [{"minMember": 2}]
