# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 5m

tests:
  - name: Nothing fires for a healthy cluster
    interval: 5m
    input_series:
      - {series: rackplan_last_run_success, values: 1x2100}
      - {series: rackplan_last_success_timestamp_seconds, values: 0+300x2100}
      - {series: rackplan_held_back, values: 0x2100}
      - {series: rackplan_rack_violations, values: 0x2100}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 7d1h, exp_samples: []}

  - name: Each problem fires once it has lasted
    interval: 5m
    input_series:
      - {series: rackplan_last_run_success, values: 1x2100}
      - {series: rackplan_last_success_timestamp_seconds, values: 0x2100}
      - {series: rackplan_held_back, values: 1x2100}
      - {series: rackplan_rack_violations, values: 4x2100}
      - {series: rackplan_proposal_created_timestamp_seconds, values: 0x2100}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 1h, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 7d1h
        exp_samples:
          - {labels: '{alertname="RackplanNotSucceeding"}', value: 1}
          - {labels: '{alertname="RackplanHeldBack"}', value: 1}
          - {labels: '{alertname="KafkaRackViolations"}', value: 1}
          - {labels: '{alertname="RackplanProposalWaiting"}', value: 1}

  - name: A critical finding fires at once, and ends with it
    interval: 5m
    input_series:
      - {series: 'rackplan_critical_finding{kind="overfull_disk"}', values: 1x2 stale}
    promql_expr_test:
      - expr: count by (kind) (ALERTS{alertname="KafkaCriticalFinding", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{kind="overfull_disk"}', value: 1}]
      - {expr: 'ALERTS{alertname="KafkaCriticalFinding"}', eval_time: 30m, exp_samples: []}

  - name: A first run that fails, and then silence
    interval: 5m
    input_series:
      - {series: rackplan_last_run_success, values: 0x12}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RackplanNotSucceeding"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5h
        exp_samples: [{labels: '{alertname="RackplanMetricsMissing"}', value: 1}]
