"""`moorage console`."""

from typing import Annotated

import typer

from moorage.cli import sources
from moorage.cli.bus import ConfigOption


def console(
    files: sources.Files = None,
    kubeconfig: sources.Kubeconfig = None,
    config: ConfigOption = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace", "-n", metavar="NAME", help="Yours, if you may not list the cluster. Default: the context's."
        ),
    ] = None,
    skip_unsupported: sources.SkipUnsupported = False,
    bus: sources.Bus = None,
    at: sources.At = None,
    default_runtime: sources.DefaultRuntime = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1. Default: any that is free.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the pages in a browser.")] = True,
) -> None:
    """Show queues, work, nodes and usage as web pages on this machine. Changes nothing."""
    from moorage.cli.local_console import serve_locally

    source = sources.Source(files, kubeconfig, config, namespace, False, skip_unsupported, bus, at, default_runtime)
    serve_locally(source, port, browser=browser)
