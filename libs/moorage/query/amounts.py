"""Amounts as JSON gives them: numbers, in cores, bytes or units."""

from collections.abc import Mapping

Numbers = dict[str, float]


def number(resource: str, amount: float) -> float:
    return amount / 1000 if resource == "cpu" else amount


def numbers(amounts: Mapping[str, int]) -> Numbers:
    return {resource: number(resource, amount) for resource, amount in amounts.items() if amount}
