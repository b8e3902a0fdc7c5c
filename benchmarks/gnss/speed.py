"""The time that a fix takes, beside release 0.1.0's."""

import subprocess

from benchmarks.gnss import real
from benchmarks.harness import duration, judged, race_release, released_python, table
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
            (f"Simulated noise, 1 Hz, the LSTM; 0.1.0 on `{each}`", slow, {"inference": {"runtime": each}})
            for each in runtimes
        ),
    ):
        rows = [(t, {field: getattr(fix, field) for field in FIELDS}) for t, fix in fixes[:FIXES]]
        yield name, (flags, rows)


def rows():
    named = dict(cases(shared_runtimes(released_python())))
    for name, before_s, now_s in race_release("gnss", named, ROUNDS):
        factor = before_s / now_s
        yield name, duration(before_s), duration(now_s), f"{factor:.2f}x", judged(f"{TARGET}x", factor >= TARGET)


def report():
    return f"""## Speed

CPU time for a fix in three dimensions, from `Fix` to `TrackTable`: the best of {ROUNDS} interleaved rounds of
{FIXES:,} fixes. The real fixes are smooth, so the LSTM rests. The release runs it on a runtime, and has a row for each.
Now it runs in a kernel.

{table(["Fixes", "Release 0.1.0", "Now", "Faster by", "Target"], rows())}"""
