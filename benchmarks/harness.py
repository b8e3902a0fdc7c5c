"""Timing and tables, shared by all topics."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
import timeit
from contextlib import ExitStack
from pathlib import Path

NOCTULE = Path(sys.executable).with_name("noctule")
RECORDINGS = Path(os.environ.get("NOCTULE_RECORDINGS", Path(__file__).parents[2] / "shared/data"))


def released_python():
    assert "NOCTULE_RELEASED" in os.environ, "set NOCTULE_RELEASED to the Python of an environment with Noctule 0.1.0"
    return Path(os.environ["NOCTULE_RELEASED"])


def race(contenders, rounds=7, round_s=0.05):
    """CPU seconds a call for each named function: the best of interleaved rounds, so that ratios hold under load."""
    timers = {name: timeit.Timer(call, timer=time.process_time) for name, call in contenders.items()}
    calls = dict.fromkeys(timers, 1)
    for name, timer in timers.items():
        timer.timeit(1)
        while timer.timeit(calls[name]) < round_s:
            calls[name] *= 2
    samples = [{name: timer.timeit(calls[name]) / calls[name] for name, timer in timers.items()} for _ in range(rounds)]
    return {name: min(sample[name] for sample in samples) for name in timers}


def race_release(stage, cases, rounds=9):
    """For each case, its name and the least seconds of a stage's step under release 0.1.0 and now, in turns."""

    def one_round(process, name):
        print(name, file=process.stdin, flush=True)
        return float(process.stdout.readline())

    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        (path := Path(folder, "cases")).write_bytes(pickle.dumps(cases))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        script = Path(__file__).with_name("release_peer.py")
        commands = ([python, "-I", script, stage, path] for python in (released_python(), sys.executable))
        both = [stack.enter_context(subprocess.Popen(command, **pipes)) for command in commands]
        for name in cases:
            samples = [[one_round(each, name) for each in both] for _ in range(rounds)]
            yield name, *map(min, zip(*samples, strict=True))


def duration(seconds):
    seconds = float(f"{seconds:.3g}")
    scale, unit = next(((s, u) for s, u in ((1, "s"), (1e-3, "ms")) if seconds >= s), (1e-6, "µs"))
    return f"{seconds / scale:.3g} {unit}"


def judged(target, is_met):
    return f"{target}: {'met' if is_met else '**missed**'}"


def table(header, rows):
    """A Markdown table."""
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows))
