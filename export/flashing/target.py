"""What a board can run."""

from dataclasses import dataclass

from noctule.firmware_bridge.errors import NoctuleError

Version = tuple[int, int]

MACHINES = ("aarch64", "x86_64")
OLDEST_PYTHON = (3, 10)
OLDEST_GLIBC = (2, 28)  # what ONNX Runtime's wheels need
FIRST_MANYLINUX_MINOR = 17  # the oldest glibc with a tag for aarch64, known as manylinux2014


def dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def parse_version(text: str) -> Version:
    major, minor, *_ = text.split(".")
    return int(major), int(minor)


@dataclass(frozen=True)
class TargetPlatform:
    machine: str
    python: Version
    glibc: Version = OLDEST_GLIBC

    def __post_init__(self) -> None:
        if self.machine not in MACHINES:
            raise NoctuleError(f"the board's system is {self.machine}; Noctule needs a 64-bit one, for ARM or x86")
        if self.python < OLDEST_PYTHON or self.glibc < OLDEST_GLIBC:
            raise NoctuleError(
                f"the board has Python {dotted(self.python)} and glibc {dotted(self.glibc)}; Noctule needs "
                f"{dotted(OLDEST_PYTHON)} and {dotted(OLDEST_GLIBC)}, as in Raspberry Pi OS Bookworm or JetPack 6"
            )

    def __str__(self) -> str:
        return f"{self.machine}, Python {dotted(self.python)}"

    @property
    def platforms(self) -> list[str]:
        """The best first."""
        manylinux = [f"manylinux_2_{minor}" for minor in range(self.glibc[1], FIRST_MANYLINUX_MINOR - 1, -1)]
        return [f"{family}_{self.machine}" for family in (*manylinux, "manylinux2014", "linux")]

    @property
    def interpreter(self) -> str:
        return f"cp{self.python[0]}{self.python[1]}"

    @property
    def markers(self) -> dict[str, str]:
        """The board, as the conditions on a requirement see it."""
        return {
            "python_version": dotted(self.python),
            "python_full_version": f"{dotted(self.python)}.0",
            "implementation_name": "cpython",
            "platform_python_implementation": "CPython",
            "os_name": "posix",
            "sys_platform": "linux",
            "platform_system": "Linux",
            "platform_machine": self.machine,
        }
