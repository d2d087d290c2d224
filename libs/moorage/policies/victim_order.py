"""Who may be evicted, and who first."""

from moorage.policies import Key, Policy, Running, check_resource_name, parse_duration


class LowestPriorityNewest(Policy, frozen=True):
    """Kueue's order, and the default: the lowest priority first, then the latest admitted."""

    def victim_key(self, victim: Running, now: float) -> Key:
        return victim.priority, -victim.admitted_at


class LeastWorkLost(Policy, frozen=True):
    """The victim whose request of `resource`, times how long it has run, is least goes first."""

    resource: str = "cpu"

    def __post_init__(self) -> None:
        check_resource_name(self.resource)

    def victim_key(self, victim: Running, now: float) -> Key:
        seconds, size = now - victim.admitted_at, victim.requests.get(self.resource, 0)
        return seconds * size, seconds * victim.pods, size


class MinimumRuntime(LowestPriorityNewest, frozen=True):
    """Kueue's order, but nobody is preempted until `duration` after its admission."""

    duration: str

    def __post_init__(self) -> None:
        parse_duration(self.duration)

    def protected_until(self, victim: Running) -> float:
        return victim.admitted_at + parse_duration(self.duration)
