# promtool test rules deploy/prometheus/rules_test.yml
# Each alert is quiet at first, fires, holds while its cause lasts, and recovers.
rule_files: [recording.yml, alerts.yml]
evaluation_interval: 1m

tests:
  - name: recall is low, but too few faults, `all` and a shadow say nothing
    interval: 1m
    input_series:
      - {series: 'streameval_recall_ratio{instance="a",model="m",window="30d",level="events"}', values: 0.9x9 0.5x49 0.9x20}
      - {series: 'streameval_recall_ratio{instance="a",model="m",window="30d",level="seconds"}', values: 0.1x80}
      - {series: 'streameval_true_positives{instance="a",model="m",window="30d"}', values: 9x9 9x49 81x20}
      - {series: 'streameval_false_negatives{instance="a",model="m",window="30d"}', values: 1x9 9x49 9x20}
      - {series: 'streameval_recall_ratio{instance="a",model="m",window="1h",level="events"}', values: 0x80}
      - {series: 'streameval_true_positives{instance="a",model="m",window="1h"}', values: 0x80}
      - {series: 'streameval_false_negatives{instance="a",model="m",window="1h"}', values: 9x80}
      - {series: 'streameval_recall_ratio{instance="a",model="m",window="all",level="events"}', values: 0.1x80}
      - {series: 'streameval_true_positives{instance="a",model="m",window="all"}', values: 100x80}
      - {series: 'streameval_false_negatives{instance="a",model="m",window="all"}', values: 900x80}
      - {series: 'streameval_recall_ratio{instance="a",model="s",window="30d",level="events"}', values: 0x80}
      - {series: 'streameval_true_positives{instance="a",model="s",window="30d"}', values: 0x80}
      - {series: 'streameval_false_negatives{instance="a",model="s",window="30d"}', values: 20x80}
      - &shadow {series: 'streameval_shadow_info{instance="a",model="s",follows="m"}', values: 1x120}
    alert_rule_test:
      - {alertname: StreamevalRecallLow, eval_time: 20m, exp_alerts: []}
      - alertname: StreamevalRecallLow
        eval_time: 26m
        exp_alerts: &recall
          - exp_labels: {instance: a, model: m, severity: warning}
            exp_annotations:
              summary: m on a detects 50% of faults.
              runbook: docs/runbook.md#streamevalrecalllow
      - {alertname: StreamevalRecallLow, eval_time: 55m, exp_alerts: *recall}
      - {alertname: StreamevalRecallLow, eval_time: 61m, exp_alerts: []}

  - name: a flood of alarms; a restart is none
    interval: 1m
    input_series:
      - {series: 'streameval_alarms_raised_total{instance="a",model="m"}', values: 500+1x9 0+1x9 20+20x29 600x20}
      - {series: 'streameval_alarms_raised_total{instance="a",model="s"}', values: 0+100x70}
      - *shadow
    alert_rule_test:
      - {alertname: StreamevalAlarmFlood, eval_time: 19m, exp_alerts: []}
      - alertname: StreamevalAlarmFlood
        eval_time: 28m
        exp_alerts: &flood
          - exp_labels: {instance: a, model: m, severity: critical}
            exp_annotations:
              summary: m on a is raising a flood of alarms.
              runbook: docs/runbook.md#streamevalalarmflood
      - {alertname: StreamevalAlarmFlood, eval_time: 49m, exp_alerts: *flood}
      - {alertname: StreamevalAlarmFlood, eval_time: 62m, exp_alerts: []}

  - name: new late misses; old ones and other reasons say nothing
    interval: 1m
    input_series:
      - {series: 'streameval_missed_faults{instance="a",model="m",reason="late"}', values: 5x19 7x80}
      - {series: 'streameval_missed_faults{instance="a",model="m",reason="silent"}', values: 0+1x100}
      - {series: 'streameval_missed_faults{instance="a",model="s",reason="late"}', values: 0+1x100}
      - *shadow
    alert_rule_test:
      - {alertname: StreamevalDelayPastDeadline, eval_time: 19m, exp_alerts: []}
      - alertname: StreamevalDelayPastDeadline
        eval_time: 26m
        exp_alerts: &deadline
          - exp_labels: {instance: a, model: m, reason: late, severity: warning}
            exp_annotations:
              summary: m on a alarmed too late for 2 more faults.
              runbook: docs/runbook.md#streamevaldelaypastdeadline
      - {alertname: StreamevalDelayPastDeadline, eval_time: 70m, exp_alerts: *deadline}
      - {alertname: StreamevalDelayPastDeadline, eval_time: 82m, exp_alerts: []}

  - name: a model falls silent; a short pause says nothing
    interval: 1m
    input_series:
      - {series: 'streameval_asset_model_silent{instance="a",asset="p",model="m"}', values: 1x2 0x6 1x19 0x10}
      - {series: 'streameval_asset_model_silent{instance="a",asset="p",model="s"}', values: 1x40}
      - *shadow
    alert_rule_test:
      - {alertname: StreamevalModelSilent, eval_time: 2m, exp_alerts: []}
      - alertname: StreamevalModelSilent
        eval_time: 16m
        exp_alerts: &silent
          - exp_labels: {instance: a, asset: p, model: m, severity: critical}
            exp_annotations:
              summary: m sends nothing for p on a.
              runbook: docs/runbook.md#streamevalmodelsilent
      - {alertname: StreamevalModelSilent, eval_time: 29m, exp_alerts: *silent}
      - {alertname: StreamevalModelSilent, eval_time: 31m, exp_alerts: []}

  - name: the first rejection of its kind, and later a lost message
    interval: 1m
    input_series:
      - {series: 'streameval_records_rejected_total{instance="a",reason="bad_time"}', values: _x10 1x90}
      - {series: 'streameval_sequence_gaps_total{instance="a"}', values: 0x29 1x70}
      - {series: 'streameval_records_past_horizon_total{instance="a"}', values: 3x100}
    alert_rule_test:
      - {alertname: StreamevalRecordsLost, eval_time: 9m, exp_alerts: []}
      - alertname: StreamevalRecordsLost
        eval_time: 17m
        exp_alerts: &lost
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Records for a were refused, too old or lost on the way.
              runbook: docs/runbook.md#streamevalrecordslost
      - {alertname: StreamevalRecordsLost, eval_time: 55m, exp_alerts: *lost}
      - {alertname: StreamevalRecordsLost, eval_time: 63m, exp_alerts: []}

  - name: counts that a restart or new settings lower, but not to 0, are no news
    interval: 1m
    input_series:
      - {series: 'streameval_records_rejected_total{instance="a",reason="bad_time"}', values: 100x30}
      - {series: 'streameval_sequence_gaps_total{instance="a"}', values: 5x9 0x20}
      - {series: 'streameval_late_frames_total{instance="a"}', values: 70x9 60x20}
      - {series: 'streameval_alarms_raised_total{instance="a",model="m"}', values: 900x9 800x20}
    alert_rule_test:
      - {alertname: StreamevalRecordsLost, eval_time: 17m, exp_alerts: []}
      - {alertname: StreamevalFramesLate, eval_time: 17m, exp_alerts: []}
      - {alertname: StreamevalAlarmFlood, eval_time: 17m, exp_alerts: []}

  - name: late frames
    interval: 1m
    input_series:
      - {series: 'streameval_late_frames_total{instance="a"}', values: 4x9 5+1x9 14x50}
    alert_rule_test:
      - {alertname: StreamevalFramesLate, eval_time: 9m, exp_alerts: []}
      - alertname: StreamevalFramesLate
        eval_time: 16m
        exp_alerts: &late
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Frames reach a too late for its figures.
              runbook: docs/runbook.md#streamevalframeslate
      - {alertname: StreamevalFramesLate, eval_time: 40m, exp_alerts: *late}
      - {alertname: StreamevalFramesLate, eval_time: 52m, exp_alerts: []}

  - name: labels a week late are usual, and 15 days are not
    interval: 1m
    input_series:
      - {series: 'streameval_label_age_seconds{instance="a"}', values: 604800x69 1296000x79 60x10}
    alert_rule_test:
      - {alertname: StreamevalLabelsStale, eval_time: 69m, exp_alerts: []}
      - alertname: StreamevalLabelsStale
        eval_time: 131m
        exp_alerts: &stale
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: a has had no ground truth for 15d 0h 0m 0s.
              runbook: docs/runbook.md#streamevallabelsstale
      - {alertname: StreamevalLabelsStale, eval_time: 149m, exp_alerts: *stale}
      - {alertname: StreamevalLabelsStale, eval_time: 151m, exp_alerts: []}

  - name: the sidecar's own troubles, each from minute 10 to minute 39
    interval: 1m
    input_series:
      - {series: 'streameval_disk_full{instance="a"}', values: 0x9 1x29 0x10}
      - {series: 'up{job="streameval",instance="a"}', values: 1x9 0x29 1x10}
      - {series: 'up{job="node",instance="a"}', values: 0x50}
      - {series: 'streameval_source_up{instance="a",source="mqtt"}', values: 1x9 0x29 1x10}
      - {series: 'streameval_series_dropped{instance="a"}', values: 0x9 70x29 0x10}
    alert_rule_test:
      - {alertname: StreamevalDiskFull, eval_time: 9m, exp_alerts: []}
      - alertname: StreamevalDiskFull
        eval_time: 12m
        exp_alerts: &disk
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: a cannot write its journal.
              runbook: docs/runbook.md#streamevaldiskfull
      - {alertname: StreamevalDiskFull, eval_time: 39m, exp_alerts: *disk}
      - {alertname: StreamevalDiskFull, eval_time: 41m, exp_alerts: []}

      - {alertname: StreamevalSidecarDown, eval_time: 12m, exp_alerts: []}
      - alertname: StreamevalSidecarDown
        eval_time: 16m
        exp_alerts: &down
          - exp_labels: {job: streameval, instance: a, severity: critical}
            exp_annotations:
              summary: a does not answer, so its assets are missing from fleet figures.
              runbook: docs/runbook.md#streamevalsidecardown
      - {alertname: StreamevalSidecarDown, eval_time: 39m, exp_alerts: *down}
      - {alertname: StreamevalSidecarDown, eval_time: 41m, exp_alerts: []}

      - {alertname: StreamevalSourceDown, eval_time: 15m, exp_alerts: []}
      - alertname: StreamevalSourceDown
        eval_time: 21m
        exp_alerts: &source
          - exp_labels: {instance: a, source: mqtt, severity: warning}
            exp_annotations:
              summary: a cannot read its mqtt source.
              runbook: docs/runbook.md#streamevalsourcedown
      - {alertname: StreamevalSourceDown, eval_time: 39m, exp_alerts: *source}
      - {alertname: StreamevalSourceDown, eval_time: 41m, exp_alerts: []}

      - {alertname: StreamevalSeriesDropped, eval_time: 20m, exp_alerts: []}
      - alertname: StreamevalSeriesDropped
        eval_time: 26m
        exp_alerts: &dropped
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: a leaves 70 series out of each scrape.
              runbook: docs/runbook.md#streamevalseriesdropped
      - {alertname: StreamevalSeriesDropped, eval_time: 39m, exp_alerts: *dropped}
      - {alertname: StreamevalSeriesDropped, eval_time: 41m, exp_alerts: []}

  # The mean of the two recalls would be 0.79. Negatives rounded for each sidecar would be
  # 0 + 7, where the sum of 100 s and 2,150 s is 7.5 samples, and so 8.
  - name: fleet figures come from sums
    interval: 1m
    input_series:
      - {series: 'streameval_sample_seconds{instance="a"}', values: 300}
      - {series: 'streameval_sample_seconds{instance="b"}', values: 300}
      - {series: 'streameval_class_miss_cost{instance="a",class="any"}', values: 3}
      - {series: 'streameval_class_false_alarm_cost{instance="a",class="any"}', values: 1}
      - {series: 'streameval_class_true_positives{instance="a",model="m",window="1h",class="any"}', values: 1}
      - {series: 'streameval_class_true_positives{instance="b",model="m",window="1h",class="any"}', values: 4}
      - {series: 'streameval_class_false_negatives{instance="a",model="m",window="1h",class="any"}', values: 0}
      - {series: 'streameval_class_false_negatives{instance="b",model="m",window="1h",class="any"}', values: 3}
      - {series: 'streameval_class_false_positives{instance="a",model="m",window="1h",class="any"}', values: 3}
      - {series: 'streameval_class_false_positives{instance="b",model="m",window="1h",class="any"}', values: 0}
      - {series: 'streameval_class_healthy_seconds{instance="a",model="m",window="1h",class="any"}', values: 100}
      - {series: 'streameval_class_healthy_seconds{instance="b",model="m",window="1h",class="any"}', values: 2150}
      - {series: 'streameval_delay_seconds_bucket{instance="a",model="m",window="1h",le="1.0"}', values: 1}
      - {series: 'streameval_delay_seconds_bucket{instance="a",model="m",window="1h",le="3.0"}', values: 1}
      - {series: 'streameval_delay_seconds_bucket{instance="a",model="m",window="1h",le="+Inf"}', values: 1}
      - {series: 'streameval_delay_seconds_bucket{instance="b",model="m",window="1h",le="1.0"}', values: 0}
      - {series: 'streameval_delay_seconds_bucket{instance="b",model="m",window="1h",le="3.0"}', values: 4}
      - {series: 'streameval_delay_seconds_bucket{instance="b",model="m",window="1h",le="+Inf"}', values: 4}
    promql_expr_test:
      - {expr: 'sum(fleet:streameval_recall:ratio)', exp_samples: [{labels: '{}', value: 0.625}]}
      - {expr: 'sum(fleet:streameval_precision:ratio)', exp_samples: [{labels: '{}', value: 0.625}]}
      - {expr: 'sum(fleet:streameval_true_negatives:sum)', exp_samples: [{labels: '{}', value: 5}]}
      - {expr: 'sum(fleet:streameval_false_positive:ratio)', exp_samples: [{labels: '{}', value: 0.375}]}
      - {expr: 'sum(fleet:streameval_false_alarms:per_hour)', exp_samples: [{labels: '{}', value: 4.8}]}
      - {expr: 'sum(fleet:streameval_cost_score:ratio)', exp_samples: [{labels: '{}', value: 0.625}]}
      - {expr: 'sum(fleet:streameval_delay_seconds:p95)', exp_samples: [{labels: '{}', value: 2.875}]}
