"""Noctule's files on a board or its card. Each change is one rename, so a power cut leaves the old or the new."""

import contextlib
import hashlib
import itertools
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from noctule.export.flashing.board.records import Order, Release, State, decode_order, decode_state, encode
from noctule.firmware_bridge.errors import NoctuleError

HOME = "opt/noctule"
SITES = "etc/noctule/sites"
DATA = "var/lib/noctule"
COMMANDS = "usr/local/bin"
UNITS = "etc/systemd/system"
UNIT, INSTALL_UNIT, RULES = "noctule.service", "noctule-install.service", "70-noctule.rules"
SYSTEM_FILES = {UNIT: f"{UNITS}/{UNIT}", RULES: f"etc/udev/rules.d/{RULES}"}
ORDER, INSTALLER, SETTINGS, CARRIED = "order.json", "installer.pyz", "settings.toml", "files"
SIGNATURE = b"# Written by `noctule flash`"
PRIVATE_FOLDER, PRIVATE_FILE = 0o750, 0o640


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.home = self.inside(HOME)
        self.pending = self.home / "pending"
        self._current = self.home / "current"
        self._state = self.home / "state.json"

    def inside(self, name: str) -> Path:
        """A card's absolute links lead to the host's own folders, which must not be followed."""
        path = self.root / name
        if not path.resolve().is_relative_to(self.root):
            raise NoctuleError(f"{path} leads to {path.resolve()}, which is outside {self.root}")
        return path

    def release(self, release: Release) -> Path:
        return self.inside(f"{HOME}/releases") / release.name

    def environment(self, release: Release) -> Path:
        return self.inside(f"{HOME}/environments") / release.environment

    def site(self, release: Release) -> Path:
        return self.inside(SITES) / release.site

    @property
    def state(self) -> State:
        return decode_state(self._state.read_text() if self._state.exists() else None)

    @state.setter
    def state(self, state: State) -> None:
        _replace(self._state, encode(state))
        os.sync()

    @property
    def order(self) -> Order:
        return decode_order((self.pending / ORDER).read_text())

    @property
    def current(self) -> str | None:
        return self._current.readlink().name if self._current.is_symlink() else None

    def stage(self, order: Order, read: Callable[[str], bytes]) -> None:
        """Puts a release beside the others, and has the next boot finish it if nothing does before."""
        for name in SYSTEM_FILES.values():
            if _is_foreign(self.inside(name)):
                raise NoctuleError(f"{self.root / name} was not written by `noctule flash`; move it away first")
        with _public_umask():
            self._stage_site(order, read)
            self._stage_release(order, read)
            with _draft(self.pending) as draft:
                _unpack(order, "pending", read, draft)
                (draft / ORDER).write_bytes(encode(order))
            _replace(self.inside(f"{UNITS}/{INSTALL_UNIT}"), (self.pending / INSTALL_UNIT).read_bytes())
            self._start_at_boot(INSTALL_UNIT)
        os.sync()

    def activate(self, release: Release | None) -> None:
        """Makes this the release that the service and the `noctule` command run."""
        command = self.inside(COMMANDS) / "noctule"
        launcher = self._current / "noctule"
        if release is None:
            self._remove_unit(UNIT)
            if not _is_foreign(rules := self.inside(SYSTEM_FILES[RULES])):
                rules.unlink(missing_ok=True)
            if command.is_symlink() and command.readlink() == _relative(launcher, command):
                command.unlink()
            self._current.unlink(missing_ok=True)
            return
        with _public_umask():
            for name, installed in SYSTEM_FILES.items():
                _replace(self.inside(installed), (self.release(release) / name).read_bytes())
            _link(self._current, self.release(release))
            self._start_at_boot(UNIT)
            if not os.path.lexists(command):
                _link(command, launcher)

    def tidy(self) -> None:
        """Ends an installation. Only the running release and the one before it stay; sites all do."""
        state = self.state
        kept = [release for release in (state.good, state.previous) if release is not None]
        needed = {*map(self.release, kept), *map(self.environment, kept)}
        for folder in (self.pending, *self.home.glob("releases/*"), *self.home.glob("environments/*")):
            if folder not in needed:
                _remove(folder)
        self._remove_unit(INSTALL_UNIT)

    def uninstall(self) -> None:
        """Sites and recordings stay."""
        self.activate(None)
        self._remove_unit(INSTALL_UNIT)
        _remove(self.home)

    def _stage_site(self, order: Order, read: Callable[[str], bytes]) -> None:
        site = self.site(order.release)
        if all(_matches(site / name, digest) for name, digest in _part(order, "site").items()):
            return
        with _draft(site) as draft:
            (draft / CARRIED).mkdir(PRIVATE_FOLDER)  # before keys and passwords go in
            _unpack(order, "site", read, draft)
            for path in (draft / CARRIED).rglob("*"):
                path.chmod(PRIVATE_FOLDER if path.is_dir() else PRIVATE_FILE)
            for name, destination in order.links.items():
                _link(draft / name, self.root / destination)
            if site.exists():  # someone has edited it on the board
                names = (site.with_name(f"{site.name}-edited-{number}") for number in itertools.count(1))
                site.rename(next(name for name in names if not name.exists()))

    def _stage_release(self, order: Order, read: Callable[[str], bytes]) -> None:
        if self.release(order.release).exists():
            return
        with _draft(self.release(order.release)) as draft:
            _unpack(order, "release", read, draft)
            (draft / "noctule").chmod(0o755)
            _link(draft / "environment", self.environment(order.release))
            _link(draft / "site", self.site(order.release))

    def _boot_link(self, unit: str) -> Path:
        return self.inside(f"{UNITS}/multi-user.target.wants") / unit

    def _start_at_boot(self, unit: str) -> None:
        _link(self._boot_link(unit), self.root / UNITS / unit)

    def _remove_unit(self, unit: str) -> None:
        if not _is_foreign(path := self.inside(UNITS) / unit):
            self._boot_link(unit).unlink(missing_ok=True)
            path.unlink(missing_ok=True)


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _part(order: Order, part: str) -> dict[str, str]:
    return {name.partition("/")[2]: digest for name, digest in order.files.items() if name.startswith(f"{part}/")}


