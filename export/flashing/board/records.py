"""The records on a board: the manifest of a release archive, and the state of the installation."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from noctule.firmware_bridge.errors import NoctuleError

RECORD_VERSION = 1


@dataclass(frozen=True)
class Release:
    """Releases share the parts that did not change."""

    name: str
    environment: str  # the wheels, unpacked; named by their digest
    site: str  # the settings, and the files that they name


@dataclass(frozen=True)
class ReleaseManifest:
    release: Release
    files: dict[str, str]  # the SHA-256 of each, by its path in the archive
    links: dict[str, str]  # in the site's folder
    trial_s: float
    keep_data: bool  # whether a release that stops hearing the sensor has failed
    kept: list[str] = field(default_factory=list)  # what the site takes over from an earlier one, as SITE/PATH

    def part(self, part: str) -> dict[str, str]:
        """The digests in one folder of the archive, by their paths in it."""
        return {name.partition("/")[2]: digest for name, digest in self.files.items() if name.startswith(f"{part}/")}


@dataclass(frozen=True)
class InstallState:
    good: Release | None = None  # the last that passed its trial
    previous: Release | None = None
    failure: str = ""  # of the latest installation

    @property
    def releases(self) -> list[Release]:
        return [release for release in (self.good, self.previous) if release is not None]


def encode(record: ReleaseManifest | InstallState) -> bytes:
    values = {key: value for key, value in asdict(record).items() if value != []}  # a stored manifest has no `kept`
    return json.dumps({"version": RECORD_VERSION, **values}, indent=1).encode()


def decode_manifest(text: str) -> ReleaseManifest:
    values = _decode(text)
    return ReleaseManifest(Release(**values.pop("release")), **values)


def decode_state(text: str | None) -> InstallState:
    if text is None:
        return InstallState()
    values = _decode(text)
    good, previous = (values[key] and Release(**values[key]) for key in ("good", "previous"))
    return InstallState(good, previous, values["failure"])


def _decode(text: str) -> dict[str, Any]:
    try:
        values: dict[str, Any] = json.loads(text)
    except ValueError:
        raise NoctuleError("the board's record of its releases is damaged; uninstall, then flash again") from None
    if values.pop("version") != RECORD_VERSION:
        raise NoctuleError("a newer Noctule flashed this board; upgrade this one, or uninstall first")
    return values
