"""The page that `--report` writes. It has its data and plotly.js within it, and draws one part at a time."""

from collections.abc import Sequence
from importlib.resources import files
from string import Template

import msgspec
from plotly.offline import get_plotlyjs

from moorage.simulator.results.summary import Run
from moorage.whatif.report.data import describe


def render(runs: Sequence[Run], titles: Sequence[str]) -> str:
    """The runs must have been recorded."""
    seconds = max(run.seconds for run in runs)
    described = [describe(run, title, seconds) for run, title in zip(runs, titles, strict=True)]
    data = {"seconds": seconds, "runs": described}
    return Template(_asset("page.html")).substitute(
        style=_asset("page.css"),
        # Without a <, no text can end the element or open a comment.
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
        plotly=get_plotlyjs(),
        script=_asset("charts.js") + _asset("page.js"),
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