def _unpack(order: Order, part: str, read: Callable[[str], bytes], folder: Path) -> None:
    for name, digest in _part(order, part).items():
        content = read(f"{part}/{name}")
        if sha256(content) != digest:
            raise NoctuleError(f"{name} was damaged on its way; flash again")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _matches(path: Path, digest: str) -> bool:
    return path.is_file() and sha256(path.read_bytes()) == digest


def _is_foreign(path: Path) -> bool:
    return path.exists() and not path.read_bytes().startswith(SIGNATURE)


@contextlib.contextmanager
def _public_umask() -> Iterator[None]:
    """The node's own user must be able to read what root writes."""
    before = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(before)


@contextlib.contextmanager
def _draft(folder: Path) -> Iterator[Path]:
    """An empty folder, which takes the place of `folder` once it is whole."""
    draft = _beside(folder)
    draft.mkdir()
    try:
        yield draft
        os.sync()
        _remove(folder)
        draft.rename(folder)
    finally:
        _remove(draft)


def _replace(path: Path, content: bytes) -> None:
    with (draft := _beside(path)).open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _link(path: Path, destination: Path) -> None:
    """Relative, so that it means the same on the mounted card as on the running board."""
    (draft := _beside(path)).symlink_to(_relative(destination, path))
    draft.replace(path)


def _relative(destination: Path, link: Path) -> Path:
    return Path(os.path.relpath(destination, link.parent.resolve()))


def _beside(path: Path) -> Path:
    """An unused name in the same folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.part")
    _remove(draft)
    return draft


def _remove(path: Path) -> None:
    if path.is_symlink() or path.is_file():
        path.unlink()
    elif path.exists():
        # Renamed first, or a power cut would leave a part of it under a name that promises the whole.
        doomed = path.with_name(f".{path.name}.old")
        shutil.rmtree(doomed, ignore_errors=True)
        shutil.rmtree(path.rename(doomed))
