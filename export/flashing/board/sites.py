"""A site's folder: a settings file that anyone may read, and the files that it names, among them keys and passwords."""

import os
import re
import time
from pathlib import Path

from noctule.export.flashing.board import files

SETTINGS, CARRIED = "settings.toml", "files"
OWNER, OWNER_AND_GROUP = 0o700, 0o750
NOT_EXECUTABLE = 0o666
# A certificate's file may hold its key too. Python 3.10 has no TOML reader.
_SECRET_SETTING = re.compile(r"""(?:key|password|certificate)_file["']?\s*=\s*(["'])(.+?)\1""")


def new_name() -> str:
    """A digest of the content would let anyone test guesses of a password against it."""
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}"


def is_named_by_digest(name: str) -> bool:
    """Whether a site has the kind of name that release 0.1.0 gave."""
    return re.fullmatch(r"[0-9a-f]{12}(-edited-\d+)?", name) is not None


def set_access(site: Path, mode: int) -> None:
    """Sets the mode of the files that the settings name."""
    for path in (site / CARRIED, *(site / CARRIED).rglob("*")):
        if not path.is_symlink():
            path.chmod(mode if path.is_dir() else mode & NOT_EXECUTABLE)


def secrets(site: Path) -> list[Path]:
    """The links' files, and any key or password that someone added to the folder and named in its settings."""
    settings = (site / SETTINGS).read_text("utf-8", "replace") if (site / SETTINGS).is_file() else ""
    found = {*site.glob(f"{CARRIED}/link.*/*"), *(site / name for _, name in _SECRET_SETTING.findall(settings))}
    return [path for path in found if path.is_file() and path.resolve().is_relative_to(site.resolve())]


def retire(site: Path) -> None:
    """Deletes its keys and passwords. The rest is the user's work, and stays."""
    if site.name.startswith(".") and site.suffix in (".part", ".old"):  # a draft that a killed run left
        files.remove(site)
    elif not site.is_symlink() and secrets(site):  # a card's link may lead to the host's own files
        if is_named_by_digest(site.name):
            site = site.rename(site.with_name(new_name()))
        named = secrets(site)
        contents = {files.sha256(path.read_bytes()) for path in named}
        # Release 0.1.0 also carried copies that lay in a bundle. They go first, as the originals identify them.
        copies = {site / name for name, digest in files.digests(site, site).items() if digest in contents}
        for path in (*copies.difference(named), *named):
            path.unlink(missing_ok=True)
