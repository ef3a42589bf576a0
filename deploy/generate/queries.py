"""PromQL for figures over any set of sidecars: counts and buckets are summed, then divided."""

from dataclasses import dataclass

from streameval.core.confidence.intervals import Z

_SIGNS = {"low": "-", "high": "+"}


def selector(*matchers: str) -> str:
    given = ", ".join(matcher for matcher in matchers if matcher)
    return f"{{{given}}}" if given else ""


@dataclass(frozen=True)
class Figures:
    """One result for each value of the labels `by`. The other fields are label matchers."""

    by: str
    instance: str = ""
    model: str = ""
    window: str = ""
    cls: str = ""

    def _series(self, name: str) -> str:
        matchers = selector(self.instance, self.model, self.window, self.cls)
        return f"streameval_class_{name}{matchers}"

    def _sum(self, series: str) -> str:
        return f"sum by ({self.by}) ({series})"

    def _by_class(self, series: str) -> str:
        return f"sum by ({self.by}, class) ({series})"

    def count(self, name: str) -> str:
        return self._sum(self._series(name))

    def _class_true_negatives(self) -> str:
        # Rounded for each class after the sum, as a replay does. The small addition keeps a sum
        # that is exactly a half from falling short of it in floating point.
        sample = f"streameval_sample_seconds{selector(self.instance)}"
        healthy = self._series("healthy_seconds")
        samples = self._by_class(
            f"{healthy} / ignoring (model, window, class) group_left () {sample}"
        )
        false_positives = self._by_class(self._series("false_positives"))
        return f"clamp_min(round({samples} + 1e-9) - {false_positives}, 0)"

    def true_negatives(self) -> str:
        return self._sum(self._class_true_negatives())

    def faults(self) -> str:
        return f"({self.count('true_positives')} + {self.count('false_negatives')})"

    def recall(self) -> str:
        return f"{self.count('true_positives')} / {self.faults()}"

    def recall_bound(self, bound: str) -> str:
        """Wilson's, as in a summary."""
        hits, misses = self.count("true_positives"), self.count("false_negatives")
        margin = f"{Z:.8f} * sqrt({hits} * {misses} / {self.faults()} + {Z * Z / 4:.8f})"
        middle, scale = f"{hits} + {Z * Z / 2:.8f}", f"({self.faults()} + {Z * Z:.8f})"
        return f"clamp(({middle} {_SIGNS[bound]} {margin}) / {scale}, 0, 1)"

    def precision(self) -> str:
        detected = self.count("true_positives")
        return f"{detected} / ({detected} + {self.count('false_positives')})"

    def fpr(self) -> str:
        false_positives = self.count("false_positives")
        return f"{false_positives} / ({false_positives} + {self.true_negatives()})"

    def false_alarms_per_hour(self) -> str:
        return f"3600 * {self.count('false_positives')} / ({self.count('healthy_seconds')} > 0)"

    def false_alarms_bound(self, bound: str) -> str:
        """Byar's approximation of a summary's exact bound, for which PromQL has no function."""
        n = f"({self.count('false_positives')} + {int(bound == 'high')})"
        root = f"clamp_min(1 - 1 / (9 * {n}) {_SIGNS[bound]} {Z:.8f} / (3 * sqrt({n})), 0)"
        return f"3600 * {n} * {root} ^ 3 / ({self.count('healthy_seconds')} > 0)"

    def _priced(self, by_class: str, cost: str) -> str:
        price = f"max by (class) (streameval_class_{cost}_cost{selector(self.instance)})"
        return self._sum(f"({by_class}) * on (class) group_left () {price}")

    def _costs(self) -> tuple[str, str, str, str]:
        """TP and FN at the cost of a miss; FP and TN at that of a false alarm."""
        return (
            self._priced(self._series("true_positives"), "miss"),
            self._priced(self._series("false_negatives"), "miss"),
            self._priced(self._series("false_positives"), "false_alarm"),
            self._priced(self._class_true_negatives(), "false_alarm"),
        )

    def cost_score(self) -> str:
        tp, fn, fp, tn = self._costs()
        return f"({tp} + {tn}) / ({tp} + {fn} + {fp} + {tn})"

    def cost_score_never(self) -> str:
        tp, fn, fp, tn = self._costs()
        return f"({fp} + {tn}) / ({tp} + {fn} + {fp} + {tn})"

    def delay(self, quantile: float) -> str:
        """Over all classes, and only as exact as the buckets."""
        buckets = (
            f"streameval_delay_seconds_bucket{selector(self.instance, self.model, self.window)}"
        )
        return f"histogram_quantile({quantile}, sum by ({self.by}, le) ({buckets}))"


def top_ten(figure: str) -> str:
    return f"sort_desc(topk(10, {figure}))"


def defined(figure: str) -> str:
    """Drops NaN, so that an undefined figure is no data and never the best or worst of ten."""
    return f"({figure}) >= 0"
