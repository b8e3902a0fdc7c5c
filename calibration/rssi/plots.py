"""The report's pictures, as PNG."""

import io
import math
import warnings

import numpy as np
from matplotlib.figure import Figure

from noctule.calibration.rssi.checks import expected_errors
from noctule.calibration.rssi.fit import SiteFit
from noctule.calibration.rssi.path_loss import loss_db
from noctule.calibration.rssi.survey import group_means
from noctule.calibration.rssi.validation import Validation
from noctule.firmware_bridge.frames import Floats

COLOURS = "YlOrRd"
COLUMNS = 4
MAX_NAMES = 30  # more would hide the map
MAX_PANELS = 24  # the anchors that fit worst
MAX_LABEL = 24  # characters


def error_map(site: SiteFit, validation: Validation, misplaced: dict[str, Floats]) -> bytes:
    figure = Figure(figsize=(9, 7), layout="compressed")
    axes, errors_m = figure.add_subplot(xlabel="x, m", ylabel="y, m"), expected_errors(site)
    (west, south), (depth_m, width_m) = site.map.corner_m, np.multiply(errors_m.shape, site.map.cell_m)
    highest_m = float(np.quantile(errors_m, 0.95))
    extent = (west, west + width_m, south, south + depth_m)
    image = axes.imshow(errors_m, origin="lower", extent=extent, cmap=COLOURS, vmin=0, vmax=highest_m)
    figure.colorbar(image, label="error, m", extend="max")
    found_m, (x_m, y_m) = group_means(validation.filter.episode, validation.filter.error_m), validation.places_m.T
    label = "measured on a part left out"
    axes.scatter(x_m, y_m, c=found_m, cmap=COLOURS, vmin=0, vmax=highest_m, edgecolors="black", label=label)
    anchors_m = {name: law.position_m[:2] for name, law in site.settings.anchors.items() if law.position_m}
    axes.plot(*np.transpose(list(anchors_m.values())), "k^", label="anchor")
    for name, (x, y) in anchors_m.items():
        if len(anchors_m) <= MAX_NAMES or name in misplaced:
            axes.annotate(
                _short(name), (x, y), (0, 6), textcoords="offset points", ha="center", size=8, parse_math=False
            )
        if name in misplaced:
            axes.annotate("", tuple(misplaced[name]), (x, y), arrowprops={"arrowstyle": "->", "color": "blue", "lw": 2})
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return _png(figure)


def laws(site: SiteFit) -> bytes:
    fits = sorted(site.anchors, key=lambda fit: -fit.law.sigma_db)[:MAX_PANELS]
    columns, rows = min(COLUMNS, len(fits)), math.ceil(len(fits) / COLUMNS)
    height = 2.1 * rows + 0.4
    figure = Figure(figsize=(2.4 * columns + 0.6, height))
    figure.subplots_adjust(left=0.1, right=0.99, top=1 - 0.3 / height, bottom=0.6 / height, hspace=0.4, wspace=0.3)
    for panel, fit in enumerate(fits, 1):
        hearing, axes = fit.hearing, figure.add_subplot(rows, columns, panel)
        losses = loss_db(hearing.position_m, hearing.spots_m, site.settings.near_m)
        span = np.linspace(losses.min(), losses.max())
        axes.plot(10 ** (losses / 10), group_means(hearing.spot, hearing.dbm), ".", markersize=3)
        axes.plot(10 ** (span / 10), fit.law.dbm(span))
        axes.set_title(_short(hearing.name), size=9, y=1, parse_math=False)
        axes.locator_params(nbins=4)
    figure.supxlabel("distance, m")
    figure.supylabel("RSSI, dBm")
    return _png(figure)


def _short(name: str) -> str:
    return name if len(name) <= MAX_LABEL else f"…{name[-MAX_LABEL:]}"


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the report's table shows names that the font cannot
        figure.savefig(file, format="png", dpi=100, bbox_inches="tight" if len(figure.axes) <= 2 else None)
    return file.getvalue()
