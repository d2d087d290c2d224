"""Every cohort tree, and the workloads charged in it.

A tree is built when it is first asked for. Editing a queue or a cohort drops the tree, to be built again on next use.
"""

from bisect import bisect_left, insort
from collections import defaultdict

from moorage.model.queues import ClusterQueueSpec, CohortSpec
from moorage.quota.cohort_tree import Charged, ChargeState, Node, Queue, Tree
from moorage.state.table import Index


class CohortCache:
    def __init__(self) -> None:
        self._queue_specs: dict[str, ClusterQueueSpec] = {}
        self._cohort_specs: dict[str, CohortSpec] = {}
        # Both are keyed by the name of the parent cohort.
        self._member_queues = Index[str, None]()
        self._member_cohorts = Index[str, None]()
        self._queues: dict[str, Queue] = {}
        self._cohorts: dict[str, Node] = {}
        self.charges: dict[str, Charged] = {}
        # Both are keyed by ClusterQueue. They outlive the trees, and the queue need not exist.
        self._by_queue = Index[str, Charged]()
        self._evictable = defaultdict[str, list[Charged]](list)
        # Queues that do not exist. `prune` forgets each one once no workload is charged to it.
        self._missing: set[str] = set()

    def set_queue(self, name: str, spec: ClusterQueueSpec | None) -> None:
        if old := self._queue_specs.pop(name, None):
            self._member_queues.discard(old.cohort_name, name)
        self._drop_tree(self._queues.get(name))
        if spec:
            self._queue_specs[name] = spec
            self._member_queues.add(spec.cohort_name, name, None)
            self._drop_tree(self._cohorts.get(self._root_of(spec.cohort_name)))
            self._missing.discard(name)
        else:
            self._missing.add(name)

    def set_cohort(self, name: str, spec: CohortSpec | None) -> None:
        if old := self._cohort_specs.pop(name, None):
            self._member_cohorts.discard(old.parent_name, name)
        if spec:
            self._cohort_specs[name] = spec
            self._member_cohorts.add(spec.parent_name, name, None)
        self._queues.clear()
        self._cohorts.clear()

    def queue(self, name: str) -> Queue:
        """A queue that does not exist is returned with no quota and no cohort."""
        if name not in self._queues:
            spec = self._queue_specs.get(name)
            if spec is None:
                self._missing.add(name)
            root = self._root_of(spec.cohort_name) if spec else ""
            if root and not self._parent(root):
                self._add_tree(Tree(self._build_cohort(root)))
            else:
                self._add_tree(Tree(self._build_queue(name), cycle=root))
        return self._queues[name]

    def cohort(self, name: str) -> Node | None:
        """None if the cohort is its own ancestor, or is below one that is."""
        if name not in self._cohorts and not self._parent(root := self._root_of(name)):
            self._add_tree(Tree(self._build_cohort(root)))
        return self._cohorts.get(name)

    def prune(self) -> None:
        for name in [name for name in self._missing if name not in self._by_queue]:
            self._missing.remove(name)
            self._queues.pop(name, None)
            self._evictable.pop(name, None)

    def charge(self, charged: Charged) -> None:
        """Replaces any earlier charge of the same workload."""
        if self.charges.get(charged.id) == charged:
            return
        self.discharge(charged.id)
        queue = self.queue(charged.queue)
        self.charges[charged.id] = charged
        self._by_queue.add(charged.queue, charged.id, charged)
        queue.tree.count(charged, 1)
        if charged.state is ChargeState.ADMITTED:
            insort(queue.evictable, charged)

    def discharge(self, id: str) -> None:
        if (charged := self.charges.get(id)) is None:
            return
        queue = self.queue(charged.queue)
        del self.charges[id]
        self._by_queue.discard(charged.queue, id)
        queue.tree.count(charged, -1)
        if charged.state is ChargeState.ADMITTED:
            del queue.evictable[bisect_left(queue.evictable, charged)]

    def _parent(self, cohort: str) -> str:
        spec = self._cohort_specs.get(cohort)
        return spec.parent_name if spec else ""

    def _root_of(self, cohort: str) -> str:
        """The root above a cohort. If its ancestors form a cycle, the first one that is reached twice."""
        seen = set()
        while cohort not in seen and (parent := self._parent(cohort)):
            seen.add(cohort)
            cohort = parent
        return cohort

    def _build_queue(self, name: str) -> Queue:
        return Queue(name, self._queue_specs.get(name) or ClusterQueueSpec(), self._evictable[name])

    def _build_cohort(self, cohort: str) -> Node:
        # Sorted, so that ties fall the same way whatever the order of the log.
        queues = map(self._build_queue, sorted(self._member_queues.members(cohort)))
        cohorts = map(self._build_cohort, sorted(self._member_cohorts.members(cohort)))
        return Node(cohort, self._cohort_specs.get(cohort) or CohortSpec(), [*queues, *cohorts])

    def _add_tree(self, tree: Tree) -> None:
        """Caches a newly built tree, and charges it with the workloads of its queues."""
        self._queues |= tree.queues
        self._cohorts |= {node.name: node for node in tree.root.walk() if not isinstance(node, Queue)}
        for name in tree.queues:
            for charged in self._by_queue.members(name).values():
                tree.count(charged, 1)

    def _drop_tree(self, member: Node | None) -> None:
        """Drops the whole tree that `member` belongs to."""
        for node in member.path[-1].walk() if member else ():
            del (self._queues if isinstance(node, Queue) else self._cohorts)[node.name]
