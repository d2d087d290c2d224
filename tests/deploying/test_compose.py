"""compose/, as Docker Compose reads it. No container engine runs here."""

import json
import subprocess
from pathlib import Path

import pytest
import typer
import yaml

from moorage.cli.bus import brokers
from moorage.cli.main import app
from moorage.cli.run import ServiceName
from moorage.config import load_settings
from tests.rig.install import KAFKA, compose_program

pytestmark = pytest.mark.server

ROOT = Path(__file__).parents[2]
COMPOSE = ROOT / "compose"


def config(env, *files):
    command = [compose_program(), *(f"--file={COMPOSE / each}" for each in files), "config", "--format=json"]
    return subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    kubeconfig = tmp_path_factory.mktemp("compose") / "kubeconfig"
    kubeconfig.touch()
    done = config({"KUBECONFIG": kubeconfig}, "compose.yaml", "kind.yaml")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.fixture(scope="module")
def ours(services):
    return {name: each for name, each in services.items() if each["image"] == "moorage"}


def mounts(service):
    return {each["target"]: Path(each["source"]) for each in service.get("volumes", ()) if each["type"] == "bind"}


def test_without_a_kubeconfig_it_says_so():
    done = config({}, "compose.yaml")
    assert done.returncode
    assert "KUBECONFIG" in done.stderr


def test_every_service_but_the_webhook_has_a_command_and_settings_that_moorage_accepts(services, ours, monkeypatch):
    assert set(ours) == set(ServiceName) - {"webhook"}
    for name, service in ours.items():
        for variable, value in service["environment"].items():
            monkeypatch.setenv(variable, value)
        subcommand, *arguments = service["command"]
        given = typer.main.get_command(app).commands[subcommand].make_context(subcommand, arguments).params
        assert list(given["services"]) == [name]
        assert f"://{brokers(given['bus'])}," in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
        assert given["kubeconfig"] in mounts(service)
        settings = load_settings([str(mounts(service)[str(each)]) for each in given["config"]], live=True)
        assert settings.webhook is None
    assert [(settings.console.address, settings.console.port)] == [
        ("0.0.0.0", each["target"]) for each in ours["console"]["ports"]
    ]


def test_prometheus_scrapes_every_service_and_loads_the_alerts(services, ours):
    files = mounts(services["prometheus"])
    settings = yaml.safe_load(files["/etc/prometheus/prometheus.yml"].read_text())
    (discovery,) = settings["scrape_configs"][0]["dns_sd_configs"]
    listening = {name: each["environment"]["MOORAGE_LISTEN"] for name, each in ours.items()}
    assert listening == dict.fromkeys(discovery["names"], f"0.0.0.0:{discovery['port']}")
    assert [files[f"/etc/prometheus/{each}"] for each in settings["rule_files"]] == [
        ROOT / "k8s/monitoring/alerts.yaml"
    ]


def test_ports_are_on_loopback_and_mounted_files_exist(services):
    assert {port.get("host_ip") for each in services.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    assert [path for each in services.values() for path in mounts(each).values() if not path.is_file()] == []


def test_the_build_is_sent_just_what_the_dockerfile_copies(services):
    build = services["watcher"]["build"]
    context = Path(build["context"])
    lines = [line.split() for line in (context / build["dockerfile"]).read_text().splitlines()]
    copied = {name for words in lines if words[:1] == ["COPY"] and "--from" not in words[1] for name in words[1:-1]}
    ignored = (context / ".dockerignore").read_text().splitlines()
    assert "*" in ignored
    assert copied == {line[1:] for line in ignored if line.startswith("!")}
    assert all((context / name).exists() for name in copied)


def test_both_kafka_images_are_of_the_version_that_is_tested(services):
    _, stateful_set = yaml.safe_load_all((ROOT / "k8s/overlays/bundled-kafka/kafka.yaml").read_text())
    (container,) = stateful_set["spec"]["template"]["spec"]["containers"]
    assert services["kafka"]["image"] == container["image"] == f"apache/kafka:{KAFKA}"
