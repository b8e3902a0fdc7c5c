"""Describes the board, as one line of JSON. It is piped to whatever Python 3 is there, however old, and writes nothing.

Arguments: Noctule's home, the folder for uploads, then the command that shows the service.
"""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path


def _output(*command: str) -> "str | None":
    try:
        return subprocess.check_output(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL).decode()
    except (OSError, subprocess.CalledProcessError):
        return None


def read_home(home: Path) -> "dict[str, object]":
    """The part of the description that a card can give too."""

    def texts(pattern: str) -> "dict[str, str]":
        """By the name of the release."""
        paths = [path for path in home.glob("releases/*/" + pattern) if os.access(str(path), os.R_OK)]
        return {path.relative_to(home).parts[1]: path.read_text("utf-8", "replace") for path in paths}

    records = {"state": home / "state.json", "manifest": home / "pending/order.json"}
    return {
        **{key: path.read_text("utf-8", "replace") for key, path in records.items() if path.is_file()},
        "settings": texts("site/settings.toml"),
        "extras": texts("extras"),
        "environments": [path.parent.name for path in home.glob("environments/*/checked")],
    }


def _privilege() -> str:
    if _output("id", "-u") == "0\n":
        return "root"
    # -k passes over a password typed lately, which may expire while the wheels are built.
    return "password" if _output("sudo", "-n", "-k", "true") is None else "sudo"


def _has_overlay_root(mounts: Path) -> bool:
    """That of the package overlayroot, which raspi-config switches on. A container's overlay has another name."""
    return mounts.exists() and any(line.startswith(b"overlayroot / ") for line in mounts.read_bytes().splitlines())


def _describe(home: str, uploads: str, *show: str) -> "dict[str, object]":
    return {
        **read_home(Path(home)),
        # A 32-bit Raspberry Pi OS runs on a 64-bit kernel.
        "machine": platform.machine() if sys.maxsize > 2**32 else "32-bit",
        "python": platform.python_version(),
        "glibc": (_output("getconf", "GNU_LIBC_VERSION") or "0.0").split()[-1],
        "interpreter": sys.executable,
        "privilege": _privilege(),
        "uploaded": {path.name: path.stat().st_size for path in Path(uploads).glob("pending/*.whl")},
        "service": _output(*show),
        "volatile": _has_overlay_root(Path(home).parents[1] / "proc/mounts"),
    }


if __name__ == "__main__":
    print("\n" + json.dumps(_describe(*sys.argv[1:])))
