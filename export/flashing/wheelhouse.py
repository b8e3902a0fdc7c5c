"""Chooses from a folder the wheels that a board needs, and downloads those that it lacks.

pip judges a requirement's conditions by the host even when it downloads for another machine, so it would leave out
what only the board's Python needs. The requirements are therefore followed here.
"""

import email
import logging
import os
import zipfile
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import compatible_tags, cpython_tags
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from noctule.export.flashing.building import build_wheel, run_pip
from noctule.export.flashing.target import Target, dotted
from noctule.firmware_bridge.errors import NoctuleError

USUAL_EXTRAS = ("tflite", "mqtt")  # a second runtime, in case the first fails on the board; and every kind of link

log = logging.getLogger(__name__)


class MissingWheels(NoctuleError):
    def __init__(self, folder: Path, target: Target, requirements: list[str]) -> None:
        super().__init__(
            f"{folder} has no wheel of {', '.join(requirements)} for {target}; "
            f"`noctule wheels --out {folder} --machine {target.machine} --python {dotted(target.python)}` gathers them"
        )
        self.requirements = requirements


@dataclass(frozen=True)
class Wheel:
    path: Path
    version: Version

    def requirements(self, target: Target, extra: str) -> Iterator[Requirement]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                name = min((name for name in archive.namelist() if name.endswith(".dist-info/METADATA")), key=len)
                metadata = email.message_from_bytes(archive.read(name))
        except (zipfile.BadZipFile, ValueError):
            raise NoctuleError(f"{self.path}: not a whole wheel; delete it, or copy it again") from None
        for requirement in map(Requirement, metadata.get_all("Requires-Dist", [])):
            if requirement.marker is None or requirement.marker.evaluate({**target.markers, "extra": extra}):
                yield requirement


def cached_wheelhouse() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "noctule", "wheelhouse")


def gather(folder: Path, target: Target, extras: Iterable[str] = ()) -> list[Path]:
    """Builds and downloads what the folder lacks. A full folder needs no network."""
    build_wheel(target, folder)
    platforms = [f"--platform={platform}" for platform in target.platforms]
    options = ["--only-binary=:all:", f"--python-version={dotted(target.python)}", *platforms, f"--dest={folder}"]
    extras, asked = (*USUAL_EXTRAS, *extras), None
    while True:
        try:
            return _select(folder, target, extras)
        except MissingWheels as missing:
            if missing.requirements == asked:
                raise
            asked = missing.requirements
        log.info("downloading %s", ", ".join(asked))
        run_pip(["download", *options, *asked], f"the download for {target} failed")


def choose(folder: Path, target: Target, extras: Iterable[str] = ()) -> list[Path]:
    """From a ready folder, in which the usual extras may be absent."""
    chosen = list(extras)
    wheels = _select(folder, target, chosen)
    for extra in USUAL_EXTRAS:
        try:
            wheels = _select(folder, target, [*chosen, extra])
            chosen.append(extra)
        except MissingWheels as missing:
            log.warning("going without [%s], as %s has no %s", extra, folder, ", ".join(missing.requirements))
    return wheels


def _select(folder: Path, target: Target, extras: Iterable[str]) -> list[Path]:
    """The newest wheel of each project that all its dependants accept."""
    available = _available(folder, target)
    limits: dict[str, SpecifierSet] = defaultdict(SpecifierSet)
    while True:
        known_limits = dict(limits)
        chosen: dict[str, Wheel | None] = {}
        followed = set()
        waiting = deque([Requirement(f"noctule[{','.join(extras)}]")])
        while waiting:
            requirement = waiting.popleft()
            name = canonicalize_name(requirement.name)
            limits[name] &= requirement.specifier
            accepted = (wheel for wheel in available[name] if limits[name].contains(wheel.version, prereleases=True))
            wheel = chosen[name] = next(accepted, None)
            for extra in ("", *requirement.extras):
                if wheel is not None and (wheel, extra) not in followed:
                    followed.add((wheel, extra))
                    waiting += wheel.requirements(target, extra)
        if limits == known_limits:  # or a limit found late may have overturned an early choice
            break
    if missing := sorted(f"{name}{limits[name]}" for name, wheel in chosen.items() if wheel is None):
        raise MissingWheels(folder, target, missing)
    return sorted(wheel.path for wheel in chosen.values() if wheel is not None)


def _available(folder: Path, target: Target) -> dict[str, list[Wheel]]:
    """Each project's wheels that run on the board, the best first."""
    accepted = [
        *cpython_tags(target.python, [target.interpreter], target.platforms),
        *compatible_tags(target.python, target.interpreter, target.platforms),
    ]
    ranks = {tag: -place for place, tag in enumerate(accepted)}
    found = []
    for path in folder.iterdir():
        try:
            name, version, _, tags = parse_wheel_filename(path.name)
        except InvalidWheelFilename:
            continue
        if usable := tags & ranks.keys():
            found.append((version, max(ranks[tag] for tag in usable), name, path))
    available = defaultdict(list)
    for version, _, name, path in sorted(found, reverse=True):
        available[str(name)].append(Wheel(path, version))
    return available
