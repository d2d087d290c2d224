"""Every cohort tree, and who is charged in it. A tree is built when first asked for, and again once it is edited."""

from bisect import bisect_left, insort
from collections import defaultdict
from enum import Enum, auto

from moorage.model.queues import ClusterQueueSpec, CohortSpec
from moorage.quota.cohort_tree import Holder, Node, Queue, Tree
from moorage.state.table import Index


class Tenure(Enum):
    HELD = auto()
    ADMITTED = auto()
    LEAVING = auto()


class Forest:
    def __init__(self) -> None:
        self._queue_specs: dict[str, ClusterQueueSpec] = {}
        self._cohort_specs: dict[str, CohortSpec] = {}
        # Both by the name of the cohort above.
        self._member_queues = Index[str, None]()
        self._member_cohorts = Index[str, None]()
        self._queues: dict[str, Queue] = {}
        self._cohorts: dict[str, Node] = {}
        self.charged: dict[str, tuple[Holder, Tenure]] = {}
        # Both by queue, which need not exist.
        self._holders = Index[str, Holder]()
        self._evictable = defaultdict[str, list[Holder]](list)
        # Queues that do not exist, and are remembered only while somebody is charged in them.
        self._missing: set[str] = set()

    def set_queue(self, name: str, spec: ClusterQueueSpec | None) -> None:
        if old := self._queue_specs.pop(name, None):
            self._member_queues.discard(old.cohort_name, name)
        self._fell(self._queues.get(name))
        if spec:
            self._queue_specs[name] = spec
            self._member_queues.add(spec.cohort_name, name, None)
            self._fell(self._cohorts.get(self._top(spec.cohort_name)))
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
        """One that does not exist has no quota and no cohort."""
        if name not in self._queues:
            spec = self._queue_specs.get(name)
            if spec is None:
                self._missing.add(name)
            top = self._top(spec.cohort_name) if spec else ""
            if top and not self._parent(top):
                self._plant(Tree(self._grow(top)))
            else:
                self._plant(Tree(self._leaf(name), cycle=top))
        return self._queues[name]

    def cohort(self, name: str) -> Node | None:
        """None in a cycle, or below one."""
        if name not in self._cohorts and not self._parent(top := self._top(name)):
            self._plant(Tree(self._grow(top)))
        return self._cohorts.get(name)

    def prune(self) -> None:
        for name in [name for name in self._missing if name not in self._holders]:
            self._missing.remove(name)
            self._queues.pop(name, None)
            self._evictable.pop(name, None)

    def charge(self, holder: Holder, tenure: Tenure) -> None:
        """Replaces whatever its id was charged."""
        if self.charged.get(holder.id) == (holder, tenure):
            return
        self.discharge(holder.id)
        queue = self.queue(holder.queue)
        self.charged[holder.id] = holder, tenure
        self._holders.add(holder.queue, holder.id, holder)
        queue.add(holder.usage)
        if tenure is Tenure.ADMITTED:
            insort(queue.evictable, holder)
        elif tenure is Tenure.LEAVING:
            queue.tree.leaving[holder.id] = holder

    def discharge(self, id: str) -> None:
        if id not in self.charged:
            return
        holder, tenure = self.charged[id]
        queue = self.queue(holder.queue)
        del self.charged[id]
        self._holders.discard(holder.queue, id)
        queue.add(holder.usage, -1)
        if tenure is Tenure.ADMITTED:
            del queue.evictable[bisect_left(queue.evictable, holder)]
        elif tenure is Tenure.LEAVING:
            del queue.tree.leaving[id]

    def _parent(self, cohort: str) -> str:
        spec = self._cohort_specs.get(cohort)
        return spec.parent_name if spec else ""

    def _top(self, cohort: str) -> str:
        """The root above it, or else the first cohort that comes round again."""
        seen = set()
        while cohort not in seen and (parent := self._parent(cohort)):
            seen.add(cohort)
            cohort = parent
        return cohort

    def _leaf(self, name: str) -> Queue:
        return Queue(name, self._queue_specs.get(name) or ClusterQueueSpec(), self._evictable[name])

    def _grow(self, cohort: str) -> Node:
        # Sorted, so that ties fall the same way whatever the order of the log.
        queues = map(self._leaf, sorted(self._member_queues.members(cohort)))
        cohorts = map(self._grow, sorted(self._member_cohorts.members(cohort)))
        return Node(cohort, self._cohort_specs.get(cohort) or CohortSpec(), [*queues, *cohorts])

    def _plant(self, tree: Tree) -> None:
        self._queues |= tree.queues
        self._cohorts |= {node.name: node for node in tree.root.walk() if not isinstance(node, Queue)}
        for name, queue in tree.queues.items():
            for id, holder in self._holders.members(name).items():
                queue.add(holder.usage)
                if self.charged[id][1] is Tenure.LEAVING:
                    tree.leaving[id] = holder

    def _fell(self, member: Node | None) -> None:
        for node in member.path[-1].walk() if member else ():
            del (self._queues if isinstance(node, Queue) else self._cohorts)[node.name]
