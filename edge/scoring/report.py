"""A score as one HTML page, which runs no script and loads nothing."""

import math
from collections.abc import Iterable, Iterator, Mapping
from html import escape

import numpy as np

from noctule.edge.scoring import charts
from noctule.edge.scoring.evaluation import Evaluation
from noctule.edge.scoring.history import MAX_PLACES
from noctule.edge.scoring.results import Score
from noctule.edge.scoring.truth import Truth
from noctule.firmware_bridge.frames import Floats

MAX_LABELS = 12

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { max-width: 66rem; margin: 0 auto; padding: .8rem; color: #000; background: #fff;
  font: 16px/1.35 system-ui, sans-serif; font-variant-numeric: tabular-nums; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 1.4rem; }
h2 { margin: 0 0 .3rem; font-size: 1.1rem; }
main { columns: 22rem 2; column-gap: 2.5rem; }
section { break-inside: avoid; padding-bottom: 1.4rem; }
table { width: 100%; border-collapse: collapse; overflow-wrap: normal; }
th, td { padding: .25rem .3rem; border-bottom: 1px solid #bbb; text-align: right; }
th { font-weight: 400; }
th:first-child { text-align: left; }
td { font-weight: 600; white-space: nowrap; }
thead { font-size: .85rem; }
.note { padding: .4rem .7rem; border-left: 4px solid #c44500; background: #fff3e8; }
svg { display: block; width: 100%; font-size: 13px; }
.grid { stroke: #ddd; }
.line { fill: none; stroke: currentColor; stroke-width: 1.5; stroke-linecap: round; stroke-linejoin: round; }
.unseen { stroke: none; }
.truth { color: #aaa; stroke-width: 5; }
.good { color: #0060b0; }
.bad { color: #c44500; }
.plain { color: #000; }
.line.plain { stroke-dasharray: 4 4; }
.name { font-weight: 600; stroke: #fff; stroke-width: 3; paint-order: stroke; }
.key { display: inline-block; margin-right: 1rem; font-size: .9rem; }
.key i { display: inline-block; width: 1.3rem; margin-right: .3rem; border-top: 3px solid; vertical-align: middle; }
.key i.truth { border-top-width: 6px; }
.key i.plain { border-top: 2px dashed; }
</style>
"""


def report(evaluation: Evaluation, data_name: str, truth_name: str) -> str:
    score = evaluation.score
    about = (
        f"Against {truth_name}: {score.frames} frames over {score.seconds:.1f}\xa0s are scored, and "
        f"{score.unscored_frames} are not. Sensor: {evaluation.sensor}. A track matches within {score.match_m:g}\xa0m."
    )
    notes = "".join(f'<p class="note">{escape(note[0].upper() + note[1:])}.</p>' for note in evaluation.notes)
    sections = "\n".join(f"<section><h2>{title}</h2>{body}</section>" for title, body in _sections(evaluation))
    title = f"Score of {escape(data_name)}"
    return f"{_HEAD}<title>{title}</title>\n<h1>{title}</h1>\n<p>{escape(about)}</p>{notes}\n<main>{sections}</main>\n"


def _sections(evaluation: Evaluation) -> Iterator[tuple[str, str]]:
    score, history = evaluation.score, evaluation.history
    times_s, counts, errors_m = history.over_time()
    yield "Figures", _table((), _figures(score))

    true_m, labels = _true_paths(evaluation.truth, times_s.min(), times_s.max())
    paths = {"truth": true_m, "bad": history.paths(matched=False), "good": history.paths(matched=True)}
    yield "Paths", _key(truth="Truth", good="Matched track", bad="False track") + charts.plan(paths, labels)

    def over_time(lines: Mapping[str, Floats], title: str, whole: bool = False) -> str:
        elapsed_s = times_s - times_s.min()
        ends = {"unseen": np.array([[0, 0], [np.nan, 0], [elapsed_s.max(), 0]])}  # so that all charts share one axis
        series = {name: np.column_stack([elapsed_s, values]) for name, values in lines.items()}
        return charts.chart(ends | series, "Time from the first frame, s", title, whole)

    targets, tracks, matched = counts.T
    count_chart = over_time({"truth": targets, "good": tracks}, "Count", whole=True)
    yield "Targets and tracks", _key(truth="Targets", good="Tracks") + count_chart
    wrong_chart = over_time({"bad": tracks - matched, "plain": targets - matched}, "Count", whole=True)
    yield "Missed and false", _key(plain="Missed targets", bad="False tracks") + wrong_chart
    yield "Position error", over_time({"good": errors_m}, "Mean error, m")
    if score.forecast:
        yield "Forecast error", _forecasts(score)


def _figures(score: Score) -> list[tuple[str, str]]:
    position = score.position
    return [
        ("GOSPA", _number(score.gospa_m, " m")),
        ("Missed targets a frame", _number(score.missed_per_frame)),
        ("False tracks a frame", _number(score.false_per_frame)),
        ("Frames with the right count", _share(score.right_count_share)),
        ("Targets tracked", f"{score.targets_tracked} of {score.targets}"),
        ("Tracks that are mostly false", f"{score.false_tracks} of {score.tracks}"),
        ("Id changes", str(score.id_changes)),
        ("Position error, mean", _number(position.mean_m, " m")),
        ("Position error, 95th percentile", _number(position.p95_m, " m")),
        ("Truth in the 95% region", _share(position.in_95_region)),
    ]


def _forecasts(score: Score) -> str:
    steps = np.array(
        [[each.ahead_s, each.mean_m, each.straight_line_m, each.holding_still_m] for each in score.forecast]
    )
    lines = {"truth": steps[:, [0, 3]], "plain": steps[:, [0, 2]], "good": steps[:, [0, 1]]}
    key = _key(good="Forecast", plain="Straight line", truth="Holding still")
    header = ("Ahead, s", "Forecast, m", "Straight line, m", "Holding still, m", "In the region")
    rows = [(*map(_number, step), _share(each.in_95_region)) for step, each in zip(steps, score.forecast, strict=True)]
    return key + charts.chart(lines, "Time ahead, s", "Mean error, m") + _table(header, rows)


def _true_paths(truth: Truth, first_s: float, last_s: float) -> tuple[Floats, list[tuple[str, Floats]]]:
    """While the data ran, with each target's name and first place if there are few."""
    paths, labels = [np.empty((0, 2))], []
    stride = np.count_nonzero((truth.times_s >= first_s) & (truth.times_s <= last_s)) // MAX_PLACES + 1
    for target, name in enumerate(truth.names):
        times_s = np.unique(truth.times_s[truth.rows_of(target)].clip(first_s, last_s))[::stride]
        times_s = np.sort(np.append(times_s, (times_s[1:] + times_s[:-1]) / 2))  # which finds the gaps
        places_m = truth.places(np.full(len(times_s), target), times_s)[:, :2]
        paths += [places_m, np.full((1, 2), np.nan)]
        labels += [(name, place_m) for place_m in places_m[~np.isnan(places_m[:, 0])][:1] if name]
    return np.vstack(paths), labels if len(labels) <= MAX_LABELS else []


def _table(header: Iterable[str], rows: Iterable[tuple[str, ...]]) -> str:
    head = "".join(f"<th>{cell}</th>" for cell in header)
    body = "".join(f"<tr><th>{first}</th>{''.join(f'<td>{cell}</td>' for cell in rest)}</tr>" for first, *rest in rows)
    return f"<table><thead><tr>{head}</tr></thead>{body}</table>"


def _key(**names: str) -> str:
    return "".join(f'<span class="key"><i class="{kind}"></i>{name}</span>' for kind, name in names.items())


def _number(value: float, unit: str = "") -> str:
    return "none" if math.isnan(value) else f"{value:.0f}{unit}" if value >= 100 else f"{round(value, 3):.3g}{unit}"


def _share(value: float) -> str:
    return "none" if math.isnan(value) else f"{value:.0%}"
