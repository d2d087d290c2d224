"""Says why a pod does not fit each node, in kube-scheduler's words, and which changes could make it fit."""

from collections import Counter
from collections.abc import Mapping, Sequence

from moorage.events.decisions import Help
from moorage.events.shape import Shape
from moorage.model.selectors import Selector
from moorage.placement.index.node_table import Ints
from moorage.placement.kernel import kernel
from moorage.placement.placer import Placer
from moorage.placement.program import Program
from moorage.placement.reasons import CANNOT_ALLOCATE, Reason
from moorage.state.pending.equivalence import labels_read_by_own_terms

# The filters that `counted` relies on.
_BASIC_FILTERS = frozenset(("NodeUnschedulable", "TaintToleration", "NodeAffinity"))


def counted_by(program: Program) -> tuple[str, ...]:
    """See `Refusal.counted`."""
    if not _BASIC_FILTERS.issubset(program.profile.filters):
        return ()
    resources = {each.reason.resource for each in program.local_filters if each.reason.resource}
    return tuple(sorted(resources.difference(program.backed)))


def summary(nodes: int, counts: Mapping[str, int]) -> str:
    # kube-scheduler sorts these as text, so "10 ..." comes before "2 ...".
    reasons = ", ".join(sorted(f"{count} {text}" for text, count in counts.items() if count))
    return f"0/{nodes} nodes are available: {reasons}."


class Diagnosis:
    """The result of running one shape's filters on every node.

    `helped_by`, `watches`, `keys` and `needs` fill the Refusal fields of the same names, which decide when the refusal
    is cleared and the pod is tried again.
    """

    def __init__(self, placer: Placer, shape: Shape) -> None:
        self._program = program = placer.program(shape)
        self._nodes = len(placer.cluster.table)
        self._shape = shape
        self._cluster = placer.cluster
        self._rejection = program.rejection
        filters = [] if program.rejection else program.filters
        masks, self._verdicts = placer.sweep.diagnose(filters)
        # For each filter: its reason, a mask of the nodes that report that reason, and how many they are.
        self._blame = [(each.reason, mask, kernel.count(mask)) for each, mask in zip(filters, masks, strict=True)]

    @property
    def message(self) -> str:
        """The FailedScheduling message. It makes sense only for a pod that fits nowhere."""
        if not self._nodes:
            return "no nodes available to schedule pods"
        if self._rejection:
            return f"0/{self._nodes} nodes are available: {self._rejection.text}."
        counts = Counter[str]()
        for reason, _, count in self._blame:
            counts[reason.text] += count
        gave_up = len(self._program.demand.need.gave_up) if self._program.demand else 0
        more = f" On {gave_up} of them the search for devices ran out of steps." if gave_up else ""
        return summary(self._nodes, counts) + more

    def details(self, row: int) -> list[str]:
        """If the node lacks devices: each request that fails there, and why."""
        demand = self._program.demand
        if not (demand and any(reason is CANNOT_ALLOCATE and mask[row] for reason, mask, _ in self._blame)):
            return []
        from moorage.placement.devices.shortfalls import shortfalls

        return shortfalls(self._cluster.devices.inventory, demand, row)

    @property
    def example(self) -> str:
        """The `details` of one node, to append to the message. A node with devices says more than one with none."""
        rows = [row for reason, mask, _ in self._blame if reason is CANNOT_ALLOCATE for row in kernel.rows_of(mask)]
        if not rows:
            return ""
        names, resolvable = self._cluster.table.names, self.resolvable
        sites = self._cluster.devices.inventory.sites
        row = min(rows, key=lambda row: (not resolvable[row], not sites[row], names[row]))
        return f" On {names[row]}: {'; '.join(self.details(row))}."

    def reasons(self) -> dict[int, list[str]]:
        """By the row of each node that is refused."""
        if self._rejection:
            return {row: [self._rejection.text] for row in self._cluster.table.rows.values()}
        reasons: dict[int, list[str]] = {}
        for reason, mask, count in self._blame:
            for row in kernel.rows_of(mask) if count else ():
                reasons.setdefault(row, []).append(reason.text)
        return reasons

    @property
    def feasible(self) -> Sequence[int]:
        """The rows of the nodes that pass every filter, in order."""
        if self._rejection:
            return ()
        return kernel.rows_of(kernel.unless(kernel.below(self._verdicts, 1), self._cluster.table.absent))

    @property
    def resolvable(self) -> Ints:
        """A mask of the refused nodes on which evicting pods might help."""
        # A verdict is 0 if the node fits, 1 if it is refused, and more if evictions would not help.
        return kernel.both(self._verdicts, kernel.below(self._verdicts, 2))

    @property
    def helped_by(self) -> set[Help]:
        helps: set[Help] = {"nodes", "profiles", *(reason.help for reason in self._reasons)}
        if self._program.policy_filters:
            # A policy sees all nodes at once, so a change anywhere may alter its answer for any node.
            helps.add("peers")
        if self._cluster.wants_devices(self._shape):
            # Freeing a device may also let it preempt for what else it lacks.
            helps.add("devices")
        # For a pod with volumes, a storage change can also help with reasons that do not say so, such as an attachment
        # limit.
        return helps | {"storage"} if self._shape.volume_claims or self._shape.disks else helps

    @property
    def watches(self) -> list[Selector]:
        """Selectors for the pods whose arrival or departure could help. The empty selector matches every pod."""
        if any(policy.reads_usage for policy in self._program.policy_filters):
            return [()]
        return [selector for reason in self._reasons for selector in reason.watches if selector is not None]

    @property
    def keys(self) -> tuple[str, ...] | None:
        """The node labels and annotations whose change could help. None means that any could."""
        keys = self._program.node_keys
        return None if keys is None else tuple(sorted(keys))

    @property
    def needs(self) -> tuple[tuple[str, int], ...]:
        """The amounts that a node must have free, starting with the resource that the most nodes lack.

        Empty if any change to a node may help: when a policy filters the pod, or when there are no nodes yet.
        """
        if self._program.policy_filters:
            return ()
        wanted = self._shape.requests | {"pods": 1}
        by_scarcity = sorted(self._blame, key=lambda blame: -blame[2]) if self._nodes else []
        resources = (reason.resource for reason, _, _ in by_scarcity if reason.resource)
        return tuple((each, wanted[each]) for each in resources if each not in self._program.backed)

    @property
    def counted(self) -> tuple[str, ...]:
        """The resources that the filters check, if some node lacks room. See `Refusal.counted`."""
        return counted_by(self._program) if any(reason.resource for reason in self._reasons) else ()

    @property
    def by_labels(self) -> bool:
        """Whether a pod label that is not in the node key may have had a part. See `state.pending.equivalence`."""
        cluster, shape, profile = self._cluster, self._shape, self._program.profile
        by_default = any(each.when_unsatisfiable == "DoNotSchedule" for each in profile.default_constraints or ())
        if self._program.policy_filters or (by_default and cluster.services.members(shape.namespace)):
            return True
        repelling = (term for term in cluster.pod_counts.terms_selecting(shape) if term.kind == "antiAffinity")
        read = {requirement.key for term in repelling for requirement in term.peers.selector or ()}
        return not read <= labels_read_by_own_terms(shape) | cluster.state.profile_labels

    @property
    def _reasons(self) -> list[Reason]:
        return [self._rejection] if self._rejection else [reason for reason, _, count in self._blame if count]
