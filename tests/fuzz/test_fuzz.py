import os
import subprocess
import sys
from pathlib import Path


def test_a_short_run_finds_no_fault_and_loads_every_kernel():
    """In a process of its own, which a crash may end, and in which no other test has loaded a kernel."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    result = subprocess.run([sys.executable, "-m", "fuzz"], capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stdout + result.stderr[-2000:]
