"""Tells the binder when a ClusterQueue's status knows of spending that the log does not."""

import logging

from moorage.events.accounts import Saved
from moorage.model.queues import ClusterQueue
from moorage.state.budgets.copies import newer_than_log
from moorage.state.facts import Facts

logger = logging.getLogger(__name__)


def saved_accounts(facts: Facts, queue: ClusterQueue) -> Saved | None:
    """None in the usual case that the copy was made from this log, so that writing a status adds nothing to the log."""
    name, text = queue.metadata.name, queue.status.get("accounts")
    try:
        return Saved(id=name, text=str(text)) if newer_than_log(facts, text) else None
    except ValueError as error:
        logger.warning("ClusterQueue %s: %s", name, error)
        return None
