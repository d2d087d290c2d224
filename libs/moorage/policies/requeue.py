"""How long an evicted or refused workload backs off, and whether it goes to the back of its queue."""

from typing import Annotated

from msgspec import Meta

from moorage.policies import GiveUp, Policy, Retry, Workload, parse_duration


class ExponentialBackoff(Policy, frozen=True):
    """Each eviction doubles the wait, from `base` up to `max`. One more than `retries` puts it on hold."""

    base: str = "10s"
    max: str = "10m"
    retries: Annotated[int, Meta(ge=0)] | None = None
    to_back: bool = False
    # Whether one that finds no quota or nodes backs off too. That never counts towards `retries`.
    refusals: bool = False

    def __post_init__(self) -> None:
        if not 0 < parse_duration(self.base) <= parse_duration(self.max):
            raise ValueError(f"base ({self.base}) must be longer than 0, and no longer than max ({self.max})")

    def after_eviction(self, workload: Workload, reason: str, retries: int) -> Retry | GiveUp:
        return GiveUp() if self.retries is not None and retries >= self.retries else self._retry(retries)

    def after_refusal(self, workload: Workload, retries: int) -> Retry | None:
        return self._retry(retries) if self.refusals else None

    def _retry(self, retries: int) -> Retry:
        seconds = min(parse_duration(self.base) * 2 ** min(retries, 62), parse_duration(self.max))
        return Retry(after=seconds, to_back=self.to_back)


class Immediate(Policy, frozen=True):
    """Ready again at once, whatever it was evicted for."""

    to_back: bool = False

    def after_eviction(self, workload: Workload, reason: str, retries: int) -> Retry:
        return Retry(to_back=self.to_back)
