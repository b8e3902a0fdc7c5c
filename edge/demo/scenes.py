"""The demo's scenes: what the simulated sensor sends on the wire, and what is really there."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from noctule.edge.core.geodesy import world_at
from noctule.edge.sim import beat, fusion, gnss, points, rssi
from noctule.firmware_bridge.frames import Floats
from noctule.firmware_bridge.protocols import nmea, rssi_text, ti, urad
from noctule.firmware_bridge.settings import UradSettings

BEAT_RATE_HZ = 20.0
GNSS_RATE_HZ = 5.0


class DemoMoment(NamedTuple):
    t: float
    wire: bytes  # exactly one frame
    truth: dict[Any, Floats]


@dataclass(frozen=True)
class Scene:
    moments: Iterator[DemoMoment]
    protocol: str
    match_m: float  # how near a track must be to count as a target's
    settings: dict[str, Any] = field(default_factory=dict)
    anchors_m: list[list[float]] = field(default_factory=list)
    gateway: Iterator[tuple[float, bytes]] | None = None  # what a second sensor sends


def radar_scene(seed: int, count: int = 3, points_each: float = 6.0) -> Scene:
    """People in a furnished hall, before a TI radar."""
    walk = points.walkers(seed=seed, count=count, points_each=points_each)
    moments = (DemoMoment(each.t, ti.encode(each.frame), each.truth) for each in walk)
    return Scene(moments, "ti", match_m=1.0, settings={"forecast": {"step_s": 0.2}})


def _beat(seed: int) -> Scene:
    """A cyclist and a walker who come and go before a uRAD, with leakage and now and then another radar's chirp."""
    radar = beat.BeatRadar(
        urad.sweep(UradSettings()),
        UradSettings().samples,
        triangular=True,
        noise=8,
        leakage=300,
        leakage_range_m=0.4,
        interference=600,
        interference_probability=0.1,
    )

    def moments() -> Iterator[DemoMoment]:
        random = np.random.default_rng(seed)
        for t in itertools.count(0.0, 1 / BEAT_RATE_HZ):
            targets = [
                beat.Reflector(mean_m + swing_m * math.sin(t / 4), swing_m / 4 * math.cos(t / 4), amplitude=amplitude)
                for mean_m, swing_m, amplitude in ((32, -12, 35), (10, 4, 60))
            ]
            truth = {index: np.array([0, target.range_m, 0]) for index, target in enumerate(targets)}
            yield DemoMoment(t, urad.encode(radar.frame(targets, random)), truth)

    return Scene(moments(), "urad", match_m=1.0, settings={"sensor": {"protocol": "urad"}})


def _rssi(seed: int) -> Scene:
    """Three tags carried about a hall with twelve calibrated anchors."""
    hall = rssi.Hall(seed)
    moments = (DemoMoment(t, rssi_text.encode_json(reading), truth) for t, reading, truth in hall.packets())
    anchors_m = [position.tolist() for position in hall.anchors.values()]
    return Scene(moments, "json", match_m=8.0, settings={"rssi": hall.settings()}, anchors_m=anchors_m)


def _fusion(seed: int) -> Scene:
    """Five people before a radar, of whom three carry tags."""
    scene = fusion.TaggedHall(seed)
    moments = (DemoMoment(each.t, ti.encode(each.frame), each.truth) for each in scene.moments())
    gateway = ((each.t, rssi_text.encode_json(reading)) for each in scene.moments() for reading in each.readings)
    anchors_m = [position.tolist() for position in scene.hall.anchors.values()]
    return Scene(moments, "ti", match_m=1.0, settings=scene.settings(), anchors_m=anchors_m, gateway=gateway)


def _gnss(seed: int) -> Scene:
    """A car on a winding circuit, whose receiver has 2 m of 1/f noise."""
    world = world_at(gnss.ORIGIN)
    moments = (
        DemoMoment(t, nmea.encode(fix, t), {0: world.to_local(*truth)})
        for t, fix, truth in gnss.drive(seed=seed, rate_hz=GNSS_RATE_HZ)
    )
    return Scene(moments, "nmea", match_m=20.0, settings={"pose": {"origin": gnss.ORIGIN}})


SCENES: dict[str, Callable[[int], Scene]] = {
    "radar": radar_scene,
    "beat": _beat,
    "rssi": _rssi,
    "gnss": _gnss,
    "fusion": _fusion,
}
