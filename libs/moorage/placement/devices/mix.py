"""The mix of pods that ask for devices: those on nodes, and those that wait.

It depends on nothing but State. So every scorer, the binder and `explain` weigh alike, also after a restart.
"""

from collections.abc import Callable, Iterable
from heapq import nsmallest
from math import sqrt
from typing import NamedTuple

from moorage.events.devices import Option, Wanted
from moorage.events.shape import Shape, hash_of
from moorage.placement.index.tallies import tally
from moorage.state.fold import State

# Only the commonest kinds count, since each costs time on every node.
_MAX_KINDS = 128
# Counts are weighed in units of which all the pods make between this many and twice as many.
_UNITS = 256


class Kind(NamedTuple):
    """A pod, by its main request for devices and by what else it needs to use them."""

    option: Option
    cpu: int
    memory: int


class _Asker(NamedTuple):
    kind: Kind | None
    wanted: tuple[Wanted, ...]
    pods: int


class Mix:
    def __init__(self, state: State, extended: Callable[[Shape], Wanted | None]) -> None:
        """`extended` gives what a pod asks of DeviceClasses through extended resources."""
        self._state = state
        self._extended = extended
        self._feeds = state.occupants.follow(), state.pending.follow(), state.claim_templates.follow()
        self._askers: tuple[dict[str, list[_Asker]], ...] = {}, {}, {}
        self._counts: dict[Kind, int] = {}
        self._total, self._unit = 0, 1
        self._weights: dict[Kind, int] = {}
        # For each thing that is asked for, how many occupants, pending workloads and templates ask.
        self.askers: dict[Wanted, int] = {}
        # Rises when `kinds` may have changed.
        self.version = 0

    @property
    def kinds(self) -> list[tuple[Kind, float]]:
        """Each with its share of them all."""
        commonest = nsmallest(_MAX_KINDS, self._weights.items(), key=lambda each: (-each[1], hash_of(each[0])))
        total = sum(weight for _, weight in commonest)
        return [(kind, weight / total) for kind, weight in commonest]

    def sync(self) -> set[Wanted]:
        """Returns what nobody asks for any more."""
        state, changed, dropped = self._state, set[Kind](), set[Wanted]()
        for id in self._feeds[0].take():
            occupant = state.occupants.get(id)
            self._set(0, id, self._of([(occupant.shape, 1)]) if occupant else [], changed, dropped)
        for id in self._feeds[1].take():
            pod_sets = workload.pod_sets if (workload := state.pending.get(id)) else ()
            self._set(1, id, self._of((each.shape, each.size) for each in pod_sets), changed, dropped)
        for id in self._feeds[2].take():
            template = state.claim_templates.get(id)
            self._set(2, id, [_Asker(None, (template.wanted,), 0)] if template else [], changed, dropped)
        if changed:
            self._weigh(changed)
        return {each for each in dropped if each not in self.askers}

    def _of(self, pod_sets: Iterable[tuple[Shape, int]]) -> list[_Asker]:
        askers = []
        for shape, pods in pod_sets:
            wanted = [use.wanted for use in shape.resource_claims if use.wanted]
            if extended := self._extended(shape):
                wanted.append(extended)
            if wanted:
                main = next((each[0] for claim in wanted for each in claim.requests if not each[0].admin), None)
                kind = Kind(main, shape.requests.get("cpu", 0), shape.requests.get("memory", 0)) if main else None
                askers.append(_Asker(kind, tuple(wanted), pods))
        return askers

    def _set(self, table: int, id: str, new: list[_Asker], changed: set[Kind], dropped: set[Wanted]) -> None:
        old = self._askers[table].pop(id, [])
        if new:
            self._askers[table][id] = new
        if old == new:
            return
        for askers, sign in (new, 1), (old, -1):
            for kind, wanted, pods in askers:
                for each in wanted:
                    tally(self.askers, each, sign)
                if kind and pods:
                    tally(self._counts, kind, sign * pods)
                    self._total += sign * pods
                    changed.add(kind)
        dropped.update(each for asker in old for each in asker.wanted)

    def _weigh(self, changed: set[Kind]) -> None:
        """A new weight makes every node's costs out of date. So weights are squares, and few pods change one."""
        unit = 1 << max((self._total // _UNITS).bit_length() - 1, 0)
        if unit != self._unit:
            self._unit, changed = unit, changed | self._counts.keys()
        for kind in changed:
            weight = round(sqrt(self._counts.get(kind, 0) / unit)) ** 2
            if weight != self._weights.get(kind, 0):
                tally(self._weights, kind, weight - self._weights.get(kind, 0))
                self.version += 1
