"""Numbers the cohort trees that have unanswered requests, so that the scorers get equally many of them."""

from heapq import heappop, heappush

from moorage.state.table import Index


class Owners:
    """A tree takes the lowest number that is free, and keeps it until all its requests are answered."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._free: list[int] = []
        # The workloads whose requests are unanswered, by owner. Then the owner of each.
        self._workloads = Index[str, None]()
        self._owner_of: dict[str, str] = {}

    def number(self, owner: str, workload: str) -> int:
        """For a request that is about to be sent."""
        self.answered(workload)
        if owner not in self._numbers:
            self._numbers[owner] = heappop(self._free) if self._free else len(self._numbers)
        self._workloads.add(owner, workload, None)
        self._owner_of[workload] = owner
        return self._numbers[owner]

    def answered(self, workload: str) -> None:
        if (owner := self._owner_of.pop(workload, None)) is not None:
            self._workloads.discard(owner, workload)
            if owner not in self._workloads:
                heappush(self._free, self._numbers.pop(owner))
