"""One cluster goes through every fault in turn, on Kafka, while pods and queued Jobs keep arriving.

Throughout, no node or quota is passed and no running work changes. After each fault new work must start in every
stream, and then all that fits. `Traffic` checks that, from the API server alone.
"""

import itertools
import secrets
import signal

import pytest

from tests.live.cluster import Cluster
from tests.live.fleet import Fleet
from tests.live.objects import node, pod
from tests.live.traffic import Traffic
from tests.rig.kafka import FAST_COMPACTION
from tests.rig.moorage import ELECTED


@pytest.fixture(scope="module")
def fleet(shared_control_plane, kafka, tmp_path_factory):
    cluster = Cluster(shared_control_plane, tmp_path_factory.mktemp("moorage"))
    cluster.install_crds()
    cluster.plane.start_controllers("job")
    try:
        yield Fleet(cluster, kafka.address, f"t{secrets.token_hex(4)}.")
    finally:
        cluster.stop()


@pytest.fixture(scope="module")
def traffic(fleet):
    traffic = Traffic(fleet.cluster)
    traffic.wait_at_rest()
    return traffic


@pytest.mark.parametrize("service", ELECTED)
def test_a_warm_standby_takes_over_from_a_killed_leader(fleet, traffic, service):
    standby = fleet.stand_by(service)
    with traffic.flowing():
        assert standby.status() == {service: "standing by"}
        assert standby.metric("moorage_state_offset") > 0

        fleet.leaders[service].kill()

        fleet.hasten_expiry(service)
        fleet.promote(service, standby)


def test_scorers_join_leave_and_are_killed_with_nothing_lost(fleet, traffic):
    def wait_proposing(*scorers):
        def proposals():
            return [scorer.metric("moorage_work_total", topic="proposals") for scorer in scorers]

        before = proposals()
        traffic.wait(lambda: all(a > b for a, b in zip(proposals(), before, strict=True)), "each scorer to propose")

    first, restarts = fleet.leaders["scorer"], fleet.restarts()
    with traffic.flowing():
        second, third = fleet.start("scorer"), fleet.start("scorer")
        wait_proposing(first, second, third)

        fleet.stop(first)
        wait_proposing(second, third)

        second.kill()
        fleet.promote("scorer", third)

    assert fleet.restarts() == restarts | {"scorer": 0}


def test_a_frozen_watcher_that_wakes_is_fenced_and_can_lead_again(fleet, traffic):
    frozen, standby = fleet.leaders["watcher"], fleet.stand_by("watcher")
    with traffic.flowing():
        frozen.send_signal(signal.SIGSTOP)
        fleet.hasten_expiry("watcher")
        standby.wait_deciding()
        traffic.wait_starting()

        # By its own clock it still holds the Lease, and its sockets are full of old news.
        frozen.send_signal(signal.SIGCONT)

        traffic.wait(lambda: frozen.status() == {"watcher": "standing by"}, "the old watcher to notice")
        assert standby.status() == {"watcher": "deciding"}
        assert standby.metric("moorage_restarts_total") == 0

        # Its Lease would last an hour, so this shows the handover.
        fleet.stop(standby)
        frozen.wait_deciding()


def test_a_frozen_binder_that_wakes_after_its_replacement_does_no_harm(fleet, traffic):
    cluster, api = fleet.cluster, fleet.cluster.api

    def bound():
        pods = api.list("Pod", "default", fieldSelector="spec.nodeName!=")
        return {each["metadata"]["uid"]: each["spec"]["nodeName"] for each in pods}

    api.create_all(node(f"n{i}", cpu=10) for i in range(6))
    # The limit leaves it with bindings that it has committed and not yet sent.
    frozen = fleet.stand_by("binder", brief_leases=True, scheduler={"clientConnection": {"qps": 5, "burst": 1}})
    with traffic.flowing():
        fleet.stop(fleet.leaders["binder"])
        frozen.wait_deciding()
        api.create_all(pod(f"early{i}") for i in range(60))
        traffic.wait(bound, "a binding")

        frozen.send_signal(signal.SIGSTOP)

        assert len(bound()) < 50
        fleet.promote("binder", fleet.start("binder"))
        traffic.wait(lambda: len(bound()) == 60, "the successor to bind the rest")
        # Pods of the same names now want other room, and fill the nodes, so any stale binding would overcommit one.
        api.delete_all("Pod")
        api.create_all(pod(f"early{i}", cpu=2) for i in range(60))
        before = traffic.wait(lambda: len(pods := bound()) == 30 and pods, "the nodes to fill")

        frozen.send_signal(signal.SIGCONT)

        traffic.wait(lambda: frozen.status() == {"binder": "standing by"}, "the old binder to notice")

    assert bound() == before
    assert fleet.restarts()["binder"] == 0
    fleet.stop(frozen)
    cluster.api.delete_all("Pod")


def test_garbage_on_the_work_topics_is_skipped(fleet, traffic):
    readers = {"nominations": "flavor-assigner", "requests": "scorer", "proposals": "binder"}
    restarts = fleet.restarts()
    with traffic.flowing():
        for topic in readers:
            fleet.topics.write(topic, b"no headers")
            fleet.topics.write(topic, b"\xff", None, b'{"epoch":"e","items":[{}]}', b"[" * 100_000, format=b"1")

    for topic, service in readers.items():
        assert f"warning: skipped unreadable work on {fleet.prefix}{topic}, " in fleet.leaders[service].log
    assert fleet.restarts() == restarts


