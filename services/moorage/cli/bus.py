"""The --bus and --config options. Every command reaches Kafka from here, so all use the same prefix, TLS and SASL."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.model.errors import BadInput, Unavailable

if TYPE_CHECKING:
    from moorage.bus.kafka import Cluster, KafkaBus
    from moorage.config.settings import Settings
    from moorage.kube.client import Client

_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]*):([0-9]{1,5})", re.ASCII)
_KAFKA = "kafka://HOST:PORT[,HOST:PORT]"

BusOption = Annotated[str, typer.Option("--bus", envvar="MOORAGE_BUS", metavar="URL", help=f"memory, or {_KAFKA}.")]
# For commands that read what only Kafka keeps.
KafkaOption = Annotated[
    str | None,
    typer.Option(
        "--bus", envvar="MOORAGE_BUS", metavar="URL", help=f"{_KAFKA}. The prefix, TLS and SASL come from --config."
    ),
]
ConfigOption = Annotated[
    # The type is Path so that the variable is split like PATH, and not at spaces.
    list[Path] | None,
    typer.Option(
        "--config",
        envvar="MOORAGE_CONFIG",
        metavar="FILE",
        help="A KubeSchedulerConfiguration or a Moorage Configuration. May repeat.",
    ),
]


def host_and_port(option: str, text: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(text)
    if not match or int(match[2]) > 65535:
        raise BadInput(f"{option}: {text!r} is not HOST:PORT")
    return match[1].strip("[]") or "127.0.0.1", int(match[2])


def brokers(bus: str) -> str | None:
    """HOST:PORT[,HOST:PORT], or None for the memory bus."""
    if bus == "memory":
        return None
    if "@" in bus:
        # The message does not quote the URL, which may hold a password.
        raise BadInput("--bus takes no user or password: give them in the Configuration, under kafka.sasl")
    if not bus.startswith("kafka://"):
        raise BadInput(f"--bus: {bus!r} is neither memory nor {_KAFKA}")
    servers = bus.removeprefix("kafka://")
    for server in servers.split(","):
        if host_and_port("--bus", server)[1] == 0 or server.startswith(":"):
            raise BadInput(f"--bus: {server!r} is not HOST:PORT")
    return servers


def kafka_cluster(bus: str | None, settings: "Settings") -> "Cluster":
    """Checks the secrets' files, and connects to nothing yet."""
    if bus is None or (servers := brokers(bus)) is None:
        raise BadInput(f"this needs the log, which only Kafka keeps: give --bus {_KAFKA}")
    from moorage.bus.kafka import Cluster

    return Cluster(servers, settings.topic_prefix, settings.kafka)


def reading_settings(config: Sequence[Path] | None) -> "Settings":
    """For a command that only reads. It accepts any configuration that `run` could have."""
    from moorage.config import load_settings

    return load_settings(config or [], live=True, replace_default_scheduler=True)


async def kafka_bus(cluster: "Cluster", kubernetes: "Client", services: Sequence[str]) -> "KafkaBus":
    """Makes the bus, and sets `cluster.tenant` so that no service touches another Kubernetes cluster's topics."""
    from moorage.bus.kafka import KafkaBus, Tenant

    what = "the namespace kube-system, whose uid tells which cluster the Kafka topics belong to"
    try:
        namespace = await kubernetes.objects.read("v1", "namespaces", "kube-system")
    except Unavailable as error:
        raise Unavailable(f"cannot read {what}: {error}") from None
    if namespace is None:
        raise Unavailable(f"cannot find {what}")
    cluster.tenant = Tenant(namespace["metadata"]["uid"], tuple(services))
    return KafkaBus(cluster)
