"""On the memory bus, where no log fences, one process decides at a time, however the last one ended."""

import signal

from tests.live.objects import manifest, node, pod, queue, queued_pod


def deciding(process):
    return "deciding" in process.status().values()


def test_of_two_replicas_one_decides_until_sigterm_hands_its_leases_on(cluster):
    replicas = cluster.start((), ())
    [leader] = cluster.wait(lambda: [each for each in replicas if deciding(each)], "a leader")
    [standby] = [each for each in replicas if each is not leader]
    cluster.api.create_all([node("n", cpu=20), *(pod(f"first{i}") for i in range(10))])
    cluster.wait_all_bound()

    assert set(standby.status().values()) == {"standing by"}
    assert standby.get("/readyz").status == 200
    assert "is deciding" not in standby.log
    assert standby.metric("moorage_api_writes_total") == 0

    leader.send_signal(signal.SIGTERM)
    assert leader.wait() == 0
    cluster.api.create_all(pod(f"second{i}") for i in range(15))

    checks = cluster.wait_settled()
    assert (checks.problems(), len(checks.bound)) == ([], 20)

    standby.send_signal(signal.SIGTERM)
    assert standby.wait() == 0
    assert not any(cluster.holders().values())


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
