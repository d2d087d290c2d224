"""Compares the copy in a ClusterQueue's status with the log."""

from moorage.events.accounts import Account, Consumed, read_copy
from moorage.state.facts import Facts


def newer_than_log(facts: Facts, text: object) -> list[Account | Consumed]:
    """Raises ValueError if the copy is unreadable."""
    known = (
        (row, (facts.accounts if isinstance(row, Account) else facts.consumed).get(row.id)) for row in read_copy(text)
    )
    return [row for row, logged in known if logged is None or logged.at < row.at]
