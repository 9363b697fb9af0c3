# Prometheus rules for hourly runs of `rackplan propose`.
groups:
  - name: rackplan
    rules:
      - alert: RackplanNotSucceeding
        # A run that has never succeeded has no timestamp.
        expr: >
          time() - rackplan_last_success_timestamp_seconds > 3 * 3600
          or (rackplan_last_run_success == 0 unless rackplan_last_success_timestamp_seconds)
        labels:
          severity: warning
        annotations:
          summary: rackplan has had no successful run for three hours.
      - alert: RackplanMetricsMissing
        expr: absent(rackplan_last_run_success)
        for: 3h
        labels:
          severity: warning
        annotations:
          summary: No metrics have come from rackplan for three hours.
      - alert: RackplanHeldBack
        expr: rackplan_held_back == 1
        for: 24h
        labels:
          severity: warning
        annotations:
          summary: rackplan has held back for a day. Its log says why.
      - alert: KafkaCriticalFinding
        expr: rackplan_critical_finding == 1
        labels:
          severity: critical
        annotations:
          summary: "Writes or data are at risk: {{ $labels.kind }}. rackplan check has the cause and the remedy."
      - alert: KafkaRackViolations
        expr: rackplan_rack_violations > 0
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} partitions could be spread over the racks better."
      - alert: RackplanProposalWaiting
        expr: time() - rackplan_proposal_created_timestamp_seconds > 7 * 86400
        labels:
          severity: info
        annotations:
          summary: A proposal has waited for a week.
