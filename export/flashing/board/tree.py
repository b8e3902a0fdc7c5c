"""Noctule's files on a board or its card. Whatever is cut short here is completed by doing it again."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from noctule.export.flashing.board import files, sites
from noctule.export.flashing.board.records import (
    InstallState,
    Release,
    ReleaseManifest,
    decode_manifest,
    decode_state,
    encode,
)
from noctule.firmware_bridge.errors import NoctuleError

HOME = "opt/noctule"
SITES = "etc/noctule/sites"
DATA = "var/lib/noctule"
COMMANDS = "usr/local/bin"
UNITS = "etc/systemd/system"
UNIT, INSTALL_UNIT, RULES = "noctule.service", "noctule-install.service", "70-noctule.rules"
SYSTEM_FILES = {UNIT: f"{UNITS}/{UNIT}", RULES: f"etc/udev/rules.d/{RULES}"}
MANIFEST, INSTALLER = "order.json", "installer.pyz"
SIGNATURE = b"# Written by `noctule flash`"

Read = Callable[[str], bytes]  # a file of the release archive, by its path there


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.home = self.inside(HOME)
        self.pending = self.inside(f"{HOME}/pending")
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
        return self.inside(f"{SITES}/{release.site}")

    @property
    def state(self) -> InstallState:
        return decode_state(self._state.read_text() if self._state.exists() else None)

    @state.setter
    def state(self, state: InstallState) -> None:
        files.write(self._state, encode(state))
        os.sync()

    @property
    def manifest(self) -> ReleaseManifest:
        return decode_manifest((self.pending / MANIFEST).read_text())

    @property
    def pending_release(self) -> Release | None:
        return self.manifest.release if (self.pending / MANIFEST).exists() else None

    @property
    def current(self) -> str | None:
        return self._current.readlink().name if self._current.is_symlink() else None

    def stage(self, manifest: ReleaseManifest, read: Read, *, restart: bool = False) -> None:
        """Puts a release beside the others, and has the next boot finish it if nothing does before.

        The running release is not staged again, except to `restart` it or to displace a pending one.
        """
        for name in SYSTEM_FILES.values():
            if _is_foreign(self.inside(name)):
                raise NoctuleError(f"{self.root / name} was not written by `noctule flash`; move it away first")
        good, pending = self.state.good, self.pending_release
        same = (release for release in (pending, good) if release and self._is_same(release, manifest))
        manifest = replace(manifest, release=next(same, manifest.release))
        with files.public_umask():
            try:
                if restart or pending or manifest.release != good:
                    self._stage_site(manifest, read)
                    self._stage_release(manifest, read)
                    self._stage_installer(manifest, read)
            finally:
                self._prune(self.pending_release)
        os.sync()

    def activate(self, release: Release | None) -> None:
        """Makes this the release that the service and the `noctule` command run."""
        command = self.inside(COMMANDS) / "noctule"
        launcher = self._current / "noctule"
        if release is None:
            self._remove_unit(UNIT)
            if not _is_foreign(rules := self.inside(SYSTEM_FILES[RULES])):
                rules.unlink(missing_ok=True)
            if files.links_to(command, launcher):
                command.unlink()
            self._current.unlink(missing_ok=True)
            return
        with files.public_umask():
            for name, installed in SYSTEM_FILES.items():
                files.write(self.inside(installed), (self.release(release) / name).read_bytes())
            files.link(self._current, self.release(release))
            self._start_at_boot(UNIT)
            if not os.path.lexists(command):
                files.link(command, launcher)

    def tidy(self) -> None:
        """Ends an installation. Only the running release and the one before it stay."""
        files.remove(self.pending / MANIFEST)
        with files.public_umask():
            self._prune(None)
        needed = [self.environment(release) for release in self.state.releases]
        for folder in (self.pending, *self.home.glob("environments/*")):
            if folder not in needed:
                files.remove(folder)
        self._remove_unit(INSTALL_UNIT)

    def uninstall(self) -> None:
        """Recordings stay, and sites without their keys and passwords."""
        self.activate(None)
        self._remove_unit(INSTALL_UNIT)
        files.remove(self.home)
        for site in list(self.inside(SITES).glob("*")):
            sites.retire(site)
        os.sync()

    def _is_same(self, release: Release, manifest: ReleaseManifest) -> bool:
        """Only root can read a site's files, so the host cannot tell."""
        folder, site = self.release(release), self.site(release)
        if release.environment != manifest.release.environment or sites.is_named_by_digest(release.site):
            return False
        if files.digests(folder, folder) != manifest.part("release"):
            return False
        if release.site == manifest.release.site:
            return True
        wanted: dict[str, str] = {}
        for source, earlier_site in self._kept(manifest):
            wanted |= files.digests(source, earlier_site)
        return files.digests(site, site) == wanted | manifest.part("site")

    def _kept(self, manifest: ReleaseManifest) -> list[tuple[Path, Path]]:
        """Each file or folder to be taken over, with its site. A shipped profile is named, but is in no site."""
        places = [(self.inside(f"{SITES}/{name}"), self.inside(SITES) / name.split("/")[0]) for name in manifest.kept]
        return [(source, site) for source, site in places if source.exists()]

    def _stage_site(self, manifest: ReleaseManifest, read: Read) -> None:
        if self.site(manifest.release).exists():
            return
        with files.new_folder(self.site(manifest.release)) as draft:
            (draft / sites.CARRIED).mkdir(sites.OWNER)
            for source, earlier_site in self._kept(manifest):
                files.copy(source, draft / source.relative_to(earlier_site))
            _unpack(manifest, "site", read, draft)
            for name, destination in manifest.links.items():
                files.link(draft / name, self.root / destination)
            sites.set_access(draft, sites.OWNER)  # until the node's group exists

    def _stage_release(self, manifest: ReleaseManifest, read: Read) -> None:
        if self.release(manifest.release).exists():
            return
        with files.new_folder(self.release(manifest.release)) as draft:
            _unpack(manifest, "release", read, draft)
            (draft / "noctule").chmod(0o755)
            files.link(draft / "environment", self.environment(manifest.release))
            files.link(draft / "site", self.site(manifest.release))

    def _stage_installer(self, manifest: ReleaseManifest, read: Read) -> None:
        """The manifest comes last, and makes the release pending. It is public, so it tells nothing of the site."""
        _unpack(manifest, "pending", read, self.pending)
        files.write(self.inside(f"{UNITS}/{INSTALL_UNIT}"), (self.pending / INSTALL_UNIT).read_bytes())
        self._start_at_boot(INSTALL_UNIT)
        os.sync()
        public = {f"pending/{name}": digest for name, digest in manifest.part("pending").items()}
        files.write(self.pending / MANIFEST, encode(replace(manifest, files=public, links={}, kept=[])))
        for path in list(self.pending.iterdir()):
            if path.name not in (MANIFEST, *manifest.part("pending")):
                files.remove(path)

    def _prune(self, pending: Release | None) -> None:
        """Removes the releases that can never run again, with their keys and passwords."""
        for release in self.state.releases:
            if sites.is_named_by_digest(release.site) and sites.secrets(self.site(release)):
                self._rename(release)
        needed = {self.current, *(release.name for release in (*self.state.releases, pending) if release)}
        releases = self.inside(f"{HOME}/releases")
        for path in (*releases.glob("*"), *self.home.glob(".*")):  # the latter are drafts that a killed run left
            if path.name not in needed:
                files.remove(path)
        in_use = {link.readlink().name for link in releases.glob("*/site") if link.is_symlink()}
        for site in list(self.inside(SITES).glob("*")):
            if site.name not in in_use:
                sites.retire(site)

    def _rename(self, old: Release) -> None:
        """Both its names are digests of its secrets. It is copied, so that the node finds its files at any moment."""
        site = sites.new_name()
        new = Release(f"{old.name.rpartition('-')[0]}-{os.urandom(6).hex()}", old.environment, site)
        with files.new_folder(self.site(new)) as draft:
            files.copy(self.site(old), draft)
        with files.new_folder(self.release(new)) as draft:
            files.copy(self.release(old), draft)
            files.link(draft / "site", self.site(new))
        state = self.state
        if old == state.good:
            files.link(self._current, self.release(new))
        self.state = InstallState(new, state.previous) if old == state.good else InstallState(state.good, new)

    def _boot_link(self, unit: str) -> Path:
        return self.inside(f"{UNITS}/multi-user.target.wants") / unit

    def _start_at_boot(self, unit: str) -> None:
        files.link(self._boot_link(unit), self.root / UNITS / unit)

    def _remove_unit(self, unit: str) -> None:
        if not _is_foreign(path := self.inside(UNITS) / unit):
            self._boot_link(unit).unlink(missing_ok=True)
            path.unlink(missing_ok=True)


def _unpack(manifest: ReleaseManifest, part: str, read: Read, folder: Path) -> None:
    for name, digest in manifest.part(part).items():
        content = read(f"{part}/{name}")
        if files.sha256(content) != digest:
            raise NoctuleError(f"{name} was damaged on its way; flash again")
        files.write(folder / name, content)


def _is_foreign(path: Path) -> bool:
    return path.exists() and not path.read_bytes().startswith(SIGNATURE)
