"""Satellite fixes: the stacked LSTM paper's tracks, other simulated motion, real logs and speed."""

from benchmarks.gnss import paper, real, speed, varied

TITLE = """# Satellite fixes

The front page has [the stacked LSTM paper's tracks](README.md#the-stacked-lstm-gps-under-1f-noise)."""


def report():
    return "\n\n".join([TITLE, real.report(), speed.report(), varied.report(), paper.report()])
