"""Times the node's forecaster in whichever Noctule runs this file: one round for each line, which names the case."""

import pickle
import sys
import time
from pathlib import Path

try:
    from noctule.edge.core.tracks import TrackTable
    from noctule.edge.forecasting.forecaster import make_forecaster
except ImportError:  # release 0.1.0
    from noctule.edge.forecasting.forecaster import TrackForecaster as make_forecaster
    from noctule.edge.tracks import TrackTable
from noctule.edge.forecasting.settings import ForecastSettings

WARMING_FRAMES = 100  # by which forecasts fall due, so that the ELM learns

cases = pickle.loads(Path(sys.argv[1]).read_bytes())
for line in sys.stdin:
    frames = [(t, TrackTable(*columns)) for t, columns in cases[line.strip()]]
    step = make_forecaster(ForecastSettings()).step
    for t, table in frames[:WARMING_FRAMES]:
        step(t, table)
    started_s = time.process_time()
    for t, table in frames[WARMING_FRAMES:]:
        step(t, table)
    print((time.process_time() - started_s) / (len(frames) - WARMING_FRAMES), flush=True)
