"""Prometheus recording rules."""

from deploy.generate.queries import Figures

_LOST = ("records_rejected", "records_past_horizon", "sequence_gaps")


def recording_rules() -> dict[str, object]:
    fleet = Figures(by="model, window")
    counts = ("true_positives", "false_negatives", "false_positives", "healthy_seconds")
    lost = "|".join(_LOST)
    rules = {
        **{f"fleet:streameval_{name}:sum": fleet.count(name) for name in counts},
        "fleet:streameval_true_negatives:sum": fleet.true_negatives(),
        "fleet:streameval_recall:ratio": fleet.recall(),
        "fleet:streameval_precision:ratio": fleet.precision(),
        "fleet:streameval_false_positive:ratio": fleet.fpr(),
        "fleet:streameval_false_alarms:per_hour": fleet.false_alarms_per_hour(),
        "fleet:streameval_cost_score:ratio": fleet.cost_score(),
        "fleet:streameval_delay_seconds:median": fleet.delay(0.5),
        "fleet:streameval_delay_seconds:p95": fleet.delay(0.95),
        # A reason's series starts at its first rejection, which increase() alone would not see.
        "instance:streameval_records_lost:total": (
            f'sum without (reason) ({{__name__=~"streameval_({lost})_total"}})'
        ),
    }
    recorded = [{"record": name, "expr": expression} for name, expression in rules.items()]
    return {"groups": [{"name": "streameval-fleet", "rules": recorded}]}
