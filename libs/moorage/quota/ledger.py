"""Quota as the log has it, with what is promised to work that is not on the log yet."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from moorage.events.decisions import Shortfall
from moorage.events.work import Plan
from moorage.model.queueing import Queueing
from moorage.state.fold import State
from moorage.state.workloads import Workload


class Offer(NamedTuple):
    plans: tuple[Plan, ...]
    passed_over: tuple[tuple[str, str], ...]
    shortfalls: tuple[Shortfall, ...] | None


class Ledger:
    def __init__(self, state: State, queueing: Queueing) -> None:
        raise NotImplementedError

    def sync(self) -> None:
        raise NotImplementedError

    def hold(self, workload: Workload, plan: Plan) -> None:
        raise NotImplementedError

    def release(self, id: str) -> None:
        raise NotImplementedError

    def offer(self, workload: Workload) -> Offer:
        raise NotImplementedError

    def allows(self, workload: Workload, plan: Plan) -> bool:
        raise NotImplementedError

    def status(self, kind: str, name: str) -> dict[str, Any]:
        """`kind` is ClusterQueue or Cohort."""
        raise NotImplementedError

    def inactive(self, cluster_queue: str) -> tuple[str, str] | None:
        raise NotImplementedError

    def infer(self, workload: Workload, node_labels: Mapping[str, str]) -> Plan | None:
        raise NotImplementedError
