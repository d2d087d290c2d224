"""A statement as `moorage usage` prints it. Only here are its figures rounded."""

from collections.abc import Sequence
from fractions import Fraction

from moorage.accountant.statement import Entry
from moorage.cli.output import printable, table
from moorage.model.prices import priced_unit

_PLACES = 9
# A price may be larger than any float.
_LARGEST = Fraction(10**300)


def records(words: Sequence[str], entries: Sequence[Entry]) -> list[dict[str, object]]:
    return [
        {
            **dict(zip(words, entry.names, strict=True)),
            "hours": {resource: _number(hours) for resource, hours in entry.hours.items()},
            "cost": _number(entry.cost),
        }
        for entry in entries
    ]


def grid(words: Sequence[str], entries: Sequence[Entry]) -> list[Sequence[str | float]]:
    """A row of headings, and then one for each entry."""
    resources = sorted({resource for entry in entries for resource in entry.hours})
    hours = (f"{resource} {'GiB-hours' if priced_unit(resource) == 2**30 else 'hours'}" for resource in resources)
    rows: list[Sequence[str | float]] = [[*words, *hours, "cost"]]
    for entry in entries:
        figures = *(entry.hours.get(resource, Fraction()) for resource in resources), entry.cost
        rows.append([*entry.names, *map(_number, figures)])
    return rows


def table_of(words: Sequence[str], entries: Sequence[Entry]) -> str:
    headings, *rows = grid(words, entries)
    cells = ([cell if isinstance(cell, str) else f"{cell:,.4f}" for cell in row] for row in rows)
    return table([printable(str(heading)).upper() for heading in headings], cells)


def _number(value: Fraction) -> float:
    return float(min(round(value, _PLACES), _LARGEST))
