rule_files: [/rules/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy system raises nothing
    interval: 1m
    input_series:
      - {series: codedcast_workers, values: 3 0 3x20}
      - {series: codedcast_stalled_seconds, values: 600x22}
      - {series: 'codedcast_jobs_total{outcome="done"}', values: 0+99x22}
      - {series: 'codedcast_jobs_total{outcome="failed"}', values: 0+1x22}
      - {series: rabbitmq_alarms_memory_used_watermark, values: 0 1 0x20}
      - {series: rabbitmq_alarms_free_disk_space_watermark, values: 0x22}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[20m])', eval_time: 20m, exp_samples: []}

  - name: an idle system raises nothing
    interval: 1m
    input_series:
      - {series: codedcast_workers, values: 3x20}
      - {series: 'codedcast_jobs_total{outcome="failed"}', values: 7x20}
    promql_expr_test:
      - {expr: "max_over_time(ALERTS[20m])", eval_time: 20m, exp_samples: []}

  - name: the master goes
    interval: 1m
    input_series: [{series: codedcast_workers, values: 3 stale}]
    alert_rule_test:
      - {alertname: CodedcastNoMaster, eval_time: 2m, exp_alerts: []}
      - alertname: CodedcastNoMaster
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The master can't be scraped, so no job runs and no other job alert can fire.
              action: Read the master's log, and check that its volume is mounted.

  - name: all else goes wrong
    interval: 1m
    input_series:
      - {series: codedcast_workers, values: 3 0x20}
      - {series: codedcast_stalled_seconds, values: 0+60x20}
      - {series: 'codedcast_jobs_total{outcome="done"}', values: 0+3x20}
      - {series: 'codedcast_jobs_total{outcome="failed"}', values: 0+1x20}
      - {series: rabbitmq_alarms_memory_used_watermark, values: 0 1x20}
      - {series: rabbitmq_alarms_free_disk_space_watermark, values: 0 0 0 0 1x20}
    alert_rule_test:
      - {alertname: CodedcastNoWorkers, eval_time: 2m, exp_alerts: []}
      - alertname: CodedcastNoWorkers
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The master has no live worker.
              action: Run `codedcast doctor`, and read a worker's log for a failed import or login.
      - {alertname: CodedcastJobStalled, eval_time: 15m, exp_alerts: []}
      - alertname: CodedcastJobStalled
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A running job has made no progress for 17m 0s.
              action: >-
                `codedcast status` shows whom it waits for. If one call of a subfunction takes this
                long, raise the threshold.
      - alertname: CodedcastJobsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 25% of the last 10 minutes' jobs failed.
              action: "`codedcast status` gives the cause of each."
      - alertname: CodedcastBrokerMemoryAlarm
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The broker is over its memory mark, and takes no messages.
              action: Look for a slow reader with `rabbitmqctl list_queues`, or raise the mark.
      - {alertname: CodedcastBrokerDiskAlarm, eval_time: 3m, exp_alerts: []}
      - alertname: CodedcastBrokerDiskAlarm
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The broker is short of disk space, and takes no messages.
              action: Free space on the broker's volume.
