"""What is on a board or its card."""

from typing import Literal

import msgspec

from noctule.export.flashing.board.records import InstallState, Release, decode_manifest, decode_state
from noctule.export.flashing.board.service import Health
from noctule.export.flashing.board.tree import DATA, SITES
from noctule.export.flashing.target import TargetPlatform, parse_version


class BoardInventory(msgspec.Struct, frozen=True):
    """The probe's answer."""

    machine: str
    python: str
    glibc: str
    environments: list[str]
    stored_state: str | None = msgspec.field(name="state", default=None)
    manifest: str | None = None  # of an unfinished installation
    settings: dict[str, str] = {}  # each release's settings file, by the release's name
    extras: dict[str, str] = {}  # each release's extras
    # Only a running board has these.
    service: str | None = None
    interpreter: str = ""
    privilege: Literal["root", "sudo", "password"] = "root"
    uploaded: dict[str, int] = {}  # the sizes of wheels from a transfer that was cut
    volatile: bool = False  # whether what is written is lost at the next boot

    @property
    def target(self) -> TargetPlatform:
        return TargetPlatform(self.machine, parse_version(self.python), parse_version(self.glibc))

    @property
    def state(self) -> InstallState:
        return decode_state(self.stored_state)

    @property
    def pending(self) -> Release | None:
        return None if self.manifest is None else decode_manifest(self.manifest).release

    @property
    def latest(self) -> Release | None:
        """The release that the next flash builds on."""
        return self.pending or self.state.good

    @property
    def health(self) -> Health | None:
        return None if self.service is None else Health.parse(self.service)

    @property
    def fingerprint(self) -> tuple[object, ...]:
        """Differs after any installation, so an equal one shows that nothing was done."""
        return self.state, self.pending, self.health and self.health.process

    def report(self) -> str:
        state, health = self.state, self.health
        rows = {
            "board": f"{self.machine}, Python {self.python}, glibc {self.glibc}",
            "release": state.good.name if state.good else "none",
            "previous": state.previous and state.previous.name,
            "pending": self.pending and f"{self.pending.name}, to be finished at the next boot",
            "node": state.good and health and (f"running: {health.text}" if health.running else health.state),
            "settings": state.good and f"/{SITES}/{state.good.site}",
            "recordings": state.good and f"/{DATA}/recordings, unless the settings name another disk",
            "last flash": state.failure,
        }
        return "\n".join(f"{name:<11} {value}" for name, value in rows.items() if value)
