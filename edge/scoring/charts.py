"""Line charts as SVG, in units that are about a phone's pixels."""

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape

import numpy as np

from noctule.edge.scoring.alignment import Extent
from noctule.firmware_bridge.frames import Floats

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 360, 46, 12, 22, 38
TICKS = 5
LABEL_CHARACTERS = 18

Lines = Mapping[str, Floats]  # (N, 2) by CSS class. A row of NaN lifts the pen


def chart(lines: Lines, x_title: str, y_title: str, whole: bool = False) -> str:
    """Upwards from zero. `whole` asks for whole numbers on that axis."""
    extent = _extent(lines).add(np.array([[np.nan, 0.0], [np.nan, 1.0 if whole else 1e-3]]))
    extent.high += (1e-3, 0.05 * extent.high[1])
    return _svg(lines, extent, 210, (x_title, y_title), (), 1.0 if whole else 0.0)


def plan(lines: Lines, labels: Sequence[tuple[str, Floats]]) -> str:
    """Seen from above, with one scale on both axes."""
    extent, width = _extent(lines), WIDTH - LEFT - RIGHT
    sizes_m = np.maximum(1.12 * (extent.high - extent.low), 1.0)
    height = float(np.clip(width * sizes_m[1] / sizes_m[0], width / 2, 1.2 * width))
    half_m = np.array([width, height]) / 2 * max(sizes_m[0] / width, sizes_m[1] / height)
    middle_m = (extent.low + extent.high) / 2
    extent.low, extent.high = middle_m - half_m, middle_m + half_m
    return _svg(lines, extent, height + TOP + BOTTOM, ("x, m", "y, m"), labels)


def _extent(lines: Lines) -> Extent:
    extent = Extent(2).add(np.vstack([each[np.isfinite(each).all(axis=1)] for each in lines.values()]))
    return extent or extent.add(np.zeros((1, 2)))


def _svg(
    lines: Lines,
    extent: Extent,
    height: float,
    titles: tuple[str, str],
    labels: Sequence[tuple[str, Floats]],
    least_y_step: float = 0.0,
) -> str:
    right, bottom = WIDTH - RIGHT, height - BOTTOM
    scale = np.array([right - LEFT, TOP - bottom]) / (extent.high - extent.low)

    def placed(points: Floats | list[float]) -> Floats:
        return np.asarray((points - extent.low) * scale + (LEFT, bottom))

    parts = []
    for value, text in _ticks(extent.low[0], extent.high[0]):
        x = placed([value, 0])[0]
        parts.append(f'<path class="grid" d="M{x:.1f} {TOP}V{bottom:.1f}"/>' + _text(x, bottom + 16, text, "middle"))
    for value, text in _ticks(extent.low[1], extent.high[1], least_y_step):
        y = placed([0, value])[1]
        parts.append(f'<path class="grid" d="M{LEFT} {y:.1f}H{right}"/>' + _text(LEFT - 5, y + 4, text, "end"))
    parts += [_text((LEFT + right) / 2, height - 4, titles[0], "middle"), _text(2, 13, titles[1], "start")]
    parts += [f'<path class="line {name}" d="{"".join(_strokes(placed(each)))}"/>' for name, each in lines.items()]
    for name, point in labels:
        x, y = placed(point)
        short = name if len(name) <= LABEL_CHARACTERS else name[: LABEL_CHARACTERS - 1] + "…"
        parts.append(_text(x, y - 6, short, "start" if x < WIDTH / 2 else "end", "name"))
    label = escape(" against ".join(reversed(titles)))
    return f'<svg viewBox="0 0 {WIDTH} {height:.0f}" role="img" aria-label="{label}">{"".join(parts)}</svg>'


def _ticks(low: float, high: float, least_step: float = 0.0) -> Iterator[tuple[float, str]]:
    rough = max((high - low) / TICKS, least_step)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(each * power for each in (1, 2, 5, 10) if each * power >= rough)
    for count in range(math.ceil(low / step), math.floor(high / step) + 1):
        value = count * step
        yield value, f"{value / 1000:.6g}k" if step >= 1000 and count else f"{value:.7g}"


def _strokes(points: Floats) -> Iterator[str]:
    last = None
    for x, y in points.round(1).tolist():
        if not math.isfinite(x + y):
            last = None
        elif (x, y) != last:
            yield f"L{x:g} {y:g}" if last else f"M{x:g} {y:g}h0"  # a lone point shows as a dot
            last = x, y


def _text(x: float, y: float, text: str, anchor: str, kind: str = "") -> str:
    return f'<text class="{kind}" x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
