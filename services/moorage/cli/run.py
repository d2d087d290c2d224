"""`moorage run`."""

from enum import StrEnum
from typing import Annotated

import typer

from moorage.cli import logs
from moorage.cli.bus import BusOption, ConfigOption, brokers, host_and_port, kafka_cluster
from moorage.model.errors import BadInput


class ServiceName(StrEnum):
    WATCHER = "watcher"
    QUEUE_MANAGER = "queue-manager"
    FLAVOR_ASSIGNER = "flavor-assigner"
    SCORER = "scorer"
    BINDER = "binder"
    WEBHOOK = "webhook"
    AUDITOR = "auditor"
    ACCOUNTANT = "accountant"
    CONSOLE = "console"


# Imports, and then the fold, make many small objects that live long, so frequent collection only costs time.
GC_THRESHOLDS = 50_000, 20, 20
_HISTORY = (ServiceName.AUDITOR, ServiceName.ACCOUNTANT)


def run(
    services: Annotated[
        list[ServiceName] | None,
        typer.Argument(
            metavar="[SERVICE]...", help="Which to run. Default: all that the bus and the configuration allow."
        ),
    ] = None,
    kubeconfig: Annotated[
        str | None,
        typer.Option(envvar="MOORAGE_KUBECONFIG", metavar="FILE", help="Default: KUBECONFIG, else in-cluster."),
    ] = None,
    bus: BusOption = "memory",
    config: ConfigOption = None,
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
    log_format: logs.LogFormatOption = "text",
    log_level: logs.LogLevelOption = "info",
) -> None:
    """Schedule a real cluster."""
    logs.configure(log_format, log_level, ",".join(services or ["all"]))
    servers, address = brokers(bus), host_and_port("--listen", listen)
    on_the_bus = [name for name in ServiceName if name not in (ServiceName.WEBHOOK, ServiceName.CONSOLE, *_HISTORY)]
    names: list[str] = [name for name in on_the_bus if not services or name in services]
    history = [name for name in _HISTORY if (name in services if services else servers)]
    if servers is None and history:
        raise BadInput(f"the {history[0]} needs the history that only Kafka keeps: use --bus kafka://...")
    names += history
    if servers is None and names and names != on_the_bus:
        raise BadInput("the memory bus connects only the services in one process: name none, or use --bus kafka://...")

    if servers is None and not names and ServiceName.CONSOLE in (services or ()):
        raise BadInput(
            "the console reads the log, and the memory bus has one only in the process that schedules: name no service "
            "and put `console: {}` in the Configuration, or use --bus kafka://..., or try `moorage console`"
        )

    from moorage.cli.serving import serve
    from moorage.config import load_settings
    from moorage.console.service import Orders

    settings = load_settings(config or [], live=True, replace_default_scheduler=replace_default_scheduler)
    if ServiceName.CONSOLE in services if services else settings.console:
        names.append(ServiceName.CONSOLE)
    cluster = kafka_cluster(bus, settings) if servers and names else None
    if ServiceName.WEBHOOK in services if services else settings.webhook:
        names.append(ServiceName.WEBHOOK)
    kubeconfig = kubeconfig or settings.kubeconfig or None
    orders = Orders(kubeconfig, bus, tuple(map(str, config or ())), log_format, log_level)
    serve(names, settings, kubeconfig, cluster, address, orders)
