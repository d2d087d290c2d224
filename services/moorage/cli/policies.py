"""`moorage policies`, and what other commands say of a policy that fails."""

from contextlib import AbstractContextManager
from typing import Annotated

import typer

from moorage.cli.output import Format, FormatOption, show, warn


def policies(
    config: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="A Configuration whose policyModules to load too.")
    ] = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """List the policies that queues and profiles can name, with their arguments."""
    from moorage.cli.policy_reports import reports, sections
    from moorage.config import load_settings

    found = reports(load_settings(config or [], live=False).policies)
    show({"policies": found}, output, lambda: sections(found))


def warning_of_failures() -> AbstractContextManager[None]:
    """Prints a warning when a policy fails, once for each policy in each queue."""
    from moorage.model.notifications import PolicyFailed, Report, listening

    seen = set()

    def hear(what: Report) -> None:
        if isinstance(what, PolicyFailed) and (key := (what.point, what.policy, what.cluster_queue)) not in seen:
            seen.add(key)
            where = f" in ClusterQueue {what.cluster_queue}" if what.cluster_queue else ""
            warn(f"{what.point} {what.policy} failed{where}: {what.message}")

    return listening(hear)
