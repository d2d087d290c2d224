"""Output is made in pieces. The libraries' own ways of making it all at once say what it must be."""

import io
from contextlib import redirect_stdout
from datetime import UTC, datetime

import msgspec
import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from moorage.cli.output import Format, show
from moorage.manifests.yaml_writer import write_yaml

TIMES = [datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2)]
WORDS = "", "y", "no", "~", "1e3", "08", "1.5", "2024-01-01", "<<", "a: b", "one\ntwo\n", " a", "long words " * 20
TEXT = st.text(max_size=8) | st.sampled_from(WORDS)
SCALARS = TEXT | st.integers(-1, 2) | st.booleans() | st.none() | st.floats() | st.sampled_from([0.0, -0.0, 1.0])


def nested(scalars):
    return st.recursive(scalars, lambda e: st.lists(e, max_size=3) | st.dictionaries(TEXT, e, max_size=3), max_leaves=9)


def shown(result, output, sections=()):
    with redirect_stdout(stream := io.TextIOWrapper(io.BytesIO())):
        show(result, output, lambda: sections)
    return stream.buffer.getvalue()


def at_once(result, output):
    if output is Format.YAML:
        return msgspec.yaml.encode(result)
    return msgspec.json.format(msgspec.json.encode(result)) + b"\n"


@pytest.mark.parametrize("output", [Format.JSON, Format.YAML])
@settings(max_examples=150, deadline=None)
@given(st.lists(nested(SCALARS), max_size=3), nested(SCALARS | st.sampled_from(TIMES)))
@example(["x" * 100_000, 1, "y" * 40_000, "z" * 40_000], [TIMES[0], TIMES[1], {1: TIMES[1]}, (TIMES[0], 1, True, 1.0)])
def test_a_result_is_printed_as_the_library_would_print_it(output, items, rest):
    assert shown(rest, output) == at_once(rest, output)
    assert shown({"a": iter(items), "b": rest}, output) == at_once({"a": items, "b": rest}, output)
    assert shown({"b": rest, "a": iter(items)}, output) == at_once({"b": rest, "a": items}, output)


def test_sections_have_a_blank_line_between_them_and_empty_ones_are_left_out():
    assert shown(None, Format.TABLE, ["", "a", "", "b" * 100_000, "c"]) == b"a\n\n" + b"b" * 100_000 + b"\n\nc\n"


@settings(max_examples=150, deadline=None)
@given(st.lists(st.dictionaries(TEXT, nested(SCALARS.filter(lambda each: each == each)), max_size=3), max_size=3))
def test_manifests_are_read_back_as_they_were_written(documents):
    assert list(yaml.safe_load_all(write_yaml(documents))) == documents
