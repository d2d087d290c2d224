"""The policies that each queue has chosen. Every call to one is guarded, and its answer checked."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from math import isnan
from numbers import Real
from pathlib import PurePath
from traceback import extract_tb
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from moorage.events.facts import ClusterQueue
from moorage.model import extension_points
from moorage.model.notifications import PolicyFailed, report
from moorage.model.policies import PolicyChoice, QueuePolicies, Registry

P = TypeVar("P")
T = TypeVar("T")

# A sort key from a policy, in a form in which any two can be compared.
Comparable: TypeAlias = tuple[Any, ...]


class PolicyError(Exception):
    """A policy has failed, and that has been reported. The caller falls back to a default, or refuses the workload."""

    def __init__(self, failure: PolicyFailed) -> None:
        super().__init__(described(failure))
        self.failure = failure


class Nonsense(Exception):
    """A policy's answer is not one that its extension point allows."""


def described(failure: PolicyFailed) -> str:
    return f"{failure.point} {failure.policy} failed: {failure.message}"


def comparable(key: object) -> Comparable:
    """Puts numbers before strings, and strings before tuples.

    Python would raise an error on comparing them, but only in a process that happened to compare those two keys.
    Every process must come to the same order.
    """
    if isinstance(key, tuple | list):
        return 2, tuple(map(comparable, key))
    if isinstance(key, str):
        return 1, str(key)
    return 0, number(key, "a number, a string or a tuple of them")


def number(value: object, expected: str = "a number") -> int | float | Fraction:
    if isinstance(value, int | Fraction):
        return value
    if not isinstance(value, Real) or isnan(value):
        raise Nonsense(f"expected {expected}, got {'NaN' if isinstance(value, Real) else type(value).__name__}")
    return float(value)


class Guarded(Generic[P]):
    """A policy that can only be called through `ask`, so that no failure of it can stop a service."""

    def __init__(self, point: str, policy: P, heard: Callable[[PolicyFailed], None]) -> None:
        self.name = type(policy).__name__
        self._point = point
        self._policy = policy
        self._heard = heard
        # The labels that the policy says it reads. None stands for all.
        self.label_keys: tuple[str, ...] | None = None

    def can(self, extra: type) -> bool:
        return isinstance(self._policy, extra)

    def ask(self, cluster_queue: str, question: Callable[[P], T]) -> T:
        """Whatever the policy raises, this raises only PolicyError."""
        try:
            return question(self._policy)
        except (Exception, SystemExit) as error:
            failure = PolicyFailed(self._point, self.name, cluster_queue, _cause(error))
            report(failure)
            self._heard(failure)
            raise PolicyError(failure) from None


class Chosen(NamedTuple):
    """The policies of one ClusterQueue."""

    spec: QueuePolicies
    # Why the policies could not be made. The queue is then inactive, and has none of them.
    problem: str = ""
    queue_order: Guarded[Any] | None = None
    filters: tuple[Guarded[extension_points.AdmissionFilter], ...] = ()
    flavor_order: Guarded[extension_points.FlavorOrder] | None = None
    victim_order: Guarded[Any] | None = None
    requeue: Guarded[Any] | None = None
    # Whether LocalQueues are ordered too, by its queueOrder or by admission fair sharing.
    orders_local_queues: bool = False
    # The labels that its filters and its flavorOrder read, which can split an equivalence class. None stands for all.
    label_keys: frozenset[str] | None = frozenset()
    # Whether it has admission fair sharing, and the label whose values its queueOrder orders.
    by_usage: bool = False
    shared_label: str = ""

    @property
    def shares(self) -> bool:
        """True if its order may depend on decayed usage."""
        return self.orders_local_queues or bool(self.shared_label)


