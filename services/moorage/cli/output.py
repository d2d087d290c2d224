"""Printing results as a table, JSON or YAML, and warnings beside them."""

import sys
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from typing import Annotated

import typer

_FORMULA = ("=", "+", "-", "@")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


FormatOption = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]


def show(result: object, output: Format, sections: Callable[[], Iterable[str]]) -> None:
    """`result` is anything msgspec can encode. `sections` gives its form for people; empty ones are left out."""
    import msgspec

    match output:
        case Format.JSON:
            data = msgspec.json.format(msgspec.json.encode(result)) + b"\n"
        case Format.YAML:
            data = msgspec.yaml.encode(result)
        case Format.TABLE:
            data = ("\n\n".join(filter(None, sections())) + "\n").encode()
    typer.echo(data, nl=False)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Aligned columns as kubectl prints them, one row a line and nothing cut off. Empty if there are no rows."""
    from rich.cells import cell_len

    lines = [headings, *([printable(cell) for cell in row] for row in rows)]
    if len(lines) == 1:
        return ""
    columns = []
    for cells in zip(*lines, strict=True):
        widths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
        widest = max(widths)
        columns.append([cell + " " * (widest - width) for cell, width in zip(cells, widths, strict=True)])
    return "\n".join("   ".join(cells).rstrip() for cells in zip(*columns, strict=True))


def csv_text(rows: Iterable[Sequence[str | float]]) -> str:
    """Text is quoted, and text that a spreadsheet would run as a formula gets an apostrophe before it."""
    import csv
    import io

    def inert(cell: str | float) -> str | float:
        risky = isinstance(cell, str) and (cell.lstrip().startswith(_FORMULA) or cell.startswith(("\t", "\r", "\n")))
        return f"'{cell}" if risky else cell

    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(inert, row) for row in rows)
    return text.getvalue()


def warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)


def printable(text: str) -> str:
    """Spells out control characters, so that a user's text cannot steer the terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
