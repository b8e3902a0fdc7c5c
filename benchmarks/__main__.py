"""Runs the named topics, or all, and rewrites their pages. A topic is a module whose `report()` returns Markdown."""

import os
import platform
import re
import sys
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).parent
PAGES = HERE.parent / "docs/results"

sys.path.append(str(HERE.parent / "tests"))  # scores and references are shared with the tests
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"


def hardware():
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"(?im)^model(?: name)?\s*: (\D.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{model[1] if model else platform.processor()} ({platform.machine()}), Python {platform.python_version()}"


PAGES.mkdir(exist_ok=True)
for topic in sys.argv[1:] or sorted(page.stem for page in PAGES.glob("[a-z]*.md")):
    report = import_module(f"benchmarks.{topic}").report().strip()
    page = f"{report}\n\nWritten by `make benchmarks ARGS={topic}` on {hardware()}.\n"
    (PAGES / f"{topic}.md").write_text(page, encoding="utf-8")
    print(page)
