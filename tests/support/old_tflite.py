"""Runs `noctule verify` on tflite-runtime 2.14, which needs NumPy 1 and so an environment of its own."""

import os
import subprocess
from pathlib import Path

import pytest

from noctule import edge, firmware_bridge


def verify_on_tflite_runtime(scratch, *bundles):
    """The bundle and precision of each file that passed. Any failure fails the test."""
    python = os.environ.get("NOCTULE_TFLITE_PYTHON")
    if not python:
        pytest.skip("set NOCTULE_TFLITE_PYTHON to a Python that has tflite-runtime, numpy<2 and msgspec")
    (scratch / "noctule").mkdir()
    for package in (edge, firmware_bridge):
        folder = Path(package.__file__).parent
        (scratch / "noctule" / folder.name).symlink_to(folder)
    command = [Path(python).absolute(), "-m", "noctule.edge.cli", "verify", *bundles]
    result = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return {(words[0], words[1]) for words in map(str.split, result.stdout.splitlines()) if "tflite-runtime" in words}
