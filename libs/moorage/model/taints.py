"""Taints and tolerations."""

import re
from collections.abc import Iterable
from typing import Literal

from moorage.model.meta import Struct
from moorage.model.selectors import int64

# Gt and Lt compare only numbers that have no plus sign and no leading zero.
_DECIMAL = re.compile(r"0|-?[1-9][0-9]*")


class Taint(Struct, frozen=True):
    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""


# What a pod must tolerate to go on a cordoned node.
CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


class Toleration(Struct, frozen=True):
    key: str = ""
    operator: Literal["", "Equal", "Exists", "Gt", "Lt"] = ""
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
        if self.operator in ("Gt", "Lt") and _number(self.value) is None:
            return f"{self.operator} needs a whole number as its value"
        return ""


def _number(text: str) -> int | None:
    return int64(text) if _DECIMAL.fullmatch(text) else None


def _accepts(toleration: Toleration, value: str) -> bool:
    if toleration.operator not in ("Gt", "Lt"):
        return toleration.operator == "Exists" or toleration.value == value
    have, bound = _number(value), _number(toleration.value)
    return have is not None and bound is not None and (have > bound if toleration.operator == "Gt" else have < bound)


def tolerated(taint: Taint, tolerations: Iterable[Toleration]) -> bool:
    return any(
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and _accepts(toleration, taint.value)
        for toleration in tolerations
    )


def repels(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> Taint | None:
    """The first taint that keeps a pod with these tolerations away."""
    return next((t for t in taints if t.effect != "PreferNoSchedule" and not tolerated(t, tolerations)), None)
