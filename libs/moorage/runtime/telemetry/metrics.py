"""What Prometheus is told of events. The runner counts what passes through it, so that cores need not.

Names that start with scheduler_ are kube-scheduler's, with its labels and buckets.
"""

from prometheus_client import Counter

from moorage.runtime.telemetry.series import Counts, Histogram, growing

RESTARTS = Counter("moorage_restarts", "Times that something started over, by cause", ["cause"])

RECORDS = Counts("moorage_records", "Facts committed to the state topic, deletions aside", "type")
WORK = Counts("moorage_work", "Items sent on the work topics", "topic")
WRITES = Counts("moorage_api_writes", "Writes to Kubernetes, by HTTP status; 0 is no answer", "write", "status")
PROPOSALS = Counts("moorage_proposals", "Proposals that the binder has judged", "result")
EVICTIONS = Counts("moorage_evictions", "Workloads evicted", "cluster_queue", "reason")
POLICY_ERRORS = Counts("moorage_policy_errors", "Calls to a policy that failed", "point", "policy", "cluster_queue")
OUT_OF_STEPS = Counts("moorage_searches_out_of_steps", "Searches that ended without an answer", "cluster_queue")
DENIALS = Counts("moorage_denials", "Writes to Jobs, and pods of Jobs, that the API server denied", "request")
ATTEMPTS = Counts("scheduler_schedule_attempts", "Attempts to schedule pods", "profile", "result")

_BRIEF = growing(0.001, 2, 15)
STEP_SECONDS = Histogram("moorage_step_duration_seconds", "Time to decide one step", "service", bounds=_BRIEF)
COMMIT_SECONDS = Histogram(
    "moorage_commit_duration_seconds", "Time to commit records and read them back", "service", bounds=_BRIEF
)
WORK_LAG = Histogram("moorage_work_lag_seconds", "From sending a batch of work to taking it up", "topic", bounds=_BRIEF)
ADMISSION_WAIT = Histogram(
    "moorage_admission_wait_seconds", "From joining a queue to admission", "cluster_queue", bounds=growing(1, 3, 13)
)
POD_SECONDS = Histogram(
    "scheduler_pod_scheduling_sli_duration_seconds",
    "From when a pod could first be scheduled until it is bound",
    "attempts",
    bounds=growing(0.01, 2, 20),
)
POD_ATTEMPTS = Histogram("scheduler_pod_scheduling_attempts", "Attempts for each bound pod", bounds=growing(1, 2, 5))
VICTIMS = Histogram("scheduler_preemption_victims", "Pods evicted for each preemption", bounds=growing(1, 2, 7))

SERIES = [series for series in list(globals().values()) if isinstance(series, Counts | Histogram)]
