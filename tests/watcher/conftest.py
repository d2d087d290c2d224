"""A watcher and the state that it writes, fed objects as an API server holds them."""

from itertools import count

import msgspec
import pytest

from moorage.config.settings import Settings
from moorage.events.observations import Gone, Seen
from moorage.rules.known_kinds import KINDS
from moorage.state.fold import State
from moorage.watcher.core import Watcher, whole_cluster


class Watched:
    def __init__(self, settings):
        self.state = State()
        self.watcher = Watcher(self.state, settings, 0)
        self._versions = count(1)

    def stored(self, document):
        """Its uid is its name."""
        kind, given = KINDS[document["kind"]], document["metadata"]
        metadata = {"uid": given["name"], "resourceVersion": str(next(self._versions)), "generation": 1}
        metadata["namespace"] = "default" if kind.namespaced else ""
        return msgspec.convert(document | {"metadata": metadata | given}, kind)

    def step(self, *observations):
        records = self.watcher.step(0.0, observations).records
        for record in records:
            self.state.apply(self.state.offset + 1, record)
        return records

    def see(self, *documents):
        return self.step(*(Seen(self.stored(document)) for document in documents))

    def delete(self, document):
        return self.step(Gone(self.stored(document).ref))

    def fact(self, document):
        self.see(document)
        return self.state.tables[document["kind"].lower()].get(document["metadata"]["name"])


@pytest.fixture
def watching():
    def start(*documents, listed=True, **settings):
        watched = Watched(Settings(**settings))
        if listed:
            watched.step(*whole_cluster(Seen(watched.stored(document)) for document in documents))
        return watched

    return start
