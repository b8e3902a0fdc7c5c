"""Runs each topic in a process of its own. A topic is a module whose `report()` returns Markdown."""

import os
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from importlib import import_module
from multiprocessing import get_context

from benchmarks.pages import publish

# These are about time, so nothing else runs beside them.
ALONE = ("node", "fleet", "ground", "release", "peers", "decoding", "inputs", "jobs")
# These take a core each, the longest first.
SIDE_BY_SIDE = (
    "track_classifiers",
    "gnss",
    "rssi",
    "networks",
    "tuning",
    "endurance",
    "forecasting",
    "tracking",
    "fusion",
    "zones",
    "surveillance",
    "ranging",
    "flight",
    "filters",
    "search",
    "cubes",
    "radio",
)
TOPICS = (*ALONE, *SIDE_BY_SIDE)


def run(topics):
    """Publishes each topic as it ends, and returns those that failed."""
    failed = []
    for group, workers in ((ALONE, 1), (SIDE_BY_SIDE, len(os.sched_getaffinity(0)))):
        with ThreadPoolExecutor(workers) as pool:
            jobs = {pool.submit(_in_new_process, topic): topic for topic in group if topic in topics}
            try:
                failed += [jobs[job] for job in as_completed(jobs) if not _finish(jobs[job], job)]
            finally:
                pool.shutdown(cancel_futures=True)  # after Ctrl-C, start no further topic
    return failed


def _finish(topic, job):
    if error := job.exception():
        print(f"{topic}: failed\n{''.join(traceback.format_exception(error))}", file=sys.stderr)
        return False
    report, seconds = job.result()
    publish(topic, report)
    print(f"{topic}: {seconds:.0f} s", file=sys.stderr)
    return True


def _in_new_process(topic):
    started_s = time.monotonic()
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_report, topic).result(), time.monotonic() - started_s


def _report(topic):
    return import_module(f"benchmarks.{topic}").report()
