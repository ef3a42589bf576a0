# Each limit stands once, in its expression: set it for your plant.
# `runbook` is the alert's entry in the project's docs. Shadows never alert: they run nothing.
# No increase() here. A restart or new settings can lower a count without zeroing it, and
# increase() would take all that is left for new.
groups:
  - name: streameval-models
    rules:
      - alert: StreamevalRecallLow
        # Any rolling window that holds enough faults, so no window's name is assumed.
        expr: |
          min without (window, level) (
            streameval_recall_ratio{level="events", window!="all"}
            and ignoring (level) (streameval_true_positives + streameval_false_negatives >= 10)
          ) < 0.8
          unless ignoring (follows) streameval_shadow_info
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} on {{ $labels.instance }} detects {{ $value | humanizePercentage }} of faults."
          runbook: docs/runbook.md#streamevalrecalllow

      - alert: StreamevalAlarmFlood
        expr: |
          streameval_alarms_raised_total - min_over_time(streameval_alarms_raised_total[10m]) > 30
          unless ignoring (follows) streameval_shadow_info
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} on {{ $labels.instance }} is raising a flood of alarms."
          runbook: docs/runbook.md#streamevalalarmflood

      - alert: StreamevalDelayPastDeadline
        # A detection is never past its deadline: such a fault is missed, with the reason `late`.
        # This counts from when the verdict was given, so labels that come a week late fire it too.
        expr: |
          streameval_missed_faults{reason="late"}
            - min_over_time(streameval_missed_faults{reason="late"}[1h]) > 0
          unless ignoring (reason, follows) streameval_shadow_info
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} on {{ $labels.instance }} alarmed too late for {{ $value }} more faults."
          runbook: docs/runbook.md#streamevaldelaypastdeadline

      - alert: StreamevalModelSilent
        expr: |
          streameval_asset_model_silent == 1
          unless ignoring (asset, follows) streameval_shadow_info
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} sends nothing for {{ $labels.asset }} on {{ $labels.instance }}."
          runbook: docs/runbook.md#streamevalmodelsilent

  - name: streameval-sidecars
    rules:
      - alert: StreamevalRecordsLost
        expr: |
          instance:streameval_records_lost:total
            - min_over_time(instance:streameval_records_lost:total[30m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Records for {{ $labels.instance }} were refused, too old or lost on the way."
          runbook: docs/runbook.md#streamevalrecordslost

      - alert: StreamevalFramesLate
        expr: streameval_late_frames_total - min_over_time(streameval_late_frames_total[30m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Frames reach {{ $labels.instance }} too late for its figures."
          runbook: docs/runbook.md#streamevalframeslate

      - alert: StreamevalLabelsStale
        expr: streameval_label_age_seconds > 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has had no ground truth for {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#streamevallabelsstale

      - alert: StreamevalDiskFull
        expr: streameval_disk_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its journal."
          runbook: docs/runbook.md#streamevaldiskfull

      - alert: StreamevalSidecarDown
        expr: up{job="streameval"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, so its assets are missing from fleet figures."
          runbook: docs/runbook.md#streamevalsidecardown

      - alert: StreamevalSourceDown
        expr: streameval_source_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read its {{ $labels.source }} source."
          runbook: docs/runbook.md#streamevalsourcedown

      - alert: StreamevalSeriesDropped
        expr: streameval_series_dropped > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} leaves {{ $value }} series out of each scrape."
          runbook: docs/runbook.md#streamevalseriesdropped
