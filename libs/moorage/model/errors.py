"""Failures that a user reads as one line, with no traceback."""


class BadInput(Exception):
    """Something the user wrote is wrong or unsupported. The command exits with 2."""


class Unavailable(Exception):
    """The broker or the API server cannot be used. The message says which, and at what address."""


def describe(error: BaseException) -> str:
    """The error's message on one line, or its type's name if it has no message."""
    return " ".join(str(error).split()) or ("timed out" if isinstance(error, TimeoutError) else type(error).__name__)
