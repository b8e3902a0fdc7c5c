"""Small recordings, with what a live node would have decoded from them."""

from contextlib import closing

from support.wire import cloud, plain

from noctule.firmware_bridge.protocols import ti
from noctule.firmware_bridge.recorder import Recorder
from noctule.firmware_bridge.settings import SensorSettings
from noctule.firmware_bridge.stream import Stream

MB = 1_000_000


def dated(frames):
    frames = list(frames)
    return [t for t, _ in frames], plain(frame for _, frame in frames)


def feed(recorder, frames, points=3):
    """Each frame comes in two reads, so that some span two files."""
    settings, live = SensorSettings(), []
    stream = Stream(settings)
    recorder.sensor_opened(0, 0.0, settings, None)
    for n in range(frames):
        wire = ti.encode(cloud(n, points))
        for now_ns, data in ((n * 50_000_000 + n * n % 977, wire[:50]), (n * 50_000_000 + 9_000_001, wire[50:])):
            recorder.sensor_bytes(0, now_ns / 1e9, data)
            live += stream.feed(now_ns / 1e9, data)
    return live


def record(path, frames, max_bytes=MB, points=3, ring=""):
    with closing(Recorder(path, max_bytes, ring=ring)) as recorder:
        return feed(recorder, frames, points)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
