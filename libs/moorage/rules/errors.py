"""The two ways in which an object is refused, and how a fault is located and worded."""

from typing import Self

from msgspec import ValidationError


class FieldError(Exception):
    """A field is invalid. Each caller adds its own step to the path, so valid input never pays for building one."""

    def __init__(self, problem: str, *path: str | int) -> None:
        self.problem = problem
        self.path = path

    def under(self, *path: str | int) -> Self:
        self.path = path + self.path
        return self

    def __str__(self) -> str:
        path = "".join(_step(step) for step in self.path).removeprefix(".")
        return f"{path}: {self.problem}" if path else self.problem


class UnknownValue(FieldError):
    """A field has none of the values that Moorage knows. It is a mistake, or it comes from a newer Kubernetes."""


class Unsupported(Exception):
    """The object is valid, but uses a feature that would change a decision and that Moorage does not have."""


def _step(step: str | int) -> str:
    return f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{shown(str(step))}]"


def split_error(error: ValidationError) -> tuple[str, str]:
    """The problem that msgspec reports, and the path of the field. The path is empty for the object as a whole."""
    problem, found, path = str(error).rpartition(" - at `$")
    return (problem, path.strip(".`")) if found else (str(error), "")


def problem_with_path(error: ValidationError) -> str:
    problem, path = split_error(error)
    return f"{path}: {problem}" if path else problem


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
