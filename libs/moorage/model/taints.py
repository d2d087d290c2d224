"""Taints and tolerations."""

from collections.abc import Iterable
from typing import Literal

from moorage.model.meta import Struct


class Taint(Struct, frozen=True):
    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""


# What a pod must tolerate to go on a cordoned node.
CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


class Toleration(Struct, frozen=True):
    key: str = ""
    operator: Literal["", "Equal", "Exists"] = ""
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    toleration_seconds: int | None = None

    @property
    def fault(self) -> str:
        """Why the API server would refuse a pod with this toleration. Empty if it would not."""
        if self.operator == "Exists" and self.value:
            return "Exists takes no value"
        if self.operator != "Exists" and not self.key:
            return "operator must be Exists where there is no key"
        if self.toleration_seconds is not None and self.effect != "NoExecute":
            return "tolerationSeconds needs the effect NoExecute"
        return ""


def tolerated(taint: Taint, tolerations: Iterable[Toleration]) -> bool:
    return any(
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
        for toleration in tolerations
    )


def repels(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> Taint | None:
    """The first taint that keeps a pod with these tolerations away."""
    return next((t for t in taints if t.effect != "PreferNoSchedule" and not tolerated(t, tolerations)), None)
