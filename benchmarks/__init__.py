"""Accuracy and speed, beside bounds, tuned baselines and peers. `python -m benchmarks` writes docs/results/."""
