"""An autopilot that answers, streams and forwards as ArduPilot's and PX4's sources do, and a node to put before it."""

import math
import os
import socket
import tty
from contextlib import ExitStack, closing, suppress

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as stock
from support.predictions import ZURICH

from noctule.edge import Pipeline, load_settings
from noctule.edge.core.status import Fault
from noctule.edge.link.base import LinkContext
from noctule.edge.link.registry import open_link
from noctule.firmware_bridge.frames import PointFrame

ARDUPILOT, PX4 = stock.MAV_AUTOPILOT_ARDUPILOTMEGA, stock.MAV_AUTOPILOT_PX4
SYSTEM_TIME, ATTITUDE, POSITION, GPS, EKF_STATUS, ESTIMATOR_STATUS = 2, 30, 33, 24, 193, 230
STREAMING = {ATTITUDE: 10, POSITION: 5, GPS: 2}
NAVIGATING = 831  # the estimator's flags in a real flight
GPS_DATE_S = 1_900_000_000  # at 0 on the test's clock
TICK_S = 0.025


class UdpPort:
    """One of an autopilot's ports. Several aircraft that share one are on one link."""

    def __init__(self):
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.setblocking(False)
        self.url = f"udpout:127.0.0.1:{self.socket.getsockname()[1]}"
        self.messages, self._parser, self._peer = [], stock.MAVLink(None), None

    def poll(self):
        with suppress(BlockingIOError):
            while True:
                self.messages += self._parser.parse_buffer(self._read()) or []
        return self.messages

    def heard(self, kind):
        return [each for each in self.poll() if each.get_type() == kind]

    def _read(self):
        data, self._peer = self.socket.recvfrom(65536)
        return data

    def write(self, data):
        if self._peer:
            self.socket.sendto(data, self._peer)

    def close(self):
        self.socket.close()


class SerialPort(UdpPort):
    """A transparent radio or a cable."""

    def __init__(self):
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        self.url = os.ttyname(self._theirs)
        self.messages, self._parser = [], stock.MAVLink(None)

    def _read(self):
        return os.read(self._ours, 65536)

    def write(self, data):
        with suppress(BlockingIOError):
            os.write(self._ours, data)

    def close(self):
        os.close(self._ours)
        os.close(self._theirs)


class FakeAutopilot:
    """Hovers at `place`, heading east. With a device's `kind`, it is a camera, gimbal or antenna tracker instead.

    It streams only `rates_hz` until asked, denies over 80% of `loop_hz` as ArduPilot does, and forwards only to
    ports on which it has heard someone.
    """

    def __init__(self, *ports, system=7, component=1, kind=stock.MAV_TYPE_QUADROTOR, firmware=ARDUPILOT, **state):
        self.ports, self.kind, self.firmware = ports, kind, firmware
        self.codec = stock.MAVLink(None, system, component)
        self.place, self.mode, self.loop_hz, self.booted_s = ZURICH, 0, 400, -100.0
        self.fix_type, self.flags, self.accuracy_m = 3, NAVIGATING, 0.4
        self.rates_hz, self.from_s, self.until_s = {}, 0.0, math.inf
        self.obeys, self.version_1, self.knows_intervals = True, False, True
        assert state.keys() <= vars(self).keys()
        vars(self).update(state)
        self.refusals, self._read = 0, dict.fromkeys(ports, 0)
        self._rates_hz = {port: {0: 1, **self.rates_hz} for port in ports}
        self._due_s = {}

    def reboot(self, now_s):
        self.booted_s, self._rates_hz = now_s, {port: {0: 1, **self.rates_hz} for port in self.ports}

    def step(self, now_s):
        for port in self.ports:
            news, self._read[port] = port.poll()[self._read[port] :], len(port.messages)
            if not self.from_s <= now_s < self.until_s:
                continue
            for message in news:
                self._handle(port, message, now_s)
            for message_id, rate_hz in self._rates_hz[port].items():
                if now_s >= self._due_s.get((port, message_id), 0) - 1e-6:
                    self._due_s[port, message_id] = now_s + 1 / rate_hz
                    self.send(port, self._message(message_id, now_s))

    def send(self, port, message):
        port.write(message.pack(self.codec, force_mavlink1=self.version_1))

    def _handle(self, port, message, now_s):
        kind, addressee = message.get_type(), getattr(message, "target_system", 0)
        if not addressee:
            for other in self.ports:
                if other is not port and other.messages:
                    other.write(bytes(message.get_msgbuf()))
        if not self.obeys or addressee not in (0, self.codec.srcSystem):
            return
        if kind == "TIMESYNC" and not message.tc1:
            self.send(port, self.codec.timesync_encode(round((now_s - self.booted_s) * 1e9), message.ts1))
        elif kind == "COMMAND_LONG" and message.target_component == self.codec.srcComponent:
            result = self._set_interval(port, message)
            self.refusals += result != stock.MAV_RESULT_ACCEPTED
            asker = message.get_srcSystem(), message.get_srcComponent()
            self.send(port, self.codec.command_ack_encode(message.command, result, 0, 0, *asker))
        elif kind == "REQUEST_DATA_STREAM" and self.firmware == ARDUPILOT:
            streams = {stock.MAV_DATA_STREAM_EXTRA1: ATTITUDE, stock.MAV_DATA_STREAM_POSITION: POSITION}
            self._rates_hz[port][streams[message.req_stream_id]] = message.req_message_rate

    def _set_interval(self, port, command):
        if command.command != stock.MAV_CMD_SET_MESSAGE_INTERVAL or not self.knows_intervals:
            return stock.MAV_RESULT_UNSUPPORTED
        ardupilot = self.firmware == ARDUPILOT
        if command.param1 not in (ATTITUDE, POSITION, GPS, SYSTEM_TIME, EKF_STATUS if ardupilot else ESTIMATOR_STATUS):
            return stock.MAV_RESULT_DENIED if ardupilot else stock.MAV_RESULT_FAILED
        if ardupilot and command.param2 // 1000 * 800 < 1e6 / self.loop_hz:
            return stock.MAV_RESULT_DENIED
        self._rates_hz[port][int(command.param1)] = 1e6 / command.param2
        return stock.MAV_RESULT_ACCEPTED

    def _message(self, message_id, now_s):
        codec, boot_ms = self.codec, round((now_s - self.booted_s) * 1e3)
        place = np.rint(np.multiply(self.place, [1e7, 1e7, 1e3])).astype(int).tolist()
        h_acc_mm = 900 if self.fix_type >= 2 else 2**32 - 1
        return {
            0: lambda: codec.heartbeat_encode(self.kind, self.firmware, 1, self.mode, 4),
            SYSTEM_TIME: lambda: codec.system_time_encode(round((GPS_DATE_S + now_s) * 1e6), boot_ms),
            ATTITUDE: lambda: codec.attitude_encode(boot_ms, 0, 0, math.pi / 2, 0, 0, 0),
            POSITION: lambda: codec.global_position_int_encode(boot_ms, *place, 0, 0, 0, 0, 0),
            GPS: lambda: codec.gps_raw_int_encode(0, self.fix_type, *place, 100, 100, 0, 0, 9, h_acc=h_acc_mm),
            EKF_STATUS: lambda: codec.ekf_status_report_encode(self.flags, 0, 0, 0, 0, 0),
            ESTIMATOR_STATUS: lambda: codec.estimator_status_encode(0, self.flags, *[0] * 6, self.accuracy_m, 1),
        }[message_id]()


