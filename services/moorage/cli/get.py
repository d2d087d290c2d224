"""`moorage get`."""

from enum import StrEnum
from typing import Annotated

import typer

from moorage.cli import sources
from moorage.cli.bus import ConfigOption
from moorage.cli.output import Format, FormatOption, show


class Subject(StrEnum):
    QUEUES = "queues"
    WORKLOADS = "workloads"


def get(
    subject: Annotated[Subject, typer.Argument(metavar="queues|workloads", help="ClusterQueues, or what is in them.")],
    files: sources.Files = None,
    kubeconfig: sources.Kubeconfig = None,
    config: ConfigOption = None,
    namespace: sources.Namespace = None,
    all_namespaces: sources.AllNamespaces = False,
    skip_unsupported: sources.SkipUnsupported = False,
    output: FormatOption = Format.TABLE,
    bus: sources.Bus = None,
    at: sources.At = None,
    default_runtime: sources.DefaultRuntime = None,
) -> None:
    """Show each queue's usage, or who waits in what order. Changes nothing."""
    from moorage.cli import get_tables, snapshot
    from moorage.query.listed import listed_queues
    from moorage.query.queues import queue_reports
    from moorage.query.workloads import Reporter

    source = sources.Source(
        files, kubeconfig, config, namespace, all_namespaces, skip_unsupported, bus, at, default_runtime
    )
    source = source._replace(needs_local_queues=subject is Subject.QUEUES)
    cluster = snapshot.take(source, snapshot.settings_for(source))
    if subject is Subject.QUEUES:
        queues = queue_reports(cluster) if cluster.whole else listed_queues(cluster)
        show({"queues": queues}, output, lambda: get_tables.queue_sections(queues, cluster))
    else:
        reporter = Reporter(cluster)
        workloads = reporter.reports(reporter.unfinished())
        show({"workloads": workloads}, output, lambda: get_tables.workload_sections(workloads, cluster.namespace))
