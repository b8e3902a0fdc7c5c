"""Long-running commands under test, and a stock MAVLink client to hear them."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from pymavlink.dialects.v20 import ardupilotmega
from support.predictions import eventually

NOCTULE = Path(sys.executable).with_name("noctule")


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(f"{name} is not on the PATH")


class Running:
    def __init__(self, process, folder):
        self.process, self._folder = process, folder

    @property
    def output(self):
        return (self._folder / "out").read_text()

    @property
    def log(self):
        return (self._folder / "err").read_text()

    def lines(self):
        return [json.loads(line) for line in self.output.splitlines(keepends=True) if line.endswith("\n")]

    def until(self, condition):
        def check():
            assert self.process.poll() is None, self.log
            return condition()

        return eventually(check)


@contextlib.contextmanager
def running(*arguments, program=NOCTULE, **options):
    """Starts a program, and stops it at the end. Noctule must then exit cleanly."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with (folder / "out").open("wb") as out, (folder / "err").open("wb") as err:
            process = subprocess.Popen([program, *map(str, arguments)], stdout=out, stderr=err, **options)
        command = Running(process, folder)
        try:
            yield command
        finally:
            process.send_signal(signal.SIGTERM)
            try:
                process.wait(20)
            finally:
                process.kill()
        if program == NOCTULE:
            assert process.returncode in (0, -signal.SIGKILL), command.log
            assert "Traceback" not in command.log


class StockClient:
    """pymavlink's own parser on a loopback port."""

    def __init__(self):
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        self._socket.bind(("127.0.0.1", 0))
        self._socket.setblocking(False)
        self.port = self._socket.getsockname()[1]
        self.url = f"udpout:127.0.0.1:{self.port}"
        self.codec = ardupilotmega.MAVLink(None, srcSystem=7, srcComponent=1)
        self.messages, self.sender = [], None

    def poll(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                data, self.sender = self._socket.recvfrom(65536)
                self.messages += self.codec.parse_buffer(data) or []
        return self.messages

    def payloads(self, payload_type):
        tunnels = (each for each in self.poll() if each.get_type() == "TUNNEL" and each.payload_type == payload_type)
        return [bytes(each.payload[: each.payload_length]) for each in tunnels]

    def send(self, message):
        self._socket.sendto(message.pack(self.codec), self.sender)

    def close(self):
        self._socket.close()
