"""Keeps other namespaces' work out of an admission filter's reason, which is written on a tenant's own objects."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import overload

from moorage.model.policy_views import Demand, Running

HIDDEN = "[hidden]"
# The characters of a name or a label's value. A match ends with neither a full stop nor a dash.
_WORD = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?")


class Shown(Sequence[Running]):
    """Running workloads that a filter is given. It notes whether the filter looks at them, or only counts them."""

    def __init__(self, running: tuple[Running, ...]) -> None:
        self._running = running
        self.looked_at: tuple[Running, ...] = ()

    def __len__(self) -> int:
        return len(self._running)

    def __iter__(self) -> Iterator[Running]:
        return iter(self[:])

    @overload
    def __getitem__(self, index: int) -> Running: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Running]: ...
    def __getitem__(self, index: int | slice) -> Running | Sequence[Running]:
        self.looked_at = self._running
        return self._running[index]


def others_in(shown: Iterable[Shown], demand: Demand) -> list[Running]:
    """The work of other namespaces that the filter has looked at."""
    return [each for some in shown for each in some.looked_at if each.namespace != demand.namespace]


def without_others(text: str, demand: Demand, shown: Iterable[Shown]) -> str:
    """The text, less the names, namespaces and label values of the work that the filter saw in other namespaces.

    What the workload has itself is no secret from it. Neither is a number, since a count may be told.
    """
    if not (others := others_in(shown, demand)):
        return text
    theirs = {word for each in others for word in (each.name, each.namespace, *each.labels.values())}
    theirs -= {demand.namespace, demand.local_queue, demand.cluster_queue, *demand.labels.values()}
    return _WORD.sub(lambda word: HIDDEN if word[0] in theirs and not word[0].isdecimal() else word[0], text)
