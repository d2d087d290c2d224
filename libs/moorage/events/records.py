"""The `state` topic. A record sets or deletes one keyed fact, whole."""

from functools import cache
from typing import Literal

from moorage.model.meta import Struct

Writer = Literal["watcher", "binder"]


class Fact(Struct, frozen=True, kw_only=True, tag_field="type"):
    """Its key is TAG/ID. Tags are part of the log's format, so each is written out."""

    id: str


@cache
def tag(kind: type[Fact]) -> str:
    return str(kind.__struct_config__.tag)


class Record(Struct, frozen=True):
    tag: str
    id: str
    # None deletes.
    fact: Fact | None
    # W3C trace context, if its workload is traced. It travels as a header, and is no part of the fact.
    traceparent: str = ""


def put(fact: Fact) -> Record:
    return Record(tag(type(fact)), fact.id, fact)


def delete(kind: type[Fact], id: str) -> Record:
    return Record(tag(kind), id, None)


class Epoch(Fact, frozen=True, kw_only=True, tag="epoch"):
    """A writer, named by `id`, has fenced its predecessors."""

    token: str


class Synced(Fact, frozen=True, kw_only=True, tag="synced"):
    """The watcher's answer to the binder's epoch: every kind is listed, and compared with this log."""

    token: str
