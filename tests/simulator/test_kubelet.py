import pytest

from tests.simulator.support import controller, deployment, node, owned_by, pod


def test_a_pod_runs_for_its_runtime_from_when_it_is_bound(cluster):
    bench = cluster(pod("p", runtime="1m"), default_runtime=5)
    bench.advance(100)
    bench.bind("p")
    bench.advance(159)
    assert bench.pod("p").status.phase == "Running"
    assert bench.advance() == 160
    assert bench.pod("p").status.phase == "Succeeded"


def test_a_pod_that_comes_with_its_node_starts_and_without_a_runtime_never_ends(cluster):
    bench = cluster(pod("p", on="n"))
    assert bench.advance() == 0
    assert (bench.pod("p").status.phase, bench.pod("p").status.start_time) == ("Running", bench.start)


def test_a_pod_takes_the_runtime_of_its_job_even_if_the_job_comes_later_in_the_file(cluster):
    bench = cluster(pod("p", on="n", meta=owned_by("Job", "j")), controller("Job", "j", runtime="90s"))
    assert bench.advance() == 90
    assert bench.names() == ["p"]


@pytest.mark.parametrize(
    ("kind", "phase"),
    [
        ("Job", "Succeeded"),
        ("Deployment", "Running"),
        ("StatefulSet", "Running"),
        ("DaemonSet", "Running"),
        ("ReplicationController", "Running"),
    ],
)
def test_the_default_runtime_ends_jobs_and_not_servers(cluster, kind, phase):
    bench = cluster(node("n"), controller(kind, "c"), default_runtime=60)
    bench.bind(*bench.pending())
    bench.advance()
    assert [bench.pod(name).status.phase for name in bench.names()] == [phase]


def test_a_replica_that_runs_out_its_own_runtime_is_not_replaced(cluster):
    web = deployment("web", 1)
    web["spec"]["template"]["metadata"]["annotations"] = {"moorage.dev/simulate-runtime": "10s"}
    bench = cluster(web)
    bench.bind(*bench.pending())
    assert bench.advance() == 10
    assert [bench.pod(name).status.phase for name in bench.names()] == ["Succeeded"]


@pytest.mark.parametrize(("grace", "runtime", "gone_at"), [(45, None, 55), (45, "20s", 20), (0, None, 10)])
def test_a_deleted_pod_stays_for_its_grace_period_unless_it_finishes_first(cluster, grace, runtime, gone_at):
    bench = cluster(pod("p", on="n", runtime=runtime, spec={"terminationGracePeriodSeconds": grace}))
    bench.advance(10)
    bench.delete("p")
    if gone_at > 10:
        bench.advance(gone_at - 1)
        assert bench.pod("p").metadata.deletion_timestamp
    bench.advance(gone_at)
    assert bench.names() == []


def test_a_pod_that_a_dump_shows_as_terminating_leaves_after_its_grace_period(cluster):
    bench = cluster(pod("p", on="n", meta={"deletionTimestamp": "2025-01-01T00:00:00Z"}, status={"phase": "Running"}))
    assert bench.advance() == 30
    assert bench.names() == []


def test_the_runtime_of_a_pod_does_not_end_a_later_pod_of_the_same_name(cluster):
    database = controller("StatefulSet", "db")
    database["spec"]["template"]["metadata"]["annotations"] = {"moorage.dev/simulate-runtime": "100s"}
    bench = cluster(database)
    bench.bind("db-0")
    bench.delete("db-0")
    bench.advance(30)
    bench.bind("db-0")
    bench.advance(129)
    assert bench.pod("db-0").status.phase == "Running"
