"""Changes to files that are each one rename, so that a kill or a power cut leaves the old or the new."""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

OWNER_ONLY, PUBLIC_FOLDER = 0o700, 0o755


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def digests(path: Path, start: Path) -> dict[str, str]:
    """Of a file or of all files in a folder, by their paths from `start`. Links are left out."""
    files = (each for each in (path, *path.rglob("*")) if each.is_file() and not each.is_symlink())
    return {each.relative_to(start).as_posix(): sha256(each.read_bytes()) for each in files}


@contextlib.contextmanager
def public_umask() -> Iterator[None]:
    """The node's own user must be able to read what root writes."""
    before = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(before)


@contextlib.contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """An empty draft, which others cannot enter, and which becomes `folder` once it is whole."""
    draft = _beside(folder)
    draft.mkdir(OWNER_ONLY)
    try:
        yield draft
        draft.chmod(PUBLIC_FOLDER)
        os.sync()
        draft.rename(folder)
    finally:
        remove(draft)


def copy(source: Path, destination: Path) -> None:
    """With its modes and owners, except for a folder that is there already. Links stay links."""
    if source.is_dir() and not source.is_symlink():
        if not destination.exists():
            destination.mkdir(parents=True)
            _copy_access(source, destination)
        for member in source.iterdir():
            copy(member, destination / member.name)
    else:
        destination.parent.mkdir(parents=True, exist_ok=True)
        destination.unlink(missing_ok=True)
        shutil.copyfile(source, destination, follow_symlinks=False)
        _copy_access(source, destination)


def write(path: Path, content: bytes) -> None:
    if path.is_file() and path.read_bytes() == content:
        return
    with (draft := _beside(path)).open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def link(path: Path, destination: Path) -> None:
    """Relative, so that it means the same on the mounted card as on the running board."""
    if not links_to(path, destination):
        (draft := _beside(path)).symlink_to(os.path.relpath(destination, path.parent.resolve()))
        draft.replace(path)


def links_to(path: Path, destination: Path) -> bool:
    return path.is_symlink() and path.readlink() == Path(os.path.relpath(destination, path.parent.resolve()))


def remove(path: Path) -> None:
    """A folder is renamed first, or a power cut would leave a part of it under a name that promises the whole."""
    discarded = path.with_name(f".{path.name}.old")
    shutil.rmtree(discarded, ignore_errors=True)
    if path.is_symlink() or path.is_file():
        path.unlink()
    elif path.exists():
        shutil.rmtree(path.rename(discarded))


def _copy_access(source: Path, destination: Path) -> None:
    if not source.is_symlink():
        shutil.copymode(source, destination)
    if hasattr(os, "lchown") and os.geteuid() == 0:
        os.lchown(destination, source.lstat().st_uid, source.lstat().st_gid)


def _beside(path: Path) -> Path:
    """An unused name in the same folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.part")
    remove(draft)
    return draft
