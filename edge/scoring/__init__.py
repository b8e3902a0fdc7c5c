"""Tracks against truth: the one scorer of `noctule score`, the demo, the tests and the benchmarks."""

from noctule.edge.scoring.matching import pair_up
from noctule.edge.scoring.results import Score
from noctule.edge.scoring.scorer import Rules, Scorer, score_positions
from noctule.edge.scoring.statistics import CHI_SQUARED_95, is_inside
from noctule.edge.scoring.truth import Truth
from noctule.edge.scoring.truth_table import read_truth

__all__ = [
    "CHI_SQUARED_95",
    "Rules",
    "Score",
    "Scorer",
    "Truth",
    "is_inside",
    "pair_up",
    "read_truth",
    "score_positions",
]
