"""Renders the page that `--report` writes. It is one file, with its data and plotly.js inside."""

from collections.abc import Sequence
from importlib.resources import files
from string import Template

import msgspec

from moorage import charts
from moorage.simulator.results.summary import Run
from moorage.whatif.report.data import describe


def render(runs: Sequence[Run], titles: Sequence[str]) -> str:
    """The runs must have been recorded."""
    seconds = max(run.seconds for run in runs)
    described = [describe(run, title, seconds) for run, title in zip(runs, titles, strict=True)]
    data = {"seconds": seconds, "runs": described}
    return Template(_asset("page.html")).substitute(
        style=_asset("page.css"),
        # Escaping < keeps any name or message from closing the script element or opening a comment.
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
        plotly=charts.plotly(),
        script=charts.script() + _asset("charts.js") + _asset("page.js"),
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
