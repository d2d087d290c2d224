"""Extra reasons to wait."""

from typing import Annotated

from msgspec import Meta

from moorage.policies import Cluster, Demand, Policy, check_resource_name


class MaxRunningPerLabel(Policy, frozen=True):
    """At most `max` workloads of the queue hold quota for each value of `label`. One without the label passes."""

    label: Annotated[str, Meta(min_length=1)]
    max: Annotated[int, Meta(ge=1)]

    def label_keys(self) -> list[str]:
        return [self.label]

    def reason_to_wait(self, demand: Demand, cluster: Cluster) -> str | None:
        value = demand.labels.get(self.label)
        if value is not None and len(cluster.running(self.label, value)) >= self.max:
            return f"{self.label}={value} has reached its limit of {self.max} running"
        return None


class ClusterHeadroom(Policy, frozen=True):
    """Keeps `percent` of the nodes' real capacity free, for each of `resources` that the workload asks for."""

    percent: Annotated[float, Meta(ge=0, le=100)]
    resources: Annotated[tuple[str, ...], Meta(min_length=1)] = ("cpu", "memory")

    def __post_init__(self) -> None:
        for resource in self.resources:
            check_resource_name(resource)

    def label_keys(self) -> list[str]:
        return []

    def reason_to_wait(self, demand: Demand, cluster: Cluster) -> str | None:
        for resource in self.resources:
            wanted = demand.requests.get(resource, 0)
            if wanted and (cluster.free(resource) - wanted) * 100 < cluster.capacity(resource) * self.percent:
                return f"it would leave less than {self.percent:g}% of the cluster's {resource} free"
        return None
