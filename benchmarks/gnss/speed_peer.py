"""Times the fixes in whichever Noctule runs this file: one round for each line of its input, which names the case."""

import pickle
import sys
import time
from pathlib import Path

from noctule.edge.config import load_settings
from noctule.firmware_bridge.frames import Fix

try:
    from noctule.edge.gnss.source import GnssSource
    from noctule.edge.pose.extrinsics import Extrinsics
except ImportError:  # release 0.1.0
    from noctule.edge.pose.placement import Placement as Extrinsics
    from noctule.edge.sources.gnss import GnssSource

WARMING_FIXES = 30  # by which a network has been loaded

cases = pickle.loads(Path(sys.argv[1]).read_bytes())
for line in sys.stdin:
    flags, rows = cases[line.strip()]
    settings, fixes = load_settings(flags=flags), [(t, Fix(**fields)) for t, fields in rows]
    step = GnssSource(settings, Extrinsics(settings.pose, settings.mount)).step
    for t, fix in fixes[:WARMING_FIXES]:
        step(t, fix)
    started_s = time.process_time()
    for t, fix in fixes[WARMING_FIXES:]:
        step(t, fix)
    print((time.process_time() - started_s) / (len(fixes) - WARMING_FIXES), flush=True)
