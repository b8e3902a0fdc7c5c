"""What runs on the node, and the ground station at its other end.

The names below load on first use, so that a command pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from noctule.edge.config import load_settings
    from noctule.edge.core.tracks import Forecasts, TrackTable
    from noctule.edge.dsp.isvmd import isvmd
    from noctule.edge.dsp.ranging import beat_ranges
    from noctule.edge.forecasting.forecaster import Forecaster
    from noctule.edge.link.base import Link
    from noctule.edge.node import Node
    from noctule.edge.pipeline import Pipeline
    from noctule.edge.readers.inputs import read_inputs
    from noctule.edge.stages import ForecastStage, Source
    from noctule.edge.tracking.tracker import Tracker
    from noctule.firmware_bridge.errors import NoctuleError

__all__ = [
    "ForecastStage",
    "Forecaster",
    "Forecasts",
    "Link",
    "NoctuleError",
    "Node",
    "Pipeline",
    "Source",
    "TrackTable",
    "Tracker",
    "beat_ranges",
    "isvmd",
    "load_settings",
    "read_inputs",
]

_HOMES = {
    "ForecastStage": "edge.stages",
    "Forecasts": "edge.core.tracks",
    "Link": "edge.link.base",
    "Node": "edge.node",
    "Source": "edge.stages",
    "TrackTable": "edge.core.tracks",
    "Forecaster": "edge.forecasting.forecaster",
    "NoctuleError": "firmware_bridge.errors",
    "Pipeline": "edge.pipeline",
    "Tracker": "edge.tracking.tracker",
    "beat_ranges": "edge.dsp.ranging",
    "isvmd": "edge.dsp.isvmd",
    "load_settings": "edge.config",
    "read_inputs": "edge.readers.inputs",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"noctule.{_HOMES[name]}"), name)
    return value
