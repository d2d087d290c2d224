"""The tables of `state`: every fact that is on the log, and the workloads that those facts make up."""

from collections.abc import Mapping
from typing import Any, TypeVar, cast

from moorage.events import accounts, decisions, devices, facts, storage
from moorage.events.admissions import Admission, AdmissionPart
from moorage.events.provisioning import Requested
from moorage.events.records import Epoch, Fact, Synced, tag
from moorage.events.reservations import Reservation
from moorage.kinds import kind_of_id, names_controller
from moorage.kinds.members import NO_MEMBERS, Members
from moorage.kinds.pod_group import group_id
from moorage.kinds.workload import Workload, WorkloadKind, WorkloadObject
from moorage.model.budgets import Budget
from moorage.state.table import Index, Table

F = TypeVar("F", bound=Fact)


class Facts:
    """The part of State that its indexes read. Only the fold writes to it."""

    def __init__(self) -> None:
        # The offset of the last record that was folded.
        self.offset = -1
        # All the tables of facts, by their tag on the log.
        self.tables: dict[str, Table[Any]] = {}
        self.epochs = self._table(Epoch)
        self.synced = self._table(Synced)

        self.nodes = self._table(facts.Node)
        self.node_annotations = self._table(facts.NodeAnnotations)
        self.placement_profiles = self._table(facts.PlacementProfile)
        self.pods = self._table(facts.Pod)
        # The queued objects that make their own pods. Only their kind reads more than the fields that all have.
        self.controllers = cast("Table[WorkloadObject]", self._table(facts.Job))
        self.namespaces = self._table(facts.Namespace)
        self.services = self._table(facts.Service)
        self.owners = self._table(facts.Owner)
        self.disruption_budgets = self._table(facts.DisruptionBudget)
        self.resource_quotas = self._table(facts.ResourceQuota)
        self.admission_rules = self._table(facts.AdmissionRule)
        self.failed_creates = self._table(facts.FailedCreate)
        self.requested = self._table(Requested)

        self.flaws = self._table(facts.Flaw)
        self.flavors = self._table(facts.Flavor)
        self.topologies = self._table(facts.Topology)
        self.cohorts = self._table(facts.Cohort)
        self.cluster_queues = self._table(facts.ClusterQueue)
        self.local_queues = self._table(facts.LocalQueue)
        self.priority_classes = self._table(facts.PriorityClass)

        self.volume_claims = self._table(storage.Claim)
        self.volumes = self._table(storage.Volume)
        self.storage_classes = self._table(storage.StorageClass)
        self.volume_limits = self._table(storage.VolumeLimits)
        self.drivers = self._table(storage.Driver)
        self.capacities = self._table(storage.Capacity)
        self.attachments = self._table(storage.Attachment)

        self.resource_slices = self._table(devices.Slice)
        self.device_classes = self._table(devices.DeviceClass)
        self.resource_claims = self._table(devices.ResourceClaim)
        self.claim_templates = self._table(devices.ClaimTemplate)

        self.placements = self._table(decisions.Placement)
        self.admissions = self._table(Admission)
        self.admission_parts = self._table(AdmissionPart)
        self.reservations = self._table(Reservation)
        self.attempts = self._table(decisions.Attempt)
        self.evictions = self._table(decisions.Eviction)
        self.overdue = self._table(decisions.Overdue)
        self.served = self._table(decisions.Served)
        self.refusals = self._table(decisions.Refusal)

        self.accounts = self._table(accounts.Account)
        self.consumed = self._table(accounts.Consumed)
        self.samples = self._table(accounts.Sample)
        self.saved = self._table(accounts.Saved)

        # Every workload in a queue, pending and admitted alike, for as long as any object or admission of it is left.
        # Followers hear of any change to one's controller, pods or admission.
        self.workloads = Table[Workload]()
        # The id of each queued pod's workload, by the pod's uid.
        self.workload_ids: dict[str, str] = {}
        # The ResourceQuotas by namespace and id.
        self.namespace_quotas = Index[str, facts.ResourceQuota]()
        # The names of the ClusterQueues whose strategy is Backfill.
        self.backfill_queues: dict[str, None] = {}
        # The budgets that are in force, by the id of their ClusterQueue or LocalQueue. The latter may be deleted.
        self.queue_budgets = Table[tuple[Budget, ...]]()
        # The keys of the pod labels that any PlacementProfile reads.
        self.profile_labels = frozenset[str]()

    @property
    def synced_epoch(self) -> str:
        """The binder's epoch once the watcher has answered it. Until then it is empty, and nothing is decided."""
        epoch, synced = self.epochs.get("binder"), self.synced.get("binder")
        return epoch.token if epoch and synced and synced.token == epoch.token else ""

    def object(self, uid: str) -> WorkloadObject | None:
        return self.controllers.get(uid) or self.pods.get(uid)

    def kind_of(self, id: str) -> WorkloadKind:
        return kind_of_id(id, self.controllers.get(id), self.admissions.get(id))

    def workload_id(self, pod: facts.Pod) -> str:
        """The id of the pod's workload, or "" if it is in no queue. The pod itself need not be on the log."""
        if self.overdue and self.is_stranded(pod.id):
            return ""
        # An operator's pod never queues by itself. If its workload has gone, it is charged for only once it runs.
        queues_itself = pod.shape.local_queue and (pod.node or not pod.workload)
        return self.owner_of(pod) or (group_id(pod) if queues_itself else "")

    def owner_of(self, pod: facts.Pod) -> str:
        """The id of the workload that made the pod, or that it is an orphan of. "" if the log has neither.

        Anybody can write any uid in an owner reference, so it counts only within the pod's own namespace.
        """
        id = pod.orphan_of or pod.workload or pod.controller
        if controller := self.controllers.get(id):
            namespace = controller.shape.namespace
        elif admission := self.admissions.get(id):
            namespace = admission.namespace
        else:
            return ""
        belongs = pod.orphan_of or (names_controller(pod, id) and self.kind_of(id).makes_pods)
        return id if belongs and namespace == pod.shape.namespace else ""

    def is_stranded(self, uid: str) -> bool:
        return (overdue := self.overdue.get(uid)) is not None and overdue.stranded

    def is_down(self, node: str) -> bool:
        """True if the node is unreachable, not ready or gone."""
        return (known := self.nodes.get(node)) is None or known.down

    def labels_of(self, node: str) -> Mapping[str, str]:
        return known.labels if (known := self.nodes.get(node)) else {}

    def workload_of(self, uid: str) -> Workload | None:
        """The workload of a queued pod."""
        return self.workloads.get(self.workload_ids.get(uid, ""))

    def pods_of(self, id: str) -> Members:
        """The pods of a queued workload, by uid. An id that is not a workload's has none."""
        return workload.pods if (workload := self.workloads.get(id)) else NO_MEMBERS

    def ran_seconds(self, id: str) -> float:
        """How long the workload has run under admissions that were evicted."""
        return attempt.ran_seconds if (attempt := self.attempts.get(id)) else 0.0

    def last_turn(self, queue: str) -> int:
        """Rises with each admission from this ClusterQueue or LocalQueue, if a policy takes turns among them."""
        return served.turn if (served := self.served.get(queue)) else 0

    def queue_priority(self, item: WorkloadObject) -> int | None:
        """A workload's priority in its queue. None if it names a WorkloadPriorityClass that does not exist."""
        if not item.terms.priority_class:
            return item.shape.priority
        known = self.priority_classes.get(item.terms.priority_class)
        return known.value if known else None

    def _table(self, kind: type[F]) -> Table[F]:
        table = self.tables[tag(kind)] = Table[F]()
        return table
