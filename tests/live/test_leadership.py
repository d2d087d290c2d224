"""One process decides at a time, however the last one ended."""

import signal

from tests.live.objects import manifest, node, pod, queue, queued_pod
from tests.rig.moorage import ELECTED


def binds(process):
    return process.metric("moorage_api_writes_total", write="Bind")


def deciding(process):
    return "deciding" in process.status().values()


def test_of_two_replicas_one_decides_until_sigterm_hands_its_leases_on(cluster):
    replicas = cluster.start((), ())
    [leader] = cluster.wait(lambda: [each for each in replicas if deciding(each)], "a leader")
    [standby] = [each for each in replicas if each is not leader]
    cluster.api.create_all([node("n", cpu=100), *(pod(f"first{i}") for i in range(50))])
    cluster.wait_all_bound()

    assert set(standby.status().values()) == {"standing by"}
    assert standby.get("/readyz").status == 200
    assert "is deciding" not in standby.log
    assert standby.metric("moorage_api_writes_total") == 0

    leader.send_signal(signal.SIGTERM)
    assert leader.wait() == 0
    cluster.api.create_all(pod(f"second{i}") for i in range(60))

    checks = cluster.wait_settled()
    assert (checks.problems(), len(checks.bound)) == ([], 100)

    standby.send_signal(signal.SIGTERM)
    assert standby.wait() == 0
    assert not any(cluster.holders().values())


def test_a_frozen_binder_that_wakes_after_its_replacement_does_no_harm(cluster, on_kafka):
    others = [service for service in (*ELECTED, "scorer") if service != "binder"]
    # The limit leaves it with bindings that it has committed and not yet sent.
    [frozen] = cluster.start(
        ["binder"], brief_leases=True, scheduler={"clientConnection": {"qps": 20, "burst": 1}}, **on_kafka
    )
    cluster.run(others, **on_kafka)
    frozen.wait_deciding()
    [standby] = cluster.start(["binder"], **on_kafka)
    cluster.wait(lambda: standby.status() == {"binder": "standing by"}, "the standby to read the log")
    cluster.api.create_all(node(f"n{i}", cpu=10) for i in range(20))
    cluster.api.create_all(pod(f"early{i}") for i in range(150))
    cluster.wait(lambda: binds(frozen) >= 5, "some bindings")

    frozen.send_signal(signal.SIGSTOP)

    assert len(cluster.unbound()) > 50
    standby.wait_deciding()
    cluster.wait_all_bound()
    # Pods of the same names now want other room, and fill the cluster, so any stale binding would overcommit it.
    cluster.api.delete_all("Pod")
    cluster.api.create_all(pod(f"early{i}", cpu=2) for i in range(150))
    before = {each["metadata"]["uid"]: each["spec"]["nodeName"] for each in cluster.wait_settled().bound}

    frozen.send_signal(signal.SIGCONT)

    cluster.wait(lambda: "binder starting over at the Lease" in frozen.log, "the old binder to notice")
    cluster.round_trip()
    checks = cluster.wait_settled()
    assert checks.problems() == []
    assert {each["metadata"]["uid"]: each["spec"]["nodeName"] for each in checks.bound} == before
    assert len(before) == 100
    assert (frozen.status(), standby.status()) == ({"binder": "standing by"}, {"binder": "deciding"})
    assert standby.metric("moorage_restarts_total") == 0


def test_a_replica_that_leads_again_drops_what_it_decided_before(cluster):
    cluster.install_crds()
    cluster.create(manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=1000))
    cluster.api.create_all([node("n", cpu=100), *queue("team", cpu=30)])
    cluster.api.create_all(queued_pod(f"low{i}", "team") for i in range(30))
    [first] = cluster.run(brief_leases=True, scheduler={"clientConnection": {"qps": 5, "burst": 1}})
    cluster.wait(lambda: first.metric("moorage_records_total", type="placement") >= 30, "it to place all thirty")
    first.send_signal(signal.SIGSTOP)
    assert len(cluster.unbound()) > 5
    # Its successor has a log of its own, and gives what is left of the same quota to these.
    cluster.api.create_all(queued_pod(f"high{i}", "team", priorityClassName="high") for i in range(30))
    [second] = cluster.run()
    cluster.wait_settled()
    first.send_signal(signal.SIGCONT)
    cluster.wait(lambda: "lost the Lease" in first.log, "the old leader to notice")
    assert (deciding(first), deciding(second)) == (False, True)

    second.stop()

    first.wait_deciding()
    cluster.round_trip()
    checks = cluster.wait_settled()
    assert (checks.problems(), len(checks.bound)) == ([], 30)
