"""Failures that a user reads as one line, with no traceback."""


class BadInput(Exception):
    """Something the user wrote is wrong or unsupported. The command exits with 2."""


class Unavailable(Exception):
    """The broker or the API server cannot be used. The message says which, and at what address."""
