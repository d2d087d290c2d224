"""`moorage run`."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from moorage.model.errors import BadInput

_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]*):([0-9]{1,5})", re.ASCII)


class ServiceName(StrEnum):
    WATCHER = "watcher"
    QUEUE_MANAGER = "queue-manager"
    FLAVOR_ASSIGNER = "flavor-assigner"
    SCORER = "scorer"
    BINDER = "binder"
    WEBHOOK = "webhook"


def run(
    services: Annotated[
        list[ServiceName] | None,
        typer.Argument(
            metavar="[SERVICE]...", help="Which to run. Default: all, the webhook only if it is configured."
        ),
    ] = None,
    kubeconfig: Annotated[
        str | None,
        typer.Option(envvar="MOORAGE_KUBECONFIG", metavar="FILE", help="Default: KUBECONFIG, else in-cluster."),
    ] = None,
    bus: Annotated[
        str, typer.Option(envvar="MOORAGE_BUS", metavar="URL", help="memory, or kafka://HOST:PORT[,HOST:PORT].")
    ] = "memory",
    config: Annotated[
        # As paths, so that the variable is split like PATH, and not at spaces.
        list[Path] | None,
        typer.Option(
            envvar="MOORAGE_CONFIG",
            metavar="FILE",
            help="A KubeSchedulerConfiguration or a Moorage Configuration. May repeat.",
        ),
    ] = None,
    listen: Annotated[
        str,
        typer.Option(envvar="MOORAGE_LISTEN", metavar="HOST:PORT", help="For health and metrics. Port 0 picks one."),
    ] = "127.0.0.1:0",
    replace_default_scheduler: Annotated[
        bool,
        typer.Option(
            "--replace-default-scheduler",
            envvar="MOORAGE_REPLACE_DEFAULT_SCHEDULER",
            help="Allow a profile named default-scheduler. Stop kube-scheduler first.",
        ),
    ] = False,
) -> None:
    """Schedule a real cluster."""
    brokers, address = _brokers(bus), _address("--listen", listen)
    on_the_bus = [name for name in ServiceName if name != ServiceName.WEBHOOK]
    names: list[str] = [name for name in on_the_bus if not services or name in services]
    if brokers is None and names and names != on_the_bus:
        raise BadInput("the memory bus connects only the services in one process: name none, or use --bus kafka://...")

    from moorage.cli.serving import serve
    from moorage.runtime.configuration import load_settings

    files = [str(path) for path in config or ()]
    settings = load_settings(files, live=True, replace_default_scheduler=replace_default_scheduler)
    if ServiceName.WEBHOOK in services if services else settings.webhook:
        names.append(ServiceName.WEBHOOK)
    serve(names, settings, kubeconfig or settings.kubeconfig or None, brokers, address)


def _brokers(bus: str) -> str | None:
    if bus == "memory":
        return None
    if not bus.startswith("kafka://"):
        raise BadInput(f"--bus: {bus!r} is neither memory nor kafka://HOST:PORT[,HOST:PORT]")
    brokers = bus.removeprefix("kafka://")
    for broker in brokers.split(","):
        if _address("--bus", broker)[1] == 0 or broker.startswith(":"):
            raise BadInput(f"--bus: {broker!r} is not HOST:PORT")
    return brokers


def _address(option: str, text: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(text)
    if not match or int(match[2]) > 65535:
        raise BadInput(f"{option}: {text!r} is not HOST:PORT")
    return match[1].strip("[]") or "127.0.0.1", int(match[2])
