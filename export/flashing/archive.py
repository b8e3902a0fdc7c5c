"""Packs a release for a board, leaving out the parts that the board already has."""

import io
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from noctule.export.flashing.board import sites
from noctule.export.flashing.board.files import sha256
from noctule.export.flashing.board.records import Release, ReleaseManifest
from noctule.export.flashing.board.tree import DATA, HOME, INSTALL_UNIT, INSTALLER
from noctule.export.flashing.inventory import BoardInventory
from noctule.export.flashing.site import SiteFolder
from noctule.firmware_bridge import errors

HERE = Path(__file__).parent
NAME_DIGITS = 12
ENTRY = b"from noctule.export.flashing.board.installer import main\n\nmain()\n"


@dataclass(frozen=True)
class ReleaseArchive:
    manifest: ReleaseManifest
    contents: dict[str, bytes]  # by their paths, which begin with pending/, release/ or site/

    def is_installed(self, inventory: BoardInventory) -> bool:
        """Whether the board is known to need nothing of it."""
        health = inventory.health  # None for a card, which finishes at its next boot anyway
        return inventory.latest == self.manifest.release and (
            health is None or (health.running and not inventory.pending)
        )


def pack(
    inventory: BoardInventory,
    wheels: Sequence[Path],
    site: SiteFolder | None,
    *,
    extras: Sequence[str],
    prefix: str,
    trial_s: float,
    keep_data: bool,
) -> ReleaseArchive:
    """Without a site, the board keeps the one that it has."""
    libraries = {path.name: path.read_bytes() for path in wheels}
    environment = _name(libraries, inventory.target)
    site_name, latest = sites.new_name(), inventory.latest
    kept = [f"{latest.site}/{name}" for name in site.kept] if site and latest else []
    if site is None and latest:
        site_name, kept = (site_name, [latest.site]) if sites.is_named_by_digest(latest.site) else (latest.site, [])
    system = {path.name: _system_file(path, prefix) for path in (HERE / "system").iterdir()}
    pending = {INSTALLER: pack_installer(), INSTALL_UNIT: system.pop(INSTALL_UNIT)}
    if extras:
        system["extras"] = " ".join(extras).encode()
    version = next(path.name.split("-")[1] for path in wheels if path.name.startswith("noctule-"))
    release = Release(f"{version}-{_name(system, environment, site_name)}", environment, site_name)
    parts = {
        "pending": pending if environment in inventory.environments else libraries | pending,
        "release": system,
        "site": site.files if site else {},
    }
    contents = {f"{part}/{name}": content for part, files in parts.items() for name, content in files.items()}
    digests = {name: sha256(content) for name, content in contents.items()}
    return ReleaseArchive(
        ReleaseManifest(release, digests, site.links if site else {}, trial_s, keep_data, kept), contents
    )


def pack_installer() -> bytes:
    """A zip file that Python runs."""
    modules = {f"noctule/export/flashing/board/{path.name}": path for path in sorted((HERE / "board").glob("*.py"))}
    modules["noctule/firmware_bridge/errors.py"] = Path(errors.__file__)
    packages = ("noctule", "noctule/export", "noctule/export/flashing", "noctule/firmware_bridge")
    members = {"__main__.py": ENTRY, **{f"{package}/__init__.py": b"" for package in packages}}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as program:
        for name, content in (members | {name: path.read_bytes() for name, path in modules.items()}).items():
            program.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def _system_file(path: Path, prefix: str) -> bytes:
    text = path.read_text()  # which also undoes a Windows checkout's line ends
    for place in (f"/{HOME}", f"/{DATA}", "/usr/bin/python3"):
        text = text.replace(place, prefix + place)
    return text.replace(" finish /", f" finish {prefix}/").encode()


def _name(files: Mapping[str, bytes], *others: object) -> str:
    described = sorted((name, sha256(content)) for name, content in files.items()), [str(other) for other in others]
    return sha256(repr(described).encode())[:NAME_DIGITS]
