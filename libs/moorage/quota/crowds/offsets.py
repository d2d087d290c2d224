"""Changes to a tree's usage that can be put on and taken off at one node, whatever their number."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from moorage.quota.cohort_tree import Key, Node, Queue, Usage


class Offsets:
    def __init__(self) -> None:
        # By queue and by cohort, what the changes add to its usage.
        self._added = defaultdict[Node, Counter[Key]](Counter)

    def add(self, queue: Queue, usage: Usage, sign: int) -> None:
        with self.applied(queue):
            before = [(node, key, node.pools[key].used) for node in queue.path for key in usage]
            queue.add(usage, sign)
            added = [(node, key, node.pools[key].used - used) for node, key, used in before]
            queue.add(usage, -sign)
        for node, key, amount in added:
            self._added[node][key] += amount

    @contextmanager
    def applied(self, node: Node) -> Iterator[None]:
        """Until the end of the `with`, the node and the cohorts above it count the changes. No other does."""
        added = [(each.pools[key], n) for each in node.path for key, n in self._added.get(each, {}).items()]
        for pool, amount in added:
            pool.used += amount
        try:
            yield
        finally:
            for pool, amount in added:
                pool.used -= amount
