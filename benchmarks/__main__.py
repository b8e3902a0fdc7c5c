"""Measures the named topics, or all, and rewrites their parts of docs/results/."""

import argparse
import sys

from benchmarks.harness import RECORDINGS
from benchmarks.runner import TOPICS, run

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(sorted(TOPICS)))
asked = parser.parse_args().topics or TOPICS
if unknown := set(asked) - set(TOPICS):
    parser.error(f"no topic {', '.join(sorted(unknown))}; choose from {', '.join(sorted(TOPICS))}")
if not RECORDINGS.is_dir():
    print(f"No recordings at {RECORDINGS}, so topics with real data will fail; set NOCTULE_RECORDINGS", file=sys.stderr)
if failed := run(asked):
    sys.exit(f"Failed, and so left with their earlier figures: {' '.join(failed)}")
