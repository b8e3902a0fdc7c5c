"""The time that a fix takes, beside release 0.1.0's."""

import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.gnss import real
from benchmarks.harness import duration, judged, table
from noctule.edge.inference.runtimes import RUNTIMES
from noctule.edge.sim.gnss import drive

FIXES, ROUNDS, TARGET = 1000, 9, 3
FIELDS = "lat", "lon", "alt", "quality", "hdop", "utc_s", "speed_mps", "course_deg"


def shared_runtimes(released):
    """Those that both versions have."""
    for name in ("litert", "onnxruntime"):
        check = [released, "-c", f"import importlib.util as u; exit(not u.find_spec({RUNTIMES[name].package!r}))"]
        if RUNTIMES[name].installed and subprocess.run(check).returncode == 0:
            yield name


def cases(runtimes):
    slow, fast = ([moment[:2] for moment in drive(FIXES / rate_hz, rate_hz=rate_hz)] for rate_hz in (1, 10))
    for name, fixes, flags in (
        ("Real car, 10 Hz", real.read(real.CAR), {}),
        ("Real car, 1 Hz", real.read(real.F9K), {}),
        ("Simulated noise, 10 Hz", fast, {}),
        ("Simulated noise, 1 Hz, `network = false`", slow, {"gnss": {"network": False}}),
        *(
            (f"Simulated noise, 1 Hz, the LSTM on `{each}`", slow, {"inference": {"runtime": each}})
            for each in runtimes
        ),
    ):
        rows = [(t, {field: getattr(fix, field) for field in FIELDS}) for t, fix in fixes[:FIXES]]
        yield name, (flags, rows)


def one_round(process, name):
    print(name, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def rows(released):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        path, named = Path(folder, "cases"), dict(cases(shared_runtimes(released)))
        path.write_bytes(pickle.dumps(named))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        commands = (
            [python, "-I", Path(__file__).with_name("speed_peer.py"), path] for python in (released, sys.executable)
        )
        both = [stack.enter_context(subprocess.Popen(command, **pipes)) for command in commands]
        for name in named:
            before_s, now_s = np.min([[one_round(each, name) for each in both] for _ in range(ROUNDS)], axis=0)
            factor = before_s / now_s
            yield name, duration(before_s), duration(now_s), f"{factor:.2f}x", judged(f"{TARGET}x", factor >= TARGET)


def report():
    released = os.environ.get("NOCTULE_RELEASED")
    assert released, "set NOCTULE_RELEASED to the Python of an environment that has Noctule 0.1.0"
    return f"""## Speed

CPU time for a fix in three dimensions, from `Fix` to `TrackTable`: the best of {ROUNDS} interleaved rounds of
{FIXES:,} fixes. The real fixes are smooth, so the LSTM rests. Where it runs, it has a row for each runtime that
both versions have.

{table(["Fixes", "Release 0.1.0", "Now", "Faster by", "Target"], rows(released))}"""
