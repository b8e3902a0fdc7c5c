"""Times a stage in whichever Noctule runs this file: one round for each line of its input, which names the case.

Each stage imports what it needs, as the two versions keep their modules in different places.
"""

import pickle
import sys
import time
from pathlib import Path


def gnss(case):
    """The stage's step, its frames, and how many of them it takes to warm up."""
    from noctule.edge.config import load_settings
    from noctule.firmware_bridge.frames import Fix

    try:
        from noctule.edge.gnss.source import GnssSource
        from noctule.edge.pose.extrinsics import Extrinsics
    except ImportError:  # release 0.1.0
        from noctule.edge.pose.placement import Placement as Extrinsics
        from noctule.edge.sources.gnss import GnssSource

    flags, rows = case
    settings, fixes = load_settings(flags=flags), [(t, Fix(**fields)) for t, fields in rows]
    return GnssSource(settings, Extrinsics(settings.pose, settings.mount)).step, fixes, 30  # until a network is loaded


def forecaster(case):
    from noctule.edge.forecasting.settings import ForecastSettings

    try:
        from noctule.edge.core.tracks import TrackTable
        from noctule.edge.forecasting.forecaster import make_forecaster
    except ImportError:  # release 0.1.0
        from noctule.edge.forecasting.forecaster import TrackForecaster as make_forecaster
        from noctule.edge.tracks import TrackTable

    tables = [(t, TrackTable(*columns)) for t, columns in case]
    return make_forecaster(ForecastSettings()).step, tables, 100  # until forecasts fall due, so that the ELM learns


stage, cases = {"gnss": gnss, "forecaster": forecaster}[sys.argv[1]], pickle.loads(Path(sys.argv[2]).read_bytes())
for line in sys.stdin:
    step, frames, warming = stage(cases[line.strip()])
    for t, frame in frames[:warming]:
        step(t, frame)
    started_s = time.process_time()
    for t, frame in frames[warming:]:
        step(t, frame)
    print((time.process_time() - started_s) / (len(frames) - warming), flush=True)
