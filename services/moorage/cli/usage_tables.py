"""A statement as `moorage usage` prints it."""

from collections.abc import Sequence
from fractions import Fraction

from moorage.accountant.statement import Entry
from moorage.cli.output import printable, table
from moorage.console.history.spending import LABEL
from moorage.console.usage import PLACES, Row
from moorage.model.prices import priced_unit

# A price may be larger than any float.
_LARGEST = Fraction(10**300)


def records(words: Sequence[str], entries: Sequence[Entry]) -> list[Row]:
    return [
        {
            **dict(zip(words, entry.names, strict=True)),
            "hours": {resource: _number(hours) for resource, hours in entry.hours.items()},
            "cost": _number(entry.cost),
        }
        for entry in entries
    ]


def grid(words: Sequence[str], usage: Sequence[Row]) -> list[Sequence[str | float]]:
    """A row of headings, and then one for each record."""
    resources = sorted({resource for row in usage for resource in row["hours"]})
    hours = (f"{resource} {'GiB-hours' if priced_unit(resource) == 2**30 else 'hours'}" for resource in resources)
    rows: list[Sequence[str | float]] = [[*words, *hours, "cost"]]
    for row in usage:
        rows.append([*map(row.__getitem__, words), *(row["hours"].get(each, 0.0) for each in resources), row["cost"]])
    return rows


def table_of(words: Sequence[str], usage: Sequence[Row]) -> str:
    headings, *rows = grid(words, usage)
    cells = ([(cell or "<none>") if isinstance(cell, str) else f"{cell:,.4f}" for cell in row] for row in rows)
    names = ("clusterqueue" if each == "queue" else str(each).removeprefix(LABEL) for each in headings)
    return table([printable(name).upper() for name in names], cells)


def _number(value: Fraction) -> float:
    return float(min(round(value, PLACES), _LARGEST))
