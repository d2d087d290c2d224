"""Policies by name. An object can only name one that is registered, so it never causes an import."""

from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

import msgspec

from moorage.model.meta import Struct

Point = TypeVar("Point")


class Policy(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """The base of every policy. Its fields are its `args`, and its methods say at which extension points it fits."""


class PolicyChoice(Struct, frozen=True):
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=253)]
    args: dict[str, Any] = {}


class Registry:
    def __init__(self, policies: Iterable[type[Policy]] = ()) -> None:
        self.policies = {policy.__name__: policy for policy in policies}

    def fitting(self, point: type[Any]) -> list[str]:
        """`point` is a runtime-checkable protocol."""
        return sorted(name for name, policy in self.policies.items() if issubclass(policy, point))

    def make(self, choice: PolicyChoice, point: type[Point]) -> Point:
        """Raises ValueError, with the cause, for an unknown name or bad arguments."""
        names = self.fitting(point)
        if choice.name not in names:
            raise ValueError(f"unknown policy {choice.name!r}; there are {', '.join(names) or 'none'}")
        try:
            policy = msgspec.convert(choice.args, self.policies[choice.name])
        except msgspec.ValidationError as error:
            raise ValueError(f"bad args for {choice.name}: {error}") from None
        assert isinstance(policy, point)
        return policy