def test_a_broker_restart_is_waited_out(fleet, traffic, kafka):
    with traffic.flowing():
        kafka.stop()
        try:
            for process in fleet.leaders.values():
                traffic.wait(lambda p=process: f"Kafka broker at {kafka.address}" in p.log, "a warning")
        finally:
            kafka.start()


def test_what_is_deleted_around_an_api_server_restart_frees_its_room(fleet, traffic):
    plane, watcher, restarts = fleet.cluster.plane, fleet.leaders["watcher"], fleet.restarts()
    with traffic.flowing():
        fleet.cluster.create(node("spare", labels={"spare": "yes"}), pod("occupant", nodeName="spare"))
        fleet.cluster.create(pod("heir", nodeSelector={"spare": "yes"}))
        fleet.cluster.wait_refused("heir", "Insufficient cpu")

        plane.stop_api_server()
        try:
            traffic.wait(lambda: f"cannot reach the Kubernetes API server at {plane.url}" in watcher.log, "a warning")
            # Paused, it cannot resume its watches before the deletion, and compaction keeps it from resuming after.
            watcher.send_signal(signal.SIGSTOP)
            plane.compact()
        finally:
            plane.start_api_server()
        plane.api.delete("Pod", "occupant")
        watcher.send_signal(signal.SIGCONT)

        assert fleet.cluster.wait_bound("heir") == "spare"

    assert fleet.restarts() == restarts


def test_after_compaction_and_a_kill_of_everything_a_cold_start_carries_on(fleet, traffic):
    topics, watcher, beats = fleet.topics, fleet.leaders["watcher"], itertools.count()
    fleet.cluster.create(node("beacon", unschedulable=True))
    with traffic.flowing():
        # They took the topic's old settings on trust, so they must not read it under the new ones.
        for process in fleet.leaders.values():
            if process is not watcher:
                process.kill()
        before = topics.read("state")
        topics.configure("state", {"cleanup.policy": "compact", **FAST_COMPACTION})

        def compacted():
            # Only writes make segments roll.
            fleet.cluster.api.patch("Node", "beacon", {"metadata": {"labels": {"beat": str(next(beats))}}})
            left = [each for each in topics.read("state") if each.offset <= before[-1].offset]
            return all(each.value for each in left) and len({each.key for each in left}) == len(left) and left

        assert any(each.value is None for each in before)
        assert len(traffic.wait(compacted, "old versions and deletions to be compacted away")) < len(before)
        watcher.kill()
        topics.configure("state", {"cleanup.policy": "compact"})

        fleet.hasten_expiry(*ELECTED)
        fleet.start_all()
        fleet.wait_deciding()


def test_deleting_every_topic_loses_neither_work_nor_quota(fleet, traffic):
    def resets():
        return [process.log.count("reading the log from its beginning") for process in fleet.leaders.values()]

    before = resets()
    with traffic.flowing():
        fleet.topics.delete(*fleet.topics.names())

        traffic.wait(lambda: all(a > b for a, b in zip(resets(), before, strict=True)), "every service to start over")


def test_a_switch_to_the_memory_bus_and_back_adopts_what_runs(fleet, traffic):
    [alone] = fleet.cluster.start()
    with traffic.flowing():
        traffic.wait(lambda: set(alone.status().values()) == {"standing by"}, "it to wait for the Leases")
        fleet.stop(*fleet.leaders.values())
        alone.wait_deciding()

    # What started meanwhile is unknown to the log on Kafka, which still holds work that has finished.
    with traffic.flowing():
        fleet.start_all()
        fleet.stop(alone)
        fleet.wait_deciding()


def test_an_unreadable_state_record_stops_every_reader_and_the_advice_works(fleet, traffic):
    state = f"{fleet.prefix}state"
    # Their errors are expected.
    for process in fleet.leaders.values():
        fleet.cluster.processes.remove(process)
    with traffic.flowing():
        offset = fleet.topics.write("state", b"not a record")

        for process in fleet.leaders.values():
            assert process.wait(90) == 1
            assert "Traceback" not in process.log
            error = process.log.splitlines()[-1]
            assert error.startswith(f"error: cannot read {state} at offset {offset}: ")
            assert f"delete the topic {state} and start again" in error

        fleet.topics.delete("state")
        fleet.start_all()
        fleet.wait_deciding()


def test_work_that_is_disturbed_would_be_noticed(fleet, traffic):
    """It comes last, since it spoils the cluster."""
    hold = {"metadata": {"annotations": {"moorage.dev/hold": "true"}}}
    for job in fleet.cluster.api.list("Job"):
        fleet.cluster.api.patch("Job", job["metadata"]["name"], hold, namespace=job["metadata"]["namespace"])

    with pytest.raises(AssertionError):
        traffic.wait(traffic.wait_at_rest, "the check to fail")

    assert any("was disturbed" in problem for problem in traffic.problems)
