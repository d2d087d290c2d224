"""What an operator meets: flags, variables, exit codes, probes and metrics."""

import json
import os
import signal
import socket
import subprocess

import pytest
import urllib3

from tests.live.objects import node, pod
from tests.rig.moorage import PROGRAM, SERVICES, bytecode_cache, find_defects
from tests.rig.process import Process, free_port


def fail(*arguments, **env):
    """The exit status and the message of a run that cannot start."""
    command = [PROGRAM, "run", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90, env=os.environ | bytecode_cache() | env)
    assert done.stdout == ""
    assert "Traceback" not in done.stderr
    return done.returncode, done.stderr


@pytest.fixture
def closed_port():
    """Bound, so that it stays ours, and not listening, so that it refuses."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def dead_kubeconfig(closed_port, tmp_path):
    path = tmp_path / "kubeconfig"
    content = {
        "clusters": [{"name": "dead", "cluster": {"server": f"https://{closed_port}"}}],
        "users": [{"name": "dead", "user": {"token": "none"}}],
        "contexts": [{"name": "dead", "context": {"cluster": "dead", "user": "dead"}}],
        "current-context": "dead",
    }
    path.write_text(json.dumps(content))
    return str(path)


def test_an_unreachable_api_server_exits_1_and_says_where(dead_kubeconfig, closed_port):
    status, message = fail("--kubeconfig", dead_kubeconfig)

    assert status == 1
    assert message.startswith(f"error: cannot reach the Kubernetes API server at https://{closed_port}: ")
    assert message.count("\n") == 1


def test_an_unreachable_broker_exits_1_and_says_where(cluster, closed_port):
    status, message = fail("--kubeconfig", cluster.plane.kubeconfig, "--bus", f"kafka://{closed_port}")

    assert status == 1
    assert message.splitlines()[1:] == [f"error: cannot reach the Kafka broker at {closed_port}: Connection refused"]


def test_an_address_in_use_exits_1_and_says_which(cluster, closed_port):
    status, message = fail("--kubeconfig", cluster.plane.kubeconfig, "--listen", closed_port)

    assert status == 1
    assert message.startswith(f"error: cannot listen on {closed_port}: ")


@pytest.mark.parametrize(
    ("arguments", "env", "saying"),
    [
        (["--no-such-flag"], {}, "--no-such-flag"),
        (["harbourmaster"], {}, "'harbourmaster' is not one of"),
        (["scorer"], {}, "the memory bus connects only the services in one process"),
        (["--bus", "carrier-pigeon"], {}, "--bus: 'carrier-pigeon' is neither"),
        (["--bus", "kafka://127.0.0.1"], {}, "--bus: '127.0.0.1' is not HOST:PORT"),
        (["--bus", "kafka://127.0.0.1:0"], {}, "is not HOST:PORT"),
        (["--listen", "127.0.0.1:65536"], {}, "--listen: '127.0.0.1:65536' is not HOST:PORT"),
        (["--config", "missing.yaml"], {}, "missing.yaml"),
        (["--kubeconfig", "missing.json"], {}, "missing.json"),
        ([], {"MOORAGE_BUS": "carrier-pigeon"}, "'carrier-pigeon' is neither"),
        ([], {"MOORAGE_CONFIG": "my missing file.yaml"}, "my missing file.yaml"),
    ],
)
def test_bad_usage_exits_2_and_names_the_mistake(dead_kubeconfig, arguments, env, saying):
    status, message = fail(*arguments, KUBECONFIG=dead_kubeconfig, **env)

    assert status == 2
    assert saying in message


def test_every_flag_has_a_variable(cluster, kafka, prefix, tmp_path):
    scheduler, own, listen = tmp_path / "scheduler.yaml", tmp_path / "own.yaml", f"127.0.0.1:{free_port()}"
    scheduler.write_text(
        "{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration,"
        " profiles: [{schedulerName: default-scheduler}]}"
    )
    own.write_text(f"{{apiVersion: moorage.dev/v1, kind: Configuration, topicPrefix: {prefix}}}")
    env = bytecode_cache() | {
        "MOORAGE_KUBECONFIG": str(cluster.plane.kubeconfig),
        "MOORAGE_BUS": f"kafka://{kafka.address}",
        "MOORAGE_CONFIG": f"{scheduler}{os.pathsep}{own}",
        "MOORAGE_LISTEN": listen,
        "MOORAGE_REPLACE_DEFAULT_SCHEDULER": "true",
    }

    with Process("moorage", [PROGRAM, "run"], env=env, ready="binder is deciding", log_dir=tmp_path) as process:
        cluster.create(node("n"), pod("p", schedulerName="default-scheduler"))
        assert cluster.wait_bound("p") == "n"
        assert urllib3.request("GET", f"http://{listen}/readyz").status == 200

    assert f"{prefix}state" in kafka.process.log
    assert (process.returncode, find_defects(process.log)) == (0, [])


def test_it_is_alive_but_not_ready_until_it_has_read_the_log(cluster, kafka, on_kafka):
    kafka.process.send_signal(signal.SIGSTOP)
    try:
        [moorage] = cluster.start(**on_kafka)
        assert (moorage.get("/healthz").status, moorage.get("/readyz").status) == (200, 503)
    finally:
        kafka.process.send_signal(signal.SIGCONT)

    moorage.wait_deciding()

    assert (moorage.get("/healthz").status, moorage.get("/readyz").status) == (200, 200)
    assert moorage.address.startswith("127.0.0.1:")


def test_metrics_count_one_write_for_each_binding(cluster):
    cluster.create(node("n", cpu=3), pod("a"), pod("b"), pod("c"))
    [moorage] = cluster.run()

    cluster.wait(lambda: moorage.metric("moorage_api_writes_total", write="Announce") == 3, "three Events")

    assert moorage.metric("moorage_api_writes_total", write="Bind", status="201") == 3
    assert moorage.metric("moorage_api_writes_total") == 6
    assert moorage.metric("moorage_records_total", type="placement") == 3
    assert moorage.metric("moorage_deciding") == len(SERVICES)
    assert moorage.metric("moorage_state_offset") > 0
