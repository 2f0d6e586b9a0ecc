groups:
  - name: codedcast
    rules:
      - alert: CodedcastNoMaster
        expr: absent(codedcast_workers)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The master can't be scraped, so no job runs and no other job alert can fire.
          action: Read the master's log, and check that its volume is mounted.

      - alert: CodedcastNoWorkers
        expr: max(codedcast_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The master has no live worker.
          action: Run `codedcast doctor`, and read a worker's log for a failed import or login.

      - alert: CodedcastJobStalled
        expr: max(codedcast_stalled_seconds) > 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A running job has made no progress for {{ $value | humanizeDuration }}.
          action: >-
            `codedcast status` shows whom it waits for. If one call of a subfunction takes this
            long, raise the threshold.

      - alert: CodedcastJobsFailing
        expr: >-
          sum(increase(codedcast_jobs_total{outcome="failed"}[10m]))
          / sum(increase(codedcast_jobs_total[10m])) > 0.1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the last 10 minutes' jobs failed."
          action: "`codedcast status` gives the cause of each."

      - alert: CodedcastBrokerMemoryAlarm
        expr: max(rabbitmq_alarms_memory_used_watermark) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The broker is over its memory mark, and takes no messages.
          action: Look for a slow reader with `rabbitmqctl list_queues`, or raise the mark.

      - alert: CodedcastBrokerDiskAlarm
        expr: max(rabbitmq_alarms_free_disk_space_watermark) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The broker is short of disk space, and takes no messages.
          action: Free space on the broker's volume.
