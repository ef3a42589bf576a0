"""The measures of a study, by model and asset, each beside what chance would have got."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from streameval.analysis.measuring.catalogue import (
    Chosen,
    Values,
    described,
)
from streameval.analysis.measuring.mean_curves import mean_curves
from streameval.analysis.measuring.measured import BASELINES, Measured
from streameval.analysis.measuring.series import DROPPED, Series, SeriesReader
from streameval.analysis.outputs import at_path
from streameval.analysis.study import Study
from streameval.records import ANY
from streameval.replay.progress import progress_bar


def scoreboard(
    study: Study,
    models: Sequence[str],
    chosen: Chosen,
    *,
    seed: int = 0,
    optimise: bool = False,
    curves: bool = False,
    progress: bool = False,
) -> Values:
    """The content of `streameval measure --json`. With `curves`, each model has those too."""
    reader, blocks, warnings, done = SeriesReader(study, models), {}, [], 0
    total = sum(len(study.streams(model)) for model in models) * (1 + len(BASELINES)) * len(chosen)
    with progress_bar("Measuring", total, progress) as show:

        def tick() -> None:
            nonlocal done
            show(done := done + 1)

        for model in models:
            if not (corpus := list(reader.series(model))):
                warnings.append(f"{model} has no frames here, and the measures need its scores.")
                continue
            block = blocks[model] = _model(
                reader, corpus, Measured(corpus, chosen, seed, optimise, tick)
            )
            if curves:
                block["curves"] = mean_curves(corpus)
                block["baselines"]["random"]["curves"] = mean_curves(
                    s.shuffled(seed) for s in corpus
                )
            warnings += [f"{model}: {text}" for text in _cautions(block, chosen)]
            if any(stream.points[1:] for _, stream in study.streams(model)):
                warnings.append(
                    f"{model}: its `operating_point` records do not apply here. Frames fire at the "
                    "settings' threshold throughout."
                )
    seen = {tuple((n, a["frames"]) for n, a in b["assets"].items()) for b in blocks.values()}
    if len(seen) > 1:
        warnings.append(
            "The models have different frames or assets, so their figures are not like for like."
        )
    return {
        "measures": described(chosen, optimise),
        "seed": seed,
        "models": blocks,
        "warnings": warnings,
    }


def description(entry: Values) -> str:
    """A sentence or two on an entry of `described`."""
    given = "".join(f", {key} = {str(value).lower()}" for key, value in entry["parameters"].items())
    return f"Variant: {entry['variant']}{given}. Over assets: {entry['over_assets']}."


def frames_text(block: Values) -> str:
    """What a model's figures rest on."""
    dropped = [f"{count:,} {DROPPED[why]}" for why, count in block["dropped"].items() if count]
    point = "each stream's own threshold"
    if block["threshold"] is not None:
        point = f"score {'>=' if block['direction'] == 'above' else '<='} {block['threshold']:.10g}"
    return (
        f"{block['frames']:,} frames in {block['series']:,} series "
        f"({block['series_without_fault']:,} without a fault), {block['faulty_frames']:,} faulty, "
        f"{block['firing_frames']:,} firing at {point}. Dropped: {', '.join(dropped) or 'none'}."
    )


def beside_baselines(block: Values, name: str, path: str) -> list[float | None]:
    """A figure of a model or an asset, and then that of each baseline."""
    return [at_path(each[name], path) for each in (block, *block["baselines"].values())]


def no_better_than_random(better: str, own: float | None, random: float | None) -> bool:
    if own is None or random is None:
        return False
    return own <= random if better == "max" else own >= random


def _model(reader: SeriesReader, corpus: list[Series], measured: Measured) -> Values:
    def block(part: list[Series], alone: bool) -> Values:
        points = {(series.sign * series.threshold, series.sign) for series in part}
        threshold, sign = points.pop() if len(points) == 1 else (None, 0)
        return {
            "threshold": threshold,
            "direction": {1: "above", -1: "below"}.get(sign),
            "series": sum(len(series.t) > 0 for series in part),
            "series_without_fault": sum(len(s.t) > 0 and not s.faulty.any() for s in part),
            "frames": sum(len(series.t) for series in part),
            "faulty_frames": sum(int(series.faulty.sum()) for series in part),
            "firing_frames": sum(int(series.alarms.sum()) for series in part),
            "dropped": {why: sum(reader.dropped[s.stream][why] for s in part) for why in DROPPED},
            **measured.over(part, alone=alone),
        }

    assets = {}
    for asset, streams in groupby(corpus, lambda series: series.stream.asset):
        own = list(streams)
        assets[asset] = block(own, True)
        if any(series.stream.cls != ANY for series in own):
            assets[asset]["classes"] = {series.stream.cls: block([series], True) for series in own}
    frameless = reader.frameless_faults[corpus[0].stream.model]
    return block(corpus, False) | {"faults_without_frames": frameless, "assets": assets}


def _cautions(block: Values, chosen: Chosen) -> Iterator[str]:
    if count := block["faults_without_frames"]:
        yield (
            f"{count:,} fault(s) hold no frame, so no measure counts them as missed. The model was "
            "out, or they are shorter than a step; give an onset alone an `assumed_duration`."
        )
    if not block["faulty_frames"]:
        yield "no frame lies in a fault, so most figures are undefined."
    for name in chosen:
        for key, count in block[name].get("undefined", {}).items():
            if block[name][key] is not None:
                yield (
                    f"{name}.{key} is undefined in {count:,} of {block[name]['averaged']:,} series "
                    "with a fault, and is the mean of the others."
                )
