"""Moorage's labels, annotations and API group, and those of Kubernetes and Kueue that it reads."""

from collections.abc import Mapping

GROUP = "moorage.dev"
API_VERSION = f"{GROUP}/v1"
KUEUE_GROUP = "kueue.x-k8s.io"
SCHEDULER = "moorage"

ADMISSION = f"{GROUP}/admission"
ARRIVAL = f"{GROUP}/arrival"
ATTEMPT = f"{GROUP}/attempt"
HOLD = f"{GROUP}/hold"
RESERVED = f"{GROUP}/reserved"
WAITING = f"{GROUP}/waiting"
SIMULATE_COPIES = f"{GROUP}/simulate-copies"
SIMULATE_DELETE = f"{GROUP}/simulate-delete"
SIMULATE_ORPHAN = f"{GROUP}/simulate-orphan"
SIMULATE_RESUME = f"{GROUP}/simulate-resume"
SIMULATE_RUNTIMES = f"{GROUP}/simulate-runtimes"
SIMULATE_RUNTIME = f"{GROUP}/simulate-runtime"
SIMULATE_SUBMIT = f"{GROUP}/simulate-submit"
SIMULATE_UPDATE = f"{GROUP}/simulate-update"

# The pattern of an object's name, which is a DNS subdomain. It has no anchors and no limit on the length.
SUBDOMAIN = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"

# Moorage's scheduling gate, which keeps a pod's node selector open until its flavor is known.
OWN_GATE = f"{GROUP}/admission"
# Each keeps an autoscaler from removing a node: the first two if the node has them, and the others if a pod there does.
KEEPS_NODE = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt")
KEEPS_POD = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}

KUEUE_GATES = (f"{KUEUE_GROUP}/admission", f"{KUEUE_GROUP}/topology")

# Kubernetes' own.
HOSTNAME = "kubernetes.io/hostname"
NAMESPACE_NAME = "kubernetes.io/metadata.name"
ZONE = "topology.kubernetes.io/zone"
COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
# A Job's pods have its name and its uid in two spellings each.
JOB_NAME, BATCH_JOB_NAME = "job-name", "batch.kubernetes.io/job-name"
BATCH_CONTROLLER_UID = "batch.kubernetes.io/controller-uid"
JOB_NAMES = (JOB_NAME, BATCH_JOB_NAME)
CONTROLLER_UIDS = ("controller-uid", BATCH_CONTROLLER_UID)
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# On a volume claim, the node that its volume is wanted for.
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
# The older way to name a StorageClass. It wins over the field.
BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
ON_HOLD = f"it is on hold until the annotation {HOLD} is removed"


def queueing_label(labels: Mapping[str, str], name: str, *, kueue: bool) -> str:
    """A label that Kueue has too, such as `queue-name`. With `kueue`, its spelling counts as well."""
    return labels.get(f"{GROUP}/{name}") or (labels.get(f"{KUEUE_GROUP}/{name}", "") if kueue else "")