class Policies:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        # By ClusterQueue. A queue has no entry unless it names a policy or has admission fair sharing.
        self.chosen: dict[str, Chosen] = {}
        # By the name of a Cohort. The default from the Configuration is under "".
        self._tenant_orders: dict[str, tuple[PolicyChoice, Guarded[extension_points.TenantOrder] | str]] = {}
        self._failures: dict[tuple[str, str, str], PolicyFailed] = {}

    def refresh(self, name: str, queue: ClusterQueue | None) -> None:
        known = self.chosen.get(name)
        if not (queue and (queue.spec.policies or queue.spec.shares_by_usage)):
            self.chosen.pop(name, None)
        elif not known or (known.spec, known.by_usage) != (queue.spec.policies, queue.spec.shares_by_usage):
            try:
                self.chosen[name] = self._choose(name, queue.spec.policies, by_usage=queue.spec.shares_by_usage)
            except (ValueError, PolicyError) as error:
                self.chosen[name] = Chosen(queue.spec.policies, str(error))

    def tenant_order(self, cohort: str, choice: PolicyChoice) -> Guarded[extension_points.TenantOrder] | str:
        """The cohort's tenantOrder policy, or a message that says why it cannot be made."""
        if cohort not in self._tenant_orders or self._tenant_orders[cohort][0] != choice:
            try:
                self._tenant_orders[cohort] = choice, self._make("tenantOrder", choice)
            except ValueError as error:
                self._tenant_orders[cohort] = choice, str(error)
        return self._tenant_orders[cohort][1]

    def take_failures(self) -> tuple[PolicyFailed, ...]:
        """The latest failure of each policy in each queue. A queueOrder's are left out, since every fold sees them."""
        failures, self._failures = self._failures, {}
        return tuple(failures.values())

    def _heard(self, failure: PolicyFailed) -> None:
        if failure.point != "queueOrder":
            self._failures[failure.cluster_queue, failure.point, failure.policy] = failure

    def _make(self, point: str, choice: PolicyChoice) -> Guarded[Any]:
        try:
            return Guarded(point, self._registry.make(choice, extension_points.QUEUE_POINTS[point]), self._heard)
        except ValueError as error:
            raise ValueError(f"{point}: {error}") from None

    def _choose(self, name: str, spec: QueuePolicies, *, by_usage: bool) -> Chosen:
        order = self._make("queueOrder", spec.queue_order) if spec.queue_order else None
        filters = tuple(self._make("admissionFilters", choice) for choice in spec.admission_filters)
        flavor_order = self._make("flavorOrder", spec.flavor_order) if spec.flavor_order else None
        label = order.ask(name, _shared_label) if order and order.can(extension_points.OrdersLabelValues) else ""
        read: frozenset[str] | None = frozenset(filter(None, [label]))
        for reader in filter(None, (*filters, flavor_order)):
            if reader.can(extension_points.ReadsLabels):
                reader.label_keys = reader.ask(name, _label_keys)
            read = None if read is None or reader.label_keys is None else read.union(reader.label_keys)
        return Chosen(
            spec,
            queue_order=order,
            filters=filters,
            flavor_order=flavor_order,
            victim_order=self._make("victimOrder", spec.victim_order) if spec.victim_order else None,
            requeue=self._make("requeue", spec.requeue) if spec.requeue else None,
            orders_local_queues=by_usage or (order is not None and order.can(extension_points.OrdersLocalQueues)),
            label_keys=read,
            by_usage=by_usage,
            shared_label=label,
        )


def only(labels: Mapping[str, str], keys: frozenset[str] | tuple[str, ...] | None) -> Mapping[str, str]:
    return labels if keys is None else {key: labels[key] for key in keys if key in labels}


def _label_keys(policy: extension_points.ReadsLabels) -> tuple[str, ...]:
    given = policy.label_keys()
    keys = tuple(given)
    if isinstance(given, str) or not all(isinstance(key, str) for key in keys):
        raise Nonsense("label_keys must give a list of strings")
    return keys


def _shared_label(policy: extension_points.OrdersLabelValues) -> str:
    label = policy.shared_label()
    if not (isinstance(label, str) and label and label.isascii() and "=" not in label):
        raise Nonsense("shared_label must give the key of a label")
    return label


def _cause(error: BaseException) -> str:
    if isinstance(error, Nonsense):
        return str(error)
    frame = extract_tb(error.__traceback__)[-1]
    return encodable(f"{type(error).__name__}: {error!s:.300} ({PurePath(frame.filename).name}:{frame.lineno})")


def encodable(text: str) -> str:
    """Replaces lone surrogates, which could not be written to the log."""
    return text.encode(errors="replace").decode()
