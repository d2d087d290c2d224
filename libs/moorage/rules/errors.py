"""How a fault in a manifest is located and worded."""

from typing import Self


class FieldError(Exception):
    """Gathers its path on the way up, so that sound input pays for no paths."""

    def __init__(self, problem: str, *path: str | int) -> None:
        self.problem = problem
        self.path = path

    def under(self, *path: str | int) -> Self:
        self.path = path + self.path
        return self

    def __str__(self) -> str:
        path = "".join(_step(step) for step in self.path).removeprefix(".")
        return f"{path}: {self.problem}" if path else self.problem


def _step(step: str | int) -> str:
    return f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{shown(str(step))}]"


def shown(text: str) -> str:
    """A user's text, cut short and with nothing that a terminal would act on."""
    text = text if len(text) <= 300 else text[:300] + "…"
    return text if text.isprintable() else repr(text)


def described(value: object) -> str:
    match value:
        case None:
            return "nothing"
        case bool():
            return f"the boolean {str(value).lower()}"
        case str():
            return f"the text {value[:80]!r}"
        case dict():
            return "a mapping"
        case list():
            return "a list"
    return f"the number {shown(str(value))}"
