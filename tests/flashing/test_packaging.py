"""Installs as users do, in new environments. Each test compiles every kernel."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from noctule.export.flashing.building import PACKAGE, source_files

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(1800)]
LIST_SOURCES = "from noctule.export.flashing.building import source_files as f; print(*f(), sep='\\n')"


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def install_and_run_demo(requirement, folder):
    run(sys.executable, "-m", "venv", "environment", cwd=folder)
    programs = folder / "environment/bin"
    run(programs / "pip", "install", "--no-compile", requirement, cwd=folder)
    assert "flash" in run(programs / "noctule", "--help", cwd=folder)  # which imports every command, without extras
    assert run(programs / "noctule", "demo", "--headless", cwd=folder).strip()
    assert "FAILED" not in run(programs / "noctule", "verify", cwd=folder)
    return programs


@pytest.fixture
def clone(tmp_path):
    """Of the last commit, so that no earlier build helps."""
    run("git", "clone", PACKAGE, "clone", cwd=tmp_path)
    return tmp_path / "clone"


def test_a_wheel_built_from_the_sdist_is_whole_and_runs(tmp_path, clone):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, clone, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        held = {name.removeprefix("noctule/") for name in archive.namelist()}
    folders = ("firmware_bridge", "edge", "calibration", "export")
    assert held >= set(run("git", "ls-files", *folders, cwd=clone).splitlines())
    assert held >= {f"{folder}/py.typed" for folder in folders}
    assert held >= {"edge/models/elm/model.onnx", "edge/ground/page/index.html", "firmware_bridge/profiles/xwr68xx.cfg"}
    kernels = {name.partition(".")[0] for name in held if name.endswith(".so")} - {"firmware_bridge/_cyutility"}
    assert kernels == {name.removesuffix(".pyx") for name in held if name.endswith(".pyx")}
    assert "edge/dsp/_isvmd.pyi" in held
    assert not [name for name in held if name.endswith(".c")]

    programs = install_and_run_demo(f"{wheel}[flash]", tmp_path)
    sources = run(programs / "python", "-c", LIST_SOURCES, cwd=tmp_path).splitlines()
    assert set(sources) == {
        name for name in source_files() if Path(clone, name).exists()
    }  # so it can build for a board


def test_an_install_from_a_git_url_runs(tmp_path, clone):
    install_and_run_demo(f"git+{clone.as_uri()}", tmp_path)
