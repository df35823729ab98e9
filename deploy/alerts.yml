# Example alerts for Prometheus. Every replica reports the same totals, so each rule takes their max.
groups:
  - name: countersign
    rules:
      - alert: CountersignDown
        expr: absent(countersign_replicas) or max(countersign_replicas) == 0
        for: 2m
        labels: { severity: page }
        annotations: { summary: "No replica answers, or none can reach the database." }
      - alert: CountersignUnknownOutcome
        expr: max(countersign_outcomes_unknown) > 0
        for: 10m
        labels: { severity: page }
        annotations: { summary: "A call may have happened. Check its provider, and settle it." }
      - alert: CountersignQueueDelay
        expr: max(countersign_queue_delay_seconds) > 30 or max(countersign_follow_up_delay_seconds) > 120
        for: 5m
        labels: { severity: page }
        annotations: { summary: "Work waits for a replica. Add one, or raise concurrency." }
      - alert: CountersignStrandedThreads
        expr: max(countersign_threads_stranded) > 0
        for: 15m
        labels: { severity: ticket }
        annotations: { summary: "No replica has what some threads need. Run countersign doctor." }
      - alert: CountersignLongWait
        expr: max(countersign_oldest_wait_seconds) > 8 * 3600
        labels: { severity: ticket }
        annotations: { summary: "A request has waited eight hours for a decision." }
      - alert: CountersignNoticesStuck
        expr: max(countersign_outbox_lag_seconds) > 600 or max(delta(countersign_outbox_failed[1h])) > 0
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "Notices are not getting out. Run countersign doctor." }
      - alert: CountersignNotSealing
        expr: max(countersign_seal_delay_seconds) > 300
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "The record is not being sealed. Run countersign audit verify." }
      - alert: CountersignRestored
        expr: time() - max(countersign_restored_timestamp_seconds) < 3600
        labels: { severity: ticket }
        annotations: { summary: "The database was restored or failed over. Open calls are held until asked about." }
