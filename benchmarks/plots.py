"""One style for all plots: small SVG files with no background, whose colours suit light and dark pages."""

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from benchmarks.pages import PAGES

INK = "#787f88"
NOCTULE = {"color": "#2f81f7", "linewidth": 2.2, "zorder": 3}
LEARNED = {"color": "#d9730d"}
CLASSICAL = {"color": "#1f9d6b"}
BOUND = {"color": INK, "linestyle": "--", "zorder": 4}
RAW = {"color": INK, "linestyle": ":"}

matplotlib.rcParams.update(
    {
        **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), INK),
        "font.size": 11,
        "axes.titlesize": 11,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.color": INK,
        "grid.alpha": 0.2,
        "legend.frameon": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "noctule",  # ids are otherwise random
    }
)


def panels(count=1, height_in=3.4, **options):
    """New axes, side by side."""
    return Figure((8, height_in), layout="constrained").subplots(1, count, **options)


def logarithmic(axis, ticks=None, unit=""):
    """Makes an x or y axis logarithmic, with plain numbers."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    if ticks:
        axis.set_ticks(ticks)
    axis.set(major_formatter=StrMethodFormatter("{x:g}" + unit), minor_formatter=NullFormatter())


def image(axes, name, description):
    """Saves the figure with the legend of these axes, and returns its Markdown."""
    handles, labels = axes.get_legend_handles_labels()
    axes.figure.legend(handles, labels, loc="outside upper center", ncols=len(labels) if len(labels) < 5 else 3)
    (PAGES / "plots").mkdir(exist_ok=True)
    axes.figure.savefig(PAGES / f"plots/{name}.svg", transparent=True, metadata={"Date": None, "Creator": None})
    return f"![{description}](plots/{name}.svg)"