def walker(t):
    """Four points of someone who walks away from the radar, 5 m ahead at the start."""
    return np.array([[x, 5 + t / 2, z, 0.5, 20] for x in (-0.1, 0.1) for z in (-0.1, 0.1)])


class SimulatedNode(ExitStack):
    """A node's real links and pipeline on a simulated clock. `scene(t)` gives radar points, or a whole prediction."""

    def __init__(self, *ports, scene=walker, start_s=0.0, **tables):
        super().__init__()
        self.settings, self._scene, self._start_s = load_settings(flags=tables), scene, start_s
        self.pipeline = Pipeline(self.settings)
        context = LinkContext(self.settings.link, "drone", 1, wants_pose=self.pipeline.extrinsics.follows_autopilot)
        self.links = [self.enter_context(closing(open_link(port.url, context))) for port in ports]
        self.inputs, self.predictions, self._tick = [], [], 0

    @property
    def faults(self):
        own = self.pipeline.status("drone", 1, self._tick * TICK_S).faults
        return ({*own} & {Fault.NO_POSE}) | {fault for link in self.links for fault in link.faults}

    def run(self, seconds, *devices):
        """Returns the predictions of that time. The devices' clock reads `start_s` when the node starts."""
        before = len(self.predictions)
        for self._tick in range(self._tick, self._tick + round(seconds / TICK_S)):  # noqa: B020
            now_s = self._tick * TICK_S
            if self._tick % 40 == 0:
                for link in self.links:
                    link.announce(self.pipeline.status("drone", 1, now_s), now_s)
            for device in devices:
                device.step(self._start_s + now_s)
            inputs = [each for link in self.links for each in link.service(now_s)]
            seen = self._scene(now_s) if self._tick % 4 == 0 else None
            if isinstance(seen, np.ndarray):
                inputs.append((now_s, PointFrame(self._tick // 4, seen)))
                seen = None
            self.inputs += inputs
            for prediction in filter(None, [*(p for each in inputs for p in self.pipeline.step(*each)), seen]):
                self.predictions.append(prediction)
                for link in self.links:
                    link.publish(prediction, now_s)
        self._tick += 1
        return self.predictions[before:]


def places(predictions):
    """The latitude, longitude and altitude of every track that has them."""
    rows = [each.world.to_geodetic(each.tracks.states[:, :3]) for each in predictions if each.world]
    return np.vstack([np.empty((0, 3)), *rows])
