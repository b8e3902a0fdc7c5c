"""How the benchmarks write docs/results/."""

import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def pages(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return import_module("benchmarks.pages")


def test_a_topic_replaces_its_own_parts_and_no_others(pages, tmp_path):
    pages.publish("rssi", pages.on_front("rssi", "old walks") + "# RSSI\nsearches", tmp_path)
    pages.publish("peers", pages.on_front("peers", "costs $5"), tmp_path)
    pages.publish("rssi", pages.on_front("rssi", "new walks") + "# RSSI\nload", tmp_path)
    front, page = ((tmp_path / name).read_text() for name in ("README.md", "rssi.md"))
    assert [text in front for text in ("old walks", "new walks", "costs $5", "ARGS=peers")] == [False, True, True, True]
    assert page.startswith("# RSSI\nload") and "walks" not in page
    assert not (tmp_path / "peers.md").exists()


@pytest.mark.parametrize(
    ("error", "is_default", "cells"),
    [
        (0.9, True, "Wins: 10.0% less error | On"),
        (0.9, False, "Wins: 10.0% less error | Off, **though it wins**"),
        (1.001, False, "Ties | Off"),
        (1.5, False, "**Loses**: 50.0% more error | Off"),
        (1.5, True, "**Loses**: 50.0% more error | On, **though it loses**"),
    ],
)
def test_a_verdict_follows_from_the_figures(pages, error, is_default, cells):
    assert pages.PART.findall(pages.verdict("elm", error, 1.0, is_default)) == [("elm", cells)]


def test_the_front_page_is_its_template_with_every_slot_filled(pages):
    front = (pages.PAGES / "README.md").read_text(encoding="utf-8")
    assert pages.PART.sub(r"$\1", front) == pages.FRONT.read_text(encoding="utf-8")


def test_a_topic_that_fails_or_crashes_loses_no_other(tmp_path):
    package = tmp_path / "benchmarks"
    shutil.copytree(ROOT / "benchmarks", package)
    (tmp_path / "docs/results").mkdir(parents=True)
    (tmp_path / "docs/results/node.md").write_text("earlier")
    for topic, body in {"node": "1 / 0", "gnss": "os._exit(1)", "cubes": "'# Cubes'"}.items():
        shutil.rmtree(package / topic, ignore_errors=True)
        (package / f"{topic}.py").write_text(f"import os\nreport = lambda: {body}")
    command = [sys.executable, "-m", "benchmarks", "node", "gnss", "cubes"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert "ZeroDivisionError" in result.stderr and result.stderr.endswith(": node gnss\n")
    assert (tmp_path / "docs/results/node.md").read_text() == "earlier"
    assert (tmp_path / "docs/results/cubes.md").read_text().startswith("# Cubes")


def test_every_topic_is_run(pages):
    runner = import_module("benchmarks.runner")
    sources = (ROOT / "benchmarks").glob("*.py"), (ROOT / "benchmarks").glob("*/__init__.py")
    reporting = [path for paths in sources for path in paths if "\ndef report(" in path.read_text(encoding="utf-8")]
    assert {path.parent.name if path.stem == "__init__" else path.stem for path in reporting} == set(runner.TOPICS)
