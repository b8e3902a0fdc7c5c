"""A board's root file system, mounted on the host."""

import re
import struct
from pathlib import Path

import msgspec

from noctule.export.flashing.archive import ReleaseArchive
from noctule.export.flashing.board.records import InstallState
from noctule.export.flashing.board.tree import Tree
from noctule.export.flashing.inventory import BoardInventory
from noctule.export.flashing.probe import read_home
from noctule.export.flashing.target import OLDEST_GLIBC, dotted
from noctule.firmware_bridge.errors import NoctuleError

ELF_MACHINES = {62: "x86_64", 183: "aarch64"}
ELF_MACHINE_OFFSET = 18


class Card:
    def __init__(self, root: Path, python: str | None = None) -> None:
        """`python` is for a folder that holds no system yet, which is then taken to be for aarch64."""
        if not root.is_dir():
            raise NoctuleError(f"{root} is not a folder; mount the card's root partition there")
        self.name = str(root)
        self._tree, self._python = Tree(root), python

    def inventory(self) -> BoardInventory:
        return msgspec.convert(read_home(self._tree.home) | self._system(), BoardInventory)

    def install(self, inventory: BoardInventory, archive: ReleaseArchive) -> None:
        self._tree.stage(archive.manifest, archive.contents.__getitem__)

    def roll_back(self, inventory: BoardInventory, trial_s: float) -> None:
        self._tree.activate(inventory.state.previous)
        self._tree.state = InstallState(inventory.state.previous, inventory.state.good)
        self._tree.tidy()

    def uninstall(self, inventory: BoardInventory) -> None:
        self._tree.uninstall()

    def _system(self) -> dict[str, object]:
        link = self._tree.root / "usr/bin/python3"
        named = re.fullmatch(r"python(3\.\d+)", link.readlink().name) if link.is_symlink() else None
        if named is None:
            if self._python is None:
                raise NoctuleError(
                    f"{self.name} has no usr/bin/python3; mount the card's root partition there, not its boot "
                    "partition, or give --python if the system is added later"
                )
            return {"machine": "aarch64", "python": self._python, "glibc": dotted(OLDEST_GLIBC)}
        with link.with_name(named[0]).open("rb") as program:
            (code,) = struct.unpack_from("<H", program.read(64).ljust(64), ELF_MACHINE_OFFSET)
        packages = self._tree.root / "var/lib/dpkg/status"
        listing = packages.read_text("utf-8", "replace") if packages.exists() else ""
        glibc = re.search(r"^Package: libc6\n(?:.+\n)*?Version: (\d+\.\d+)", listing, re.MULTILINE)
        return {
            "machine": ELF_MACHINES.get(code, "32-bit"),
            "python": named[1],
            "glibc": glibc[1] if glibc else dotted(OLDEST_GLIBC),
        }
