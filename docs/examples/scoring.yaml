# For `streameval rank` on traces. Every metric here is defined for any model, even a silent one.
scoring:
  aggregation:
    levels: [task, suite]
    weights: {scheme: uniform}
    metrics:
      include: [events.f1, events.recall, events.fpr]
      directions: {events.f1: max, events.recall: max, events.fpr: min}
      weights: {events.f1: 2, events.recall: 1, events.fpr: 1}
      combine: weighted_mean
  normalization:
    # Between fixed anchors, a model's score does not move when another joins the field.
    scheme: minmax
    params:
      minmax: {min_ref: anchors, max_ref: anchors}
      fixed_anchor:
        anchors: [perfect, useless]
        anchor_scores:
          perfect: {events.f1: 1, events.recall: 1, events.fpr: 0}
          useless: {events.f1: 0, events.recall: 0, events.fpr: 1}
  ranking:
    objective: score_norm
    tie_break: [-false_alarms_per_hour, model_id]
    buckets: {gold: top20%, silver: top40%, bronze: top60%}
  stability:
    gating:
      require_ci: true
      min_runs: 3
      significance: {method: bootstrap, B: 10000, alpha: 0.05, correction: Holm-Bonferroni}
  audit:
    export: [ranking/leaderboard.csv, ranking/score_breakdown.json]
metrology: {units: SI, check_dim: true}
