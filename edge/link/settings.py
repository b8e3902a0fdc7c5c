"""Settings of the links."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from noctule.firmware_bridge.settings import Finite, Section

SystemId = Annotated[int, Meta(ge=1, le=255)]


class FollowSettings(Section, frozen=True):
    """Sends FOLLOW_TARGET, which steers a vehicle in follow mode."""

    track_id: Annotated[int, Meta(ge=1)]
    system_id: SystemId  # the target's own, as in ArduPilot's FOLL_SYSID


class TlsSettings(Section, frozen=True):
    ca_file: Path | None = None  # the system's authorities if unset
    certificate_file: Path | None = None
    key_file: Path | None = None
    key_password_file: Path | None = None  # for a key that is protected by a passphrase, as TAK Server's are


class MqttSettings(Section, frozen=True):
    username: str | None = None
    password_file: Path | None = None
    send_rssi: bool = False
    receive_rssi: bool = False


class CotSettings(Section, frozen=True):
    type: Annotated[str, Meta(pattern=r"^\w(-\w+)*$")] = "a-u-G"
    geoid_separation_m: Finite | None = None  # without it, height above the ellipsoid is sent as unknown


class LinkSettings(Section, frozen=True):
    urls: tuple[str, ...] = ()
    system_id: SystemId | None = None  # the autopilot's if unset, or 1 without one
    bytes_per_s: Annotated[float, Meta(ge=300, le=1e9)] | None = None  # 1,000 on serial links if unset
    signing_key_file: Path | None = None
    follow: FollowSettings | None = None
    tls: TlsSettings = TlsSettings()
    mqtt: MqttSettings = MqttSettings()
    cot: CotSettings = CotSettings()
