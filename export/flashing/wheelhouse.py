"""Chooses from a folder the wheels that a board needs, and downloads those that it lacks.

pip judges a requirement's conditions by the host even when it downloads for another machine, so it would leave out
what only the board's Python needs. The requirements are therefore followed here.
"""

import email
import logging
import os
import re
import zipfile
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import compatible_tags, cpython_tags
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from noctule.export.flashing.building import build_wheel, run_pip
from noctule.export.flashing.target import TargetPlatform, dotted
from noctule.firmware_bridge.errors import NoctuleError

USUAL_EXTRAS = ("tflite", "mqtt")  # a second runtime, in case the first fails on the board; and every kind of link
ONNX_RUNTIME = "onnxruntime"
ONNX_RUNTIME_BUILD = re.compile(r"onnxruntime-(?!extensions|genai).+")  # such as onnxruntime-gpu
PROVIDERS_WITH_LIBRARY = ("cuda", "tensorrt")

log = logging.getLogger(__name__)


class MissingWheels(NoctuleError):
    def __init__(self, folder: Path, target: TargetPlatform, requirements: list[str]) -> None:
        super().__init__(
            f"{folder} has no wheel of {', '.join(requirements)} for {target}; "
            f"`noctule wheels --out {folder} --machine {target.machine} --python {dotted(target.python)}` gathers them"
        )
        self.requirements = requirements


@dataclass(frozen=True)
class Wheel:
    path: Path
    version: Version

    def requirements(self, target: TargetPlatform, extra: str) -> Iterator[Requirement]:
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


def gather(folder: Path, target: TargetPlatform, extras: Iterable[str] = (), own: Sequence[Path] = ()) -> list[Path]:
    """Builds and downloads what the folder lacks. A full folder needs no network."""
    given = _given(own, target)
    build_wheel(target, folder)
    platforms = [f"--platform={platform}" for platform in target.platforms]
    options = ["--only-binary=:all:", f"--python-version={dotted(target.python)}", *platforms, f"--dest={folder}"]
    extras, asked = (*USUAL_EXTRAS, *extras), None
    while True:
        try:
            return _select(folder, target, extras, given)
        except MissingWheels as missing:
            if missing.requirements == asked:
                raise
            asked = missing.requirements
        log.info("downloading %s", ", ".join(asked))
        run_pip(["download", *options, *asked], f"the download for {target} failed")


def choose(folder: Path, target: TargetPlatform, extras: Iterable[str] = (), own: Sequence[Path] = ()) -> list[Path]:
    """From a ready folder, in which the usual extras may be absent."""
    chosen, given = list(extras), _given(own, target)
    wheels = _select(folder, target, chosen, given)
    for extra in USUAL_EXTRAS:
        try:
            wheels = _select(folder, target, [*chosen, extra], given)
            chosen.append(extra)
        except MissingWheels as missing:
            log.warning("going without [%s], as %s has no %s", extra, folder, ", ".join(missing.requirements))
    return wheels


def check_provider(provider: str | None, wheels: Sequence[Path], own: Sequence[Path]) -> None:
    """Refuses what the wheel is known to lack. The board tries the rest, as some providers have no own file."""
    if provider in (None, "CPUExecutionProvider"):
        return
    runtime = next((path for path in wheels if _project(path.name.partition("-")[0]) == ONNX_RUNTIME), None)
    short_name = str(provider).removesuffix("ExecutionProvider").lower()
    if runtime is not None:
        with zipfile.ZipFile(runtime) as archive:
            has_library = any(
                name.endswith(f"/libonnxruntime_providers_{short_name}.so") for name in archive.namelist()
            )
        if has_library or (runtime in own and short_name not in PROVIDERS_WITH_LIBRARY):
            return
    raise NoctuleError(
        f"setting 'inference.provider': the board's ONNX Runtime ({runtime.name if runtime else 'no wheel'}) is built "
        f"without {provider}; give --wheel a build that has it, such as NVIDIA's onnxruntime_gpu for your JetPack"
    )


def _given(paths: Sequence[Path], target: TargetPlatform) -> dict[str, Wheel]:
    """The user's own wheels, by the project that each stands in for."""
    given: dict[str, Wheel] = {}
    for path in paths:
        if not path.is_file():
            raise NoctuleError(f"{path}: no such wheel")
        if not (usable := _available([path], target)):
            raise NoctuleError(f"{path}: by its name, this is no wheel for {target} and glibc {dotted(target.glibc)}")
        ((name, (wheel,)),) = usable.items()
        if given.setdefault(_project(name), wheel) != wheel:
            raise NoctuleError(f"{path} and {given[_project(name)].path} are both {_project(name)}; give one")
    return given


def _project(name: str) -> str:
    """Each build of ONNX Runtime has a name of its own, and all install the same package."""
    name = canonicalize_name(name)
    return ONNX_RUNTIME if ONNX_RUNTIME_BUILD.fullmatch(name) else name


def _select(folder: Path, target: TargetPlatform, extras: Iterable[str], given: dict[str, Wheel]) -> list[Path]:
    """The user's wheel of each project, or else the newest that all its dependants accept."""
    available = _available(folder.iterdir(), target)
    limits: dict[str, SpecifierSet] = defaultdict(SpecifierSet)
    while True:
        known_limits = dict(limits)
        chosen: dict[str, Wheel | None] = {}
        followed = set()
        waiting = deque([Requirement(f"noctule[{','.join(extras)}]"), *map(Requirement, given)])
        while waiting:
            requirement = waiting.popleft()
            name = canonicalize_name(requirement.name)
            limits[name] &= requirement.specifier
            accepted = (wheel for wheel in available[name] if limits[name].contains(wheel.version, prereleases=True))
            wheel = chosen[name] = given.get(name) or next(accepted, None)
            for extra in ("", *requirement.extras):
                if wheel is not None and (wheel, extra) not in followed:
                    followed.add((wheel, extra))
                    waiting += wheel.requirements(target, extra)
        if limits == known_limits:  # or a limit found late may have overturned an early choice
            break
    if missing := sorted(f"{name}{limits[name]}" for name, wheel in chosen.items() if wheel is None):
        raise MissingWheels(folder, target, missing)
    return sorted(wheel.path for wheel in chosen.values() if wheel is not None)


def _available(paths: Iterable[Path], target: TargetPlatform) -> dict[str, list[Wheel]]:
    """Each project's wheels that run on the board, the best first."""
    accepted = [
        *cpython_tags(target.python, [target.interpreter], target.platforms),
        *compatible_tags(target.python, target.interpreter, target.platforms),
    ]
    ranks = {tag: -place for place, tag in enumerate(accepted)}
    found = []
    for path in paths:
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
