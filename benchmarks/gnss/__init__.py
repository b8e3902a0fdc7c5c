"""Satellite fixes: the stacked LSTM paper's tracks, other simulated motion, real logs and speed."""

from benchmarks.gnss import paper, real, varied


def report():
    return "\n\n".join(["# Satellite fixes", real.report(), paper.report(), varied.report()]) + "\n"
