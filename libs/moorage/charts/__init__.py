"""The scripts that draw charts in a browser, for the report and the console alike."""

from importlib.resources import files


def script() -> str:
    """It defines globals, and needs `plotly` only once a chart is drawn."""
    return files(__package__).joinpath("charts.js").read_text(encoding="utf-8")


def plotly() -> str:
    from plotly.offline import get_plotlyjs

    return str(get_plotlyjs())
