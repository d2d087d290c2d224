"""What victims must free of a namespace's ResourceQuotas."""

from collections import Counter
from collections.abc import Callable

from moorage.rules.resource_quotas import Use


class Shortage:
    """A workload's pods would not all pass. It follows the victims of a trial, as the cohort tree does."""

    def __init__(self, short: Use, held_by: Callable[[str], Counter[tuple[str, str]]]) -> None:
        """`short` is empty if the room is being freed already. No victim can help then, and the workload must wait."""
        self.short = dict(short)
        self._held_by = held_by
        self._held: dict[str, Use] = {}

    @property
    def is_met(self) -> bool:
        return bool(self.short) and all(value <= 0 for value in self.short.values())

    def freed_by(self, victim: str) -> Use:
        if victim not in self._held:
            self._held[victim] = {key: value for key, value in self._held_by(victim).items() if key in self.short}
        return self._held[victim]

    def is_eased_by(self, victim: str) -> bool:
        return any(self.short[key] > 0 for key in self.freed_by(victim))

    def count(self, victim: str, sign: int) -> None:
        """Counts a victim as gone with the sign 1, and as back with -1."""
        for key, value in self.freed_by(victim).items():
            self.short[key] -= sign * value
