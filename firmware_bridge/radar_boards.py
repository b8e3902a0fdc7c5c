"""Which shipped profiles are for which board. A profile holds its board's antenna settings, and skews any other's."""

from pathlib import Path

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.radar_profile import SHIPPED_PROFILES, profile_file

# By the platform that the firmware names, in lower case. TI's demo for the ODS calls itself an AOP.
BOARDS: dict[str, tuple[str, ...]] = {
    "xwr16xx": ("xwr16xx",),
    "xwr18xx": ("xwr18xx",),
    "xwr64xx": ("xwr68xx",),
    "xwr68xx": ("xwr68xx",),
    "xwr68xx_aop": ("xwr68xx-aop", "xwr68xx-ods"),
    "xwrl6432": ("xwrl6432",),
    "xwrl6432aop": ("xwrl6432-aop",),
    **dict.fromkeys(("xwr14xx", "xwr18xx_aop", "xwrl1432", "xwrl6432wcsp", "xwrl684x"), ()),
}
ONE_PORT_PLATFORMS = ("xwrl6432", "xwrl1432")


def shipped_profile(platform: str) -> Path:
    """The profile for a radar that was given none. It is never a guess."""
    names = BOARDS.get(platform.lower(), ())
    if len(names) != 1:
        raise NoctuleError(_advice(platform, names))
    return SHIPPED_PROFILES / f"{names[0]}.cfg"


def is_shipped(cfg: Path) -> bool:
    return profile_file(cfg).parent == SHIPPED_PROFILES


def check_board(cfg: Path, platform: str) -> None:
    """Refuses a shipped profile that is for another board. A user's own is taken on trust."""
    names, name = BOARDS.get(platform.lower()), profile_file(cfg).stem
    if is_shipped(cfg) and names is not None and name.removesuffix("-flight") not in names:
        raise NoctuleError(f"the profile {name} is for another board's antennas: {_advice(platform, names)}")


def has_one_port(platform: str) -> bool:
    return platform.lower().startswith(ONE_PORT_PLATFORMS)


def _advice(platform: str, names: tuple[str, ...]) -> str:
    if not names:
        return f"no profile is shipped for the {platform}; give --cfg FILE"
    options = " or ".join(f"--cfg {name}" for name in names)
    ambiguity = ", as do boards with different antennas" if len(names) > 1 else ""
    return f"the radar calls itself {platform}{ambiguity}; give {options}"
