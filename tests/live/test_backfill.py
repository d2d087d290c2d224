"""A reservation on a real API server and real Kafka."""

from tests.live.objects import manifest
from tests.live.team import WAITING, Team, annotation, pod_spec, serve
from tests.rig.checks import QUEUE_LABEL
from tests.rig.webhook import wait_answering


def submit(team, name, pods, limit=None, **spec):
    labels = {QUEUE_LABEL: team.name} | ({"moorage.dev/max-exec-time-seconds": str(limit)} if limit else {})
    spec |= {"parallelism": pods, "completions": pods, "template": {"spec": pod_spec(4)}}
    team.create(manifest("batch/v1", "Job", name, labels, spec=spec))


def test_a_reservation_outlives_a_kill_of_the_binder(fresh_cluster, on_kafka):
    cluster = fresh_cluster
    cluster.install_crds()
    cluster.plane.start_controllers("job")
    others = ["watcher", "queue-manager", "flavor-assigner", "scorer", "webhook"]
    _, binder = serve(cluster, others, ["binder"], **on_kafka)
    team = Team(cluster, "research")
    team.add_flavor("owned")
    cluster.create(*team.nodes("owned", 2, cpu=4))
    team.add_queues({"owned": 8}, queueingStrategy="Backfill", maxExecTime="1d")
    submit(team, "running", 1, 3600)
    team.wait_running("running")
    submit(team, "head", 2)
    promise = team.wait_waiting("head", "room is reserved for it, and it starts by")

    binder.kill()
    cluster.api.delete("Lease", "moorage-binder", "kube-system")
    submit(team, "long", 1)
    submit(team, "short", 1, activeDeadlineSeconds=600)
    binder.start()
    binder.wait_deciding()
    wait_answering(cluster.plane)

    team.wait_running("short")
    team.finish("short")
    team.wait_waiting("long", "it may take 1d30s to run and stop, which is too long to go first")
    assert annotation(team.get("Job", "head"), WAITING).partition(";")[2] == promise.partition(";")[2]
    team.finish("running")
    assert team.wait_running("head") == ["owned-0", "owned-1"]
    assert team.pods("long") == []
