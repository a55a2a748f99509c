# A plain Prometheus rule file. `monitoring.alerts` installs it as a PrometheusRule.
# Each rule aggregates away the operator's pod, so that a change of leader does not reset it.
groups:
  - name: queuety
    rules:
      - alert: QueuetyNoLeader
        expr: absent(queuety_operator_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Queuety operator leads, so nothing scales or rolls out.
      - alert: QueuetyNotSwept
        expr: min by (namespace, worker) (queuety_operator_last_sweep_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The operator cannot use the database of {{ $labels.namespace }}/{{ $labels.worker }}.
      - alert: QueuetyWorkerNotReady
        expr: max by (namespace, worker) (queuety_operator_worker_ready) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: QueuetyWorker {{ $labels.namespace }}/{{ $labels.worker }} is not ready; its status says why.
      - alert: QueuetyBacklogIsOld
        expr: max by (namespace, worker) (queuety_operator_backlog_age_seconds) > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A job has waited over 30 minutes for {{ $labels.namespace }}/{{ $labels.worker }}.
      - alert: QueuetyUnclaimableJobs
        expr: max by (namespace, worker) (queuety_operator_unclaimable_jobs) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No worker has the handler for some jobs in the queues of {{ $labels.namespace }}/{{ $labels.worker }}.
      - alert: QueuetyJobsBuried
        expr: delta(max by (namespace, worker) (queuety_operator_buried_jobs)[15m:1m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Jobs in the queues of {{ $labels.namespace }}/{{ $labels.worker }} ran out of attempts.
      - alert: QueuetyJobsKeepDying
        expr: >-
          sum by (namespace, worker, cause)
          (increase(queuety_operator_requeues_total{cause=~"crashed|oom_killed|stale"}[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: Jobs of {{ $labels.namespace }}/{{ $labels.worker }} keep ending as {{ $labels.cause }}.
      - alert: QueuetySidecarCutOff
        expr: max by (namespace, pod) (queuety_sidecar_last_report_seconds) > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The sidecar of {{ $labels.namespace }}/{{ $labels.pod }} cannot reach PostgreSQL.
