# Prometheus rules for one installation of Moorage. Scrape every replica. docs/observing.md explains the metrics.
groups:
  - name: moorage
    rules:
      - alert: MoorageStalled
        # Either work is owed an answer and gets none, or one of the five services is at work nowhere.
        expr: |
          (sum(moorage_ready_workloads) > 0 unless sum(rate(moorage_proposals_total[2m])) > 0)
          or
          (
            count(sum by (service) (moorage_deciding{service=~"watcher|queue-manager|flavor-assigner|scorer|binder"}) > 0)
            or vector(0)
          ) < 5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Moorage is not scheduling. Running work is not affected.
          description: Look for a service whose moorage_deciding is 0 or absent, and then at Kafka.

      - alert: MoorageBusUnreachable
        expr: moorage_bus_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gets no answer from Kafka."

      - alert: MoorageWritesFailing
        # A 404, a 409 or a 422 only means that the object changed first.
        expr: |
          sum by (write) (rate(moorage_api_writes_total{status!~"2..|404|409|422", write!="DryRun"}[5m]))
          / sum by (write) (rate(moorage_api_writes_total[5m])) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The API server fails or refuses over 10% of Moorage's {{ $labels.write }} writes."

      - alert: MoorageWritesDenied
        # A denied write is tried again at least once a minute, so the count goes on rising while the denial lasts.
        expr: sum by (request) (increase(moorage_denials_total{request!="pods"}[3m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An admission policy or a webhook denies Moorage's patch to {{ $labels.request }} a Job."
          description: The binder's log and the Job's Events name the policy.

      - alert: MoorageStateLagging
        expr: moorage_state_lag > 10000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot keep up with the state topic."

      - alert: MoorageWorkLagging
        # The queue manager repeats work after 5 s, which adds to the load.
        expr: histogram_quantile(0.9, sum by (topic, le) (rate(moorage_work_lag_seconds_bucket[5m]))) > 4
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Work on the {{ $labels.topic }} topic waits over 4 s. If that is requests, add scorers."

      - alert: MoorageConflictsHigh
        expr: |
          sum(rate(moorage_proposals_total{result="conflict"}[10m]))
          / sum(rate(moorage_proposals_total{result=~"accepted|conflict"}[10m])) > 0.05
          and sum(increase(moorage_proposals_total{result="conflict"}[10m])) > 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The binder rejects over 5% of proposals. Scorers may lag, or be configured differently.

      - alert: MoorageStartingOver
        expr: sum by (instance, cause) (increase(moorage_restarts_total[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps starting over, because of {{ $labels.cause }}."

      - alert: MooragePolicyFailing
        # A series begins at its first error, which increase() alone does not see.
        expr: |
          max by (point, policy, cluster_queue) (
            increase(moorage_policy_errors_total[15m]) > 0
            or (moorage_policy_errors_total unless moorage_policy_errors_total offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: "The policy {{ $labels.policy }} fails at {{ $labels.point }}. The log has the error."

      - alert: MoorageHistoryFailing
        # The accountant also replaces its worker after a pause or an outage, so a few of those are no fault.
        expr: increase(moorage_history_failures_total[15m]) > 0 or increase(moorage_accountant_restarts_total[15m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "The auditor or the accountant fails in {{ $labels.instance }}. The log has the error."

      - alert: MoorageAuditGap
        expr: |
          sum(
            increase(moorage_audit_events_total{type="gap"}[1h]) > 0
            or (moorage_audit_events_total{type="gap"} > 0 unless moorage_audit_events_total{type="gap"} offset 1h)
          )
        labels: {severity: warning}
        annotations:
          summary: The audit stream has a gap, so history and usage are incomplete.

      - alert: MoorageAuditLagging
        expr: max(moorage_state_offset) - max(moorage_audit_state_offset) > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The auditor is behind. If compaction overtakes it, the audit stream gets a gap.

      - alert: MoorageAccountantLagging
        expr: sum(moorage_accountant_lag_events) > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The accountant is behind, so the figures of moorage usage are out of date.

      - alert: MoorageOverduePods
        expr: max by (stranded) (moorage_overdue_pods) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Deleted pods have not left their nodes. Their Events Stranded and Overdue name the nodes.

      - alert: MoorageBudgetNearlySpent
        # What is committed is left out, since most work ends well before its limit and is refunded.
        expr: |
          max by (cluster_queue, local_queue, resource, flavor, period) (moorage_budget_spent / (moorage_budget_size > 0))
          >= 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Queue {{ or $labels.local_queue $labels.cluster_queue }} has spent {{ $value | humanizePercentage }} of its
            budget of {{ $labels.resource }} for this {{ $labels.period | toLower }}.
