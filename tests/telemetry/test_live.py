"""A process for each service, on real Kafka and a real API server: the traces, logs and metrics that come out."""

import json
import re

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from moorage.auditor import service as auditor
from moorage.cli import history_services
from moorage.runtime.telemetry import metrics
from tests.live.cluster import Cluster
from tests.live.objects import manifest, node, pod, queue
from tests.live.team import HOLD, Team, pod_spec
from tests.rig.checks import QUEUE_LABEL
from tests.rig.moorage import SERVICES
from tests.telemetry.support import Collector, dashboard, rules, targets

QUEUED = [
    ("watcher", "watch"),
    ("queue-manager", "nominate"),
    ("flavor-assigner", "assign"),
    ("scorer", "score"),
    ("binder", "decide"),
]
BUDGET = {"budgets": [{"resource": "cpu", "hours": 100, "period": "Day"}], "defaultExecTime": "1h"}


def scrape(process):
    return list(text_string_to_metric_families(process.get("/metrics").data.decode()))


@pytest.fixture(scope="module")
def run(shared_control_plane, kafka, tmp_path_factory):
    """Binds a pod, and starts a Job and evicts it. Returns the collector, the scrapes and the log records."""
    cluster = Cluster(shared_control_plane, tmp_path_factory.mktemp("moorage"))
    cluster.plane.start_controllers("job")
    cluster.install_crds()
    team = Team(cluster, "team")
    cluster.create(node("n", cpu=4))
    for each in queue("team", cpu=2, **BUDGET):
        team.create(each)
    with Collector() as collector:
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_BSP_SCHEDULE_DELAY": "100",
            "MOORAGE_LOG_FORMAT": "json",
            "MOORAGE_LOG_LEVEL": "debug",
        }
        try:
            processes = cluster.run(*([name] for name in SERVICES), env=env, kafka=kafka.address, prefix="observing.")
            cluster.create(pod("plain"))
            job = {"parallelism": 2, "suspend": True, "template": {"spec": pod_spec(schedulerName="moorage")}}
            team.create(manifest("batch/v1", "Job", "train", {QUEUE_LABEL: "team"}, spec=job))
            cluster.wait_bound("plain")
            team.wait_running("train")
            team.patch("Job", "train", {"metadata": {"annotations": {HOLD: "true"}}})
            team.wait(lambda: team.get("Job", "train")["spec"]["suspend"], "the Job to be evicted")
            cluster.wait(lambda: all(each.metric("moorage_bus_up") for each in processes), "the bus to be checked")
            cluster.wait(lambda: len(collector.named("Bind", status=201)) == 3, "the spans of the bindings")
            senders = {f"moorage-{name}" for name in SERVICES}
            cluster.wait(lambda: {span.resource["service.name"] for span in collector.spans} == senders, "all to send")
            scrapes = [scrape(process) for process in processes]
        finally:
            # Exiting sends what is still buffered.
            cluster.stop()
    return collector, scrapes, [json.loads(line) for process in processes for line in process.log.splitlines()]


def hops(collector, span):
    return [(each.resource["service.name"].removeprefix("moorage-"), each.name) for each in collector.chain(span)]


def test_one_trace_follows_a_pod_from_the_watcher_to_its_binding(run):
    collector = run[0]

    [binding] = collector.named("Bind", workload="pod/default/plain", node="n", status=201)
    assert hops(collector, binding) == [*QUEUED[:2], *QUEUED[3:], ("binder", "Bind")]


def test_one_trace_follows_a_job_and_its_pods_through_five_processes(run):
    collector = run[0]

    bindings = collector.named("Bind", workload="job/team/train", status=201)
    assert [hops(collector, span) for span in bindings] == [[*QUEUED, ("binder", "place"), ("binder", "Bind")]] * 2
    decision = {"cluster_queue": "team", "flavors": ["team"], "nodes": ["n"], "result": "accepted"}
    assert decision.items() <= collector.chain(bindings[0])[4].attributes.items()
    assert len({span.trace for span in collector.spans if span.attributes["workload"] == "job/team/train"}) == 1


def test_a_log_line_leads_to_its_span(run):
    collector, _, lines = run

    told = {
        (each["service"], each["workload"], each["trace_id"], each["span_id"]) for each in lines if "span_id" in each
    }
    assert told >= {(s.attributes["service"], s.attributes["workload"], s.trace, s.id) for s in collector.spans}
    assert [line for line in lines if line["level"] in ("error", "critical") or line["logger"] == "py.warnings"] == []


def test_a_sum_over_all_processes_counts_nothing_twice(run):
    def total(name, /, **labels):
        samples = [sample for families in run[1] for family in families for sample in family.samples]
        return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())

    assert total("scheduler_schedule_attempts_total", result="scheduled") == 3
    assert total("moorage_quota_nominal", cluster_queue="team") == 2
    assert total("moorage_evictions_total", cluster_queue="team") == 1
    assert total("leader_election_master_status", name="moorage-binder") == 1


def test_every_metric_and_label_that_the_alerts_and_the_dashboard_name_is_exported(run):
    # The auditor and the accountant serve the default registry, which importing them has filled.
    history = text_string_to_metric_families(generate_latest().decode())
    families = [*(family for families in run[1] for family in families), *history]
    labels = {}
    for sample in (sample for family in families for sample in family.samples):
        labels.setdefault(sample.name, {"instance"}).update(sample.labels)
    # A healthy run has no sample of these, so a scrape shows only their names.
    for name, names in (
        ("moorage_policy_errors", metrics.POLICY_ERRORS.labels),
        ("moorage_restarts", metrics.RESTARTS._labelnames),
        ("moorage_audit_events", auditor.EVENTS._labelnames),
        ("moorage_history_failures", history_services.FAILURES._labelnames),
    ):
        assert name in {family.name for family in families}
        labels[f"{name}_total"] = {"instance", *names}

    texts = [f"{rule['expr']} {' '.join(rule['annotations'].values())}" for rule in rules()]
    texts += [f"{target['expr']} {target['legendFormat']}" for target in targets()]
    texts += [each["query"] for each in dashboard()["templating"]["list"] if each["type"] == "query"]
    for text in texts:
        names = set(re.findall(r"\b(?:moorage|scheduler|leader)_\w+", text))
        assert names, text
        assert names <= labels.keys(), text
        assert labels_in(text) <= set().union(*(labels[name] for name in names)), text


def labels_in(text):
    """In matchers, groupings, legends, templates and label_values()."""
    patterns = r'(\w+)[=!]~?"', r" by \((.*?)\)", r"\{\{(\w+)\}\}", r"\$labels\.(\w+)", r"label_values\(\w+, (\w+)"
    return {label for pattern in patterns for found in re.findall(pattern, text) for label in found.split(", ")}
