"""No budget is given out twice.

It keeps books of its own, from the admissions on the log, and never believes an account. Where it cannot know the time
of a decision it counts the least that can have been spent, so an admission that it objects to is surely not covered.
After a loss of log it forgets only what came after the last copy in a ClusterQueue's status.
"""

import json
import zlib
from base64 import b64decode
from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass
from math import inf

from tests.faults.checks.commits import new_admissions
from tests.faults.checks.limits import budgets_over, limit_of, period_start, queues_of, rate
from tests.faults.checks.view import amounts_of, is_reservation
from tests.faults.checks.violation import require

# In seconds, for the rounding of times to milliseconds.
_SLACK = 0.005


@dataclass
class _Stretch:
    """A time for which an admission held the same quota."""

    admission: dict
    start: float
    end: float = inf


class Books:
    def __init__(self, now):
        """`now` gives the cluster's time."""
        self._now = now
        # By the id of a queue, and the open ones by the id of their workload as well.
        self._stretches, self._open = defaultdict(list), {}
        # The first offset and the time of each commit.
        self._offsets, self._times = [-1], [0.0]
        # By ClusterQueue, and then by the id of each account in its status: the time of that copy.
        self.copies = {}
        self._has_lost = False
        # The id and the time of every admission that has been billed.
        self._seen = set()

    def committed(self, writer, first, read, admissions):
        """The binder decided no earlier than the last record that it had read was written, and no later than now."""
        earliest = self._times[bisect_right(self._offsets, -1 if read is None else read) - 1]
        self._offsets.append(first)
        self._times.append(self._now())
        billed = {id: each for id, each in admissions.items() if not is_reservation(each)}
        for id in {*billed, *self._open} if writer == "binder" else ():
            old, new = self._open.get(id), billed.get(id)
            if old and new and (old[0].admission["at"], old[0].admission["grants"]) == (new["at"], new["grants"]):
                continue
            for stretch in self._open.pop(id, ()):
                stretch.end = earliest
            if new:
                is_new = not (old or new.get("adopted")) and new["at"] >= earliest and read is not None
                # After a rollback, one that the books have had before may look new.
                is_new = is_new and (id, new["at"]) not in self._seen
                self._seen.add((id, new["at"]))
                self._open[id] = [_Stretch(new, new["at"] if is_new else self._now()) for _ in range(2)]
                for queue, stretch in zip(queues_of(new), self._open[id], strict=True):
                    self._stretches[queue].append(stretch)

    def copied(self, queue, text):
        rows = json.loads(zlib.decompress(b64decode(text)))["rows"] if text else ()
        old = self.copies.get(queue, {})
        new = self.copies[queue] = {row["id"]: row["at"] / 1000 for row in rows if row["type"] == "account"}
        for id, at in old.items() if self._has_lost else ():
            # An older write has landed late, perhaps before the new watcher had read the newer one.
            if new.get(id, 0) < at:
                self._forget(id, new.get(id, 0))

    def lost(self, offset):
        kept = bisect_right(self._offsets, offset - 1) or 1
        del self._offsets[kept:], self._times[kept:]
        self._open.clear()
        self._has_lost = True
        for id in self._stretches:
            self._forget(id, max((copies.get(id, 0) for copies in self.copies.values()), default=0))

    def check(self, commit):
        """Call it once `committed` has had the commit. Yields a name for each admission that a budget covered."""
        view = commit.after
        for id, admission in new_admissions(commit).items():
            for queue, budget in budgets_over(view, admission):
                if not (own := rate(budget, admission)):
                    continue
                require(limit_of(view, admission) < inf, "budget", f"{id} has no limit, and {queue} has a budget")
                at, size = admission["at"], float(budget.get("hours", budget.get("cost")))
                taken = self._spent(queue, budget, at) + self._committed(view, queue, budget, at)
                require(taken <= size + _SLACK * 20 * own, "budget", f"with {id}, {queue} gives {taken} of {budget}")
                yield "admission under a budget"
                if period_start(budget, at) > self._times[1]:
                    yield "admission under a renewed budget"

    def _spent(self, queue, budget, at):
        since = period_start(budget, at)
        lengths = ((each, min(each.end, at) - max(each.start, since)) for each in self._stretches[queue])
        return sum(rate(budget, each.admission) * length for each, length in lengths if length > 0)

    def _committed(self, view, queue, budget, at):
        total = 0
        for each in (each for each in view.admissions.values() if queue in queues_of(each) and "evicted" not in each):
            left = limit_of(view, each) - (0 if is_reservation(each) else at - each["at"])
            total += rate(budget, each) * left if 0 < left < inf else 0
        return total

    def _forget(self, queue, since):
        for stretch in self._stretches[queue]:
            stretch.end = min(stretch.end, since)


def check_at_rest(view, statuses):
    """Each account holds what its queue's admissions do. `statuses` has the copies, by ClusterQueue."""
    held = defaultdict(Counter)
    for admission in (each for each in view.admissions.values() if not is_reservation(each)):
        for queue in queues_of(admission):
            held[queue].update(amounts_of(admission))
    for id in {*view.facts["account"], *held} if view.facts["account"] else ():
        told = Counter()
        for each in view.facts["account"].get(id, {}).get("held", ()):
            told[each["flavor"], each["resource"]] += each["amount"]
        require(+told == held[id], "budget", f"{id} holds {dict(held[id])}, and is billed for {dict(told)}")
    for tag in "cluster-queue", "local-queue":
        for id in (id for id, each in view.facts[tag].items() if each["spec"].get("budgets")):
            require(any(id in each for each in statuses), "budget", f"no status has a copy of the account of {id}")
    for name in (name for name in view.facts["cluster-queue"] if view.has_decayed_usage(name)):
        rows = [each for id, each in view.facts["consumed"].items() if id.startswith(f"{name}|")]
        kinds = {"=" in each["id"] for each in rows if each.get("held")}
        told = sum(each.get("held", {}).get("cpu", 0) for each in rows) // max(len(kinds), 1)
        real = sum(amount for (_, resource), amount in held[name].items() if resource == "cpu")
        require(told == real, "fairness", f"{name} holds {real} of cpu, and its decayed usage moves towards {told}")
