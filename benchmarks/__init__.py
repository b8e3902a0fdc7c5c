"""Accuracy and speed, beside bounds, tuned baselines and peers. `python -m benchmarks` writes docs/results/."""

import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # scores and references are shared with the tests
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["TQDM_DISABLE"] = "1"  # topics run side by side
