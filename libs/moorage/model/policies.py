"""Policies by name. An object can only name one that is registered, so it never causes an import."""

from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

import msgspec

from moorage.model.meta import Struct

Point = TypeVar("Point")


class Args(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """The base of a struct inside a policy's `args`."""


class Policy(Args, frozen=True):
    """The base of every policy. Its fields are its `args`, and its methods say at which extension points it fits."""


class PolicyChoice(Struct, frozen=True):
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=253)]
    args: dict[str, Any] = {}


class QueuePolicies(Struct, frozen=True):
    queue_order: PolicyChoice | None = None
    admission_filters: Annotated[tuple[PolicyChoice, ...], msgspec.Meta(max_length=16)] = ()
    flavor_order: PolicyChoice | None = None
    victim_order: PolicyChoice | None = None
    requeue: PolicyChoice | None = None

    def __bool__(self) -> bool:
        return any(msgspec.structs.astuple(self))


class CohortPolicies(Struct, frozen=True):
    tenant_order: PolicyChoice | None = None


class Registry:
    def __init__(self, policies: Iterable[type[Policy]] = ()) -> None:
        """Raises ValueError if two have one name."""
        self.policies: dict[str, type[Policy]] = {}
        for policy in policies:
            first = self.policies.setdefault(policy.__name__, policy)
            if first is not policy:
                raise ValueError(
                    f"two policies are named {policy.__name__}: one in {first.__module__}, one in {policy.__module__}"
                )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Registry) and self.policies == other.policies

    def fitting(self, point: type[Any]) -> list[str]:
        """`point` is a runtime-checkable protocol."""
        return sorted(name for name, policy in self.policies.items() if issubclass(policy, point))

    def make(self, choice: PolicyChoice, point: type[Point]) -> Point:
        """Raises ValueError, with the cause, for an unknown name or bad arguments."""
        names = self.fitting(point)
        if choice.name not in names:
            known = choice.name in self.policies
            fault = f"{choice.name} is for another extension point" if known else f"unknown policy {choice.name!r}"
            raise ValueError(f"{fault}; there are {', '.join(names) or 'none'}")
        try:
            policy = msgspec.convert(choice.args, self.policies[choice.name])
        except msgspec.ValidationError as error:
            raise ValueError(f"bad args for {choice.name}: {error!s:.500}") from None
        except (Exception, SystemExit) as error:
            raise ValueError(f"bad args for {choice.name}: {type(error).__name__}: {error!s:.500}") from None
        assert isinstance(policy, point)
        return policy
