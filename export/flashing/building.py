"""Builds Noctule's own wheel for a board, from the sources of the Noctule that is running."""

import hashlib
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from noctule.export.flashing.target import OLDEST_GLIBC, TargetPlatform, dotted, parse_version
from noctule.firmware_bridge.errors import NoctuleError

PACKAGE = Path(__file__).parents[2]  # the checkout, or the installed `noctule` folder
FOLDERS = ("firmware_bridge", "edge", "calibration", "export")
PROJECT_FILES = ("setup.py", "pyproject.toml", "MANIFEST.in", "README.md", "LICENSE")
INSTALLED_PROJECT = Path(__file__).with_name("project")  # where a wheel keeps those files
BUILT_SUFFIXES = (".so", ".pyd", ".pyc", ".c")
LIMITED_API = (3, 11)
QUOTED_LINES = 25
DESCRIBE_PYTHON = "import sys, sysconfig; print(sys.version.split()[0], sysconfig.get_path('include'))"

log = logging.getLogger(__name__)


def source_files() -> dict[str, Path]:
    """By their paths in a source distribution."""
    project = INSTALLED_PROJECT if INSTALLED_PROJECT.is_dir() else PACKAGE
    return {name: project / name for name in PROJECT_FILES} | {
        path.relative_to(PACKAGE).as_posix(): path
        for folder in FOLDERS
        for path in sorted((PACKAGE / folder).rglob("*"))
        if path.is_file() and path.suffix not in BUILT_SUFFIXES and not path.is_relative_to(INSTALLED_PROJECT)
    }


def build_wheel(target: TargetPlatform, wheelhouse: Path) -> None:
    """Does nothing if these sources' wheel is there already. A wheel built from other sources gives way."""
    sources = {name: path.read_bytes() for name, path in source_files().items()}
    digest = hashlib.sha256(repr(sources).encode()).hexdigest()[:12]
    platform = f"manylinux_{OLDEST_GLIBC[0]}_{OLDEST_GLIBC[1]}_{target.machine}"
    abi = "cp311-abi3" if target.python >= LIMITED_API else f"{target.interpreter}-{target.interpreter}"
    wheel = wheelhouse / f"noctule-{version('noctule')}-0{digest}-{abi}-{platform}.whl"
    if wheel.exists():
        return
    python = _build_python(target)
    log.info("compiling Noctule for %s, which takes a few minutes the first time", target)
    wheelhouse.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="noctule-") as scratch:
        for name, content in sources.items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_bytes(content)
        arguments = ["--python", python, "wheel", "--no-deps", "--wheel-dir", scratch, scratch]
        run_pip(arguments, f"the build for {target} failed", {"NOCTULE_PLATFORM": platform})
        (built,) = Path(scratch).glob("*.whl")
        draft = shutil.move(built, wheel.with_suffix(".part"))
    for earlier in wheelhouse.glob(f"noctule-*-0*-{abi}-{platform}.whl"):
        earlier.unlink()
    Path(draft).replace(wheel)


def run_pip(arguments: Sequence[str], failure: str, variables: Mapping[str, str] | None = None) -> None:
    """Under the user's own pip configuration."""
    result = subprocess.run(
        [sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments],
        env={**os.environ, **(variables or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if result.returncode:
        raise NoctuleError("\n".join([f"{failure}; pip ended with:", *result.stdout.splitlines()[-QUOTED_LINES:]]))


def _build_python(target: TargetPlatform) -> str:
    """An interpreter of this host whose headers suit the board's."""
    elsewhere = "give --wheelhouse a folder that `noctule wheels` filled on another machine"
    if sys.platform != "linux":
        raise NoctuleError(f"building a board's wheel needs Linux; {elsewhere}")
    wanted = f"python{dotted(target.python)}"
    for python in filter(None, (sys.executable, shutil.which(wanted))):
        answer = subprocess.run([python, "-c", DESCRIBE_PYTHON], capture_output=True, text=True)
        if answer.returncode == 0:  # a version manager's stand-in may have nothing behind it
            release, headers = answer.stdout.strip().split(" ", 1)
            same_abi = min(parse_version(release), LIMITED_API) == min(target.python, LIMITED_API)
            if same_abi and Path(headers, "Python.h").exists():
                return python
    raise NoctuleError(
        f"building for {target} needs {wanted} with its headers on this machine's PATH; install it "
        f"(the package {wanted}-dev, or `uv python install {dotted(target.python)}`), or {elsewhere}"
    )
