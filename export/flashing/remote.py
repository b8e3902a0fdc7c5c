"""A running board, reached through the system's ssh."""

import contextlib
import io
import logging
import os
import shlex
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from noctule.export.flashing import probe
from noctule.export.flashing.archive import ReleaseArchive, pack_installer
from noctule.export.flashing.board.records import encode
from noctule.export.flashing.board.service import SHOW
from noctule.export.flashing.board.tree import HOME, INSTALLER, MANIFEST
from noctule.export.flashing.inventory import BoardInventory
from noctule.firmware_bridge.errors import NoctuleError

UPLOADS = ".noctule-upload"  # in the login's home
SSH_FAILED = 255
SSH_OPTIONS = ("ConnectTimeout=20", "ServerAliveInterval=15")

log = logging.getLogger(__name__)


class RemoteBoard:
    def __init__(self, destination: str, ssh: Sequence[str], prefix: str) -> None:
        self.name = destination
        self._ssh, self._prefix = ssh, prefix
        self._uploads = f"{prefix}/{UPLOADS}" if prefix else UPLOADS

    def inventory(self) -> BoardInventory:
        # The system's own Python, as the service cannot see one in a user's home.
        script = 'exec "$(PATH="$0/usr/bin:/usr/bin"; command -v python3 || echo python3)" - "$@"'
        command = ["sh", "-c", script, self._prefix, f"{self._prefix}/{HOME}", self._uploads, *SHOW]
        result = subprocess.run(self._remote(command), input=Path(probe.__file__).read_bytes(), stdout=subprocess.PIPE)
        if result.returncode == SSH_FAILED:
            raise NoctuleError(f"cannot log in to {self.name}; `ssh {self.name}` must work first")
        if result.returncode:
            raise NoctuleError(f"{self.name} does not run Python 3; install its package python3")
        answer = [line for line in result.stdout.splitlines() if line.startswith(b'{"')][-1]  # logins may chatter
        inventory = msgspec.json.decode(answer, type=BoardInventory)
        if inventory.service is None:
            raise NoctuleError(f"{self.name} does not run systemd, which Noctule's service needs")
        return inventory

    def install(self, inventory: BoardInventory, archive: ReleaseArchive) -> None:
        contents = {
            name: content
            for name, content in archive.contents.items()
            if inventory.uploaded.get(name.removeprefix("pending/")) != len(content)
        }
        self._perform(inventory, contents | {MANIFEST: encode(archive.manifest)}, "install", self._uploads)

    def roll_back(self, inventory: BoardInventory, trial_s: float) -> None:
        self._perform(inventory, {f"pending/{INSTALLER}": pack_installer()}, "rollback", str(trial_s))

    def uninstall(self, inventory: BoardInventory) -> None:
        self._perform(inventory, {f"pending/{INSTALLER}": pack_installer()}, "uninstall")

    def _perform(self, inventory: BoardInventory, contents: Mapping[str, bytes], action: str, *arguments: str) -> None:
        if inventory.volatile:
            raise NoctuleError(
                f"{self.name} has a read-only overlay root, so the {action} would be undone at its next boot; "
                "switch the overlay off (in raspi-config, or /etc/overlayroot.conf), reboot, and run this again"
            )
        asks = inventory.privilege == "password"
        if asks and not sys.stdin.isatty():
            raise NoctuleError(f"sudo on {self.name} wants a password; run this in a terminal, or log in as root")
        self._upload(contents)
        sudo = [] if inventory.privilege == "root" else ["sudo"]
        installer = [inventory.interpreter, "-I", f"{self._uploads}/pending/{INSTALLER}"]
        command = self._remote([*sudo, *installer, action, f"{self._prefix}/", *arguments], terminal=asks)
        status = subprocess.run(command, stdin=None if asks else subprocess.DEVNULL, stdout=sys.stderr).returncode
        if status == SSH_FAILED:
            raise NoctuleError(f"lost {self.name}, which finishes or falls back by itself; --status tells which")
        subprocess.run(self._remote(["rm", "-rf", self._uploads]), stdin=subprocess.DEVNULL, stdout=sys.stderr)
        if status:
            raise NoctuleError(f"the {action} on {self.name} failed")

    def _upload(self, contents: Mapping[str, bytes]) -> None:
        log.info("sending %.2f MB", sum(map(len, contents.values())) / 1e6)
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
            for name, content in contents.items():
                member = tarfile.TarInfo(name)
                member.size, member.mode = len(content), 0o600
                tar.addfile(member, io.BytesIO(content))
        unpack = 'umask 077 && mkdir -p "$0" && tar -xmf - -C "$0"'
        forget_secrets = f'rm -rf "$0/site" "$0/{MANIFEST}"'  # of a cut transfer, only wheels are worth keeping
        command = ["sh", "-c", f"{unpack} || {{ {forget_secrets}; exit 1; }}", self._uploads]
        if subprocess.run(self._remote(command), input=buffer.getvalue(), stdout=sys.stderr).returncode:
            raise NoctuleError(f"the transfer to {self.name} broke off, and nothing there has changed; run this again")

    def _remote(self, command: Sequence[str], *, terminal: bool = False) -> list[str]:
        mode = ["-t", "-oLogLevel=ERROR"] if terminal else ["-T"]  # or ssh announces the terminal's end
        return [*self._ssh, *mode, "--", self.name, shlex.join(command)]


@contextlib.contextmanager
def connect(destination: str, options: Sequence[str], prefix: str) -> Iterator[RemoteBoard]:
    """Where ssh can share a connection, a password is typed once. Of two values for an option, it takes the first."""
    ssh = ["ssh", *(f"-o{option}" for option in (*options, *SSH_OPTIONS))]
    if os.name == "nt":
        yield RemoteBoard(destination, ssh, prefix)
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        control = Path(folder, "ssh")
        ssh += ["-oControlMaster=auto", "-oControlPersist=30m", f"-oControlPath={control}"]
        try:
            yield RemoteBoard(destination, ssh, prefix)
        finally:
            if control.exists():
                subprocess.run([*ssh, "-Oexit", "--", destination], capture_output=True)
