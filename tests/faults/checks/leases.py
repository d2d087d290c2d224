"""A Lease is taken early only from a holder that used to beat, and has for 3 s neither beaten nor renewed."""

from collections import defaultdict
from itertools import pairwise

from tests.faults.checks.violation import require

# In seconds. A beat that comes in the last moments before a takeover may not have been read yet.
_SILENCE, _UNREAD = 3, 2.5


class LeaseChecks:
    def __init__(self, clock, tally):
        self._clock, self._tally = clock, tally
        self._beats = defaultdict(list)
        # By Lease: its version, its holder, its duration, and when it was written.
        self._leases = {}

    def beat(self, identity):
        self._beats[identity].append(self._clock())

    def stored(self, name, version, holder, duration):
        now = self._clock()
        old_version, old_holder, lasts, written = self._leases.get(name, ("", "", 0, 0))
        if version == old_version:
            return
        self._leases[name] = version, holder, duration, now
        if holder and old_holder not in ("", holder) and now < written + lasts:
            self._tally["Lease taken early"] += 1
            what = f"{holder} took {name} from {old_holder}"
            require(now - written >= _SILENCE, "takeover", f"{what}, {now - written:.1f} s after a renewal")
            require(self._beats[old_holder], "takeover", f"{what}, which never beat")
            silences = [end - start for start, end in pairwise([*self._beats[old_holder], now]) if end > now - _UNREAD]
            require(max(silences) >= _SILENCE, "takeover", f"{what}, which was beating")
