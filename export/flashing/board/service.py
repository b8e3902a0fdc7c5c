"""The node as a systemd service, and the judgement of whether it came up healthy."""

import re
import signal
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from noctule.export.flashing.board.tree import UNIT
from noctule.firmware_bridge.errors import NoctuleError

USER = "noctule"
SHOW = ("systemctl", "show", "--property=ActiveState,MainPID,StatusText", UNIT)
NO_DATA = "no sensor data"
POLL_S = 0.5
TRIAL_TIMEOUT_FACTOR = 4  # times the trial, for a node on a busy board or a sensor that is slow to start
LOG_LINES = 10


@dataclass(frozen=True)
class Health:
    state: str  # systemd's word for it
    process: str
    text: str  # the node's own, from `feed_watchdog`

    @classmethod
    def parse(cls, shown: str) -> "Health":
        values = dict(line.partition("=")[::2] for line in shown.splitlines())
        return cls(values["ActiveState"], values.get("MainPID", "0"), values.get("StatusText", ""))

    @property
    def running(self) -> bool:
        return self.state == "active"

    @property
    def uptime_s(self) -> float:
        return self._figure(r"up (\d+) s")

    @property
    def hears_sensor(self) -> bool:
        return self.running and self._figure(r"(\d+) frames") > 0 and NO_DATA not in self.text

    def _figure(self, pattern: str) -> int:
        found = re.search(pattern, self.text)
        return int(found[1]) if found else 0


def run(*command: str | Path, check: bool = True) -> str:
    """What the command printed."""
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if check and result.returncode:
        raise NoctuleError(explain_failure(command, result.returncode, result.stderr))
    return result.stdout


def explain_failure(command: Sequence[str | Path], status: int, errors: str) -> str:
    if status < 0:
        return f"{Path(command[0]).name} was killed by {signal.Signals(-status).name}"
    return errors.strip().rpartition("\n")[2] or f"{Path(command[0]).name} ended with status {status}"


def health() -> Health:
    return Health.parse(run(*SHOW))


def create_user(home: Path) -> None:
    if not run("getent", "passwd", USER, check=False):
        group = ["--gid", USER] if run("getent", "group", USER, check=False) else ["--user-group"]
        run("useradd", "--system", *group, "--no-create-home", "--home-dir", home, "--shell", "/usr/sbin/nologin", USER)


def stop() -> None:
    run("systemctl", "stop", UNIT, check=False)  # there may be no such unit yet


def reload() -> None:
    run("systemctl", "daemon-reload")
    run("udevadm", "control", "--reload", check=False)  # a container has no udev
    run("udevadm", "trigger", "--subsystem-match=tty", check=False)


def start() -> None:
    """Returns once the node has announced itself, or failed to."""
    run("systemctl", "start", UNIT, check=False)


def pass_trial(trial_s: float, *, needs_data: bool) -> Health:
    """One process must keep its loop turning for the whole trial."""
    first = now = health()
    deadline_s = time.monotonic() + TRIAL_TIMEOUT_FACTOR * trial_s + TRIAL_TIMEOUT_FACTOR
    while now.running and now.process == first.process:
        lasted = now.uptime_s - first.uptime_s >= trial_s
        if lasted and (now.hears_sensor or not needs_data):
            return now
        if time.monotonic() > deadline_s:
            no_data = "the node hears no sensor, and the release before it did; give --allow-no-data if that is meant"
            raise NoctuleError(_with_log(no_data if lasted else "the node's loop stopped turning"))
        time.sleep(POLL_S)
        now = health()
    raise NoctuleError(_with_log("the node stopped" if first.running else "the node did not start"))


def _with_log(problem: str) -> str:
    lines = run("journalctl", f"--unit={UNIT}", f"--lines={LOG_LINES}", "--output=cat", check=False).splitlines()
    return "\n  | ".join([problem, *lines])
