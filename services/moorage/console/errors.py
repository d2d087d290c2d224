"""Why a request gets no answer, or the console stops."""

from moorage.model.meta import Struct


class Status(Struct, frozen=True):
    """The body of every answer that is not 200."""

    code: int
    message: str


class Refused(Exception):
    def __init__(self, code: int, message: str, *, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = Status(code, message)
        # In seconds.
        self.retry_after = retry_after


def first_of(error: BaseException) -> BaseException:
    """The first error out of nested task groups."""
    return first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
