"""Records the transitions between phases that binders commit."""

from contextlib import contextmanager
from unittest.mock import patch

from moorage.binder.transaction import Transaction
from moorage.state.lifecycle import phase_of


@contextmanager
def transitions():
    made, take = set(), Transaction.take

    def recording(txn):
        records = take(txn)
        for record in records:
            if record.tag == "admission":
                old, new = txn._state.admissions.get(record.id), record.fact
                # A newer stamp is adopted in place of an admission, and starts a new life.
                replaced = old and new and new.adopted and new.at != old.at
                step = phase_of(old) if old and not replaced else None, phase_of(new) if new else None
                if step[0] is not step[1]:
                    made.add(step)
        return records

    with patch.object(Transaction, "take", recording):
        yield made
