"""The log's format, and the schemas that publish it."""

import importlib
import pkgutil

import pytest

import moorage.events
from moorage.events import codec
from moorage.events.codec import FACTS, decode_headers, decode_record, encode_headers, encode_record
from moorage.events.facts import Namespace
from moorage.events.records import Fact, delete, tag
from moorage.events.work import TOPICS, Work
from tests.bus.helpers import namespace


def defined(base):
    for module in pkgutil.iter_modules(moorage.events.__path__, "moorage.events."):
        importlib.import_module(module.name)
    found = [kind for kind in base.__subclasses__() if kind.__module__.startswith("moorage.")]
    return found + [descendant for kind in found for descendant in defined(kind)]


def test_the_codec_knows_every_kind_of_fact_and_work():
    assert set(defined(Fact)) == set(FACTS.values())
    assert set(defined(Work)) == {*TOPICS, codec.Proposal}


def test_tags_are_unique_and_written_out():
    tags = [tag(kind) for kind in defined(Fact)]
    assert len(set(tags)) == len(tags)
    assert [name for name in tags if not name.islower() or "/" in name] == []


def test_a_record_is_written_as_documented():
    assert encode_record(namespace("a", k="v")) == (b"namespace/a", b'{"type":"namespace","id":"a","labels":{"k":"v"}}')
    assert encode_record(delete(Namespace, "a")) == (b"namespace/a", None)
    assert encode_headers("binder", "e") == [("format", b"2"), ("writer", b"binder"), ("epoch", b"e")]


def test_a_field_from_a_later_version_is_ignored():
    assert decode_record(b"namespace/a", b'{"type":"namespace","id":"a","later":1}') == namespace("a")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        (None, b"{}", "not TAG/ID"),
        (b"comet/a", None, "unknown tag 'comet'"),
        (b"namespace/a", b'{"type":"node","id":"a"}', "type"),
        (b"namespace/a", b'{"type":"namespace","id":"b"}', "the value has 'b'"),
        (b"namespace/\xff", None, "utf-8"),
    ],
)
def test_a_senseless_record_is_refused(key, value, message):
    with pytest.raises(ValueError, match=message):
        decode_record(key, value)


@pytest.mark.parametrize(
    ("headers", "message"), [([], "no format version"), (encode_headers("scorer", "e"), "known writer")]
)
def test_senseless_headers_are_refused(headers, message):
    with pytest.raises(ValueError, match=message):
        decode_headers(headers)


def test_the_pinned_aiokafka_suits_faust():
    assert importlib.import_module("faust.transport.drivers.aiokafka").Transport.driver_version.startswith("aiokafka")
