"""Printing results as a table, JSON or YAML, and warnings beside them."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Annotated

import typer

_FORMULA = ("=", "+", "-", "@")
_GATHERED_BYTES = 2**16


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


FormatOption = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]


def show(result: object, output: Format, sections: Callable[[], Iterable[str]]) -> None:
    """`result` is anything msgspec can encode. `sections` gives its form for people; empty ones are left out.

    If it is a dict, a value may be an iterator. That is printed as a list, one item at a time, and never held whole.
    """
    match output:
        case Format.JSON:
            pieces = _json(result)
        case Format.YAML:
            from moorage.manifests.yaml_writer import result_yaml

            pieces = result_yaml(result)
        case Format.TABLE:
            pieces = _paragraphs(filter(None, sections()))
    print_pieces(pieces)


def print_pieces(pieces: Iterable[bytes]) -> None:
    """Small pieces are gathered, since each write is a system call."""
    gathered = bytearray()
    for piece in pieces:
        if len(gathered) + len(piece) < _GATHERED_BYTES:
            gathered += piece
        else:
            typer.echo(gathered, nl=False)
            typer.echo(piece, nl=False)
            gathered.clear()
    typer.echo(gathered, nl=False)


def _paragraphs(texts: Iterable[str]) -> Iterator[bytes]:
    for index, text in enumerate(texts):
        yield b"\n\n" * bool(index)
        yield text.encode()
    yield b"\n"


def _json(result: object) -> Iterator[bytes]:
    from msgspec import json

    if not (isinstance(result, dict) and result):
        yield from (json.format(json.encode(result)), b"\n")
        return
    # Each part is formatted inside as many brackets as it is deep, and those are then cut off.
    for index, (key, value) in enumerate(result.items()):
        yield b",\n" if index else b"{\n"
        if not isinstance(value, Iterator):
            yield json.format(json.encode({key: value}))[len("{\n") : -len("\n}")]
            continue
        yield b"  %s: [" % json.encode(key)
        count = 0
        for count, item in enumerate(value, 1):
            yield b",\n" if count > 1 else b"\n"
            yield json.format(json.encode([[item]]))[len("[\n  [\n") : -len("\n  ]\n]")]
        yield b"\n  ]" if count else b"]"
    yield b"\n}\n"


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


def decimal_text(value: float, places: int) -> str:
    """Rounded to one or more places, without trailing zeros."""
    return f"{value:.{places}f}".rstrip("0").rstrip(".")


def warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)


def printable(text: str) -> str:
    """Spells out control characters, so that a user's text cannot steer the terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
