from moorage.policies import Key, Policy, Workload


class ShortestFirst(Policy, frozen=True):
    """Within a priority, the workload that promises to end soonest."""

    default_seconds: int = 3600

    def sort_key(self, workload: Workload) -> Key:
        return -workload.priority, workload.max_seconds or self.default_seconds
