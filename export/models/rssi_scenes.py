"""Simulated windows of RSSI packets, on random sites or on a calibrated one."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from noctule.edge.rssi.radio_map import RESIDUALS
from noctule.edge.rssi.site import Site
from noctule.edge.rssi.windows import WINDOW, describe
from noctule.firmware_bridge.frames import Floats

TAGS_PER_SCENE = 16
STRAY_SHARE, STRAY_DB = 0.005, 25.0
YOUNG_SHARE = 0.35  # of windows, which hold a tag's first few transmissions


@dataclass(frozen=True, slots=True)
class Scene:
    """Anchors by column, in a frame at the area's centre."""

    places_m: Floats  # (A, 2)
    rise2: Floats
    exponent: Floats
    scatter2: Floats
    shadow2: Floats
    area_m: Floats
    speed_mps: float
    reach_m: float  # of the radios
    noise: Floats  # a pool of standardised draws
    site: Site | None = None  # for its radio map


def random_scene(rng: np.random.Generator) -> Scene:
    """The features have no scale, so every site is about 100 m wide, and the speed varies instead."""
    count = round(_log_uniform(rng, 3, 50))
    half_m = 50 * np.exp(rng.normal(0, 0.3) * np.array([1, -1]))
    places = rng.uniform(-1, 1, (count, 2))
    if rng.random() < 0.3:  # on the walls
        places /= np.abs(places).max(axis=1, keepdims=True)
    scatter_db = _log_uniform(rng, 0.3, 8)
    fading = np.log(rng.gamma(_log_uniform(rng, 1, 100), size=512))  # Nakagami's, from Rayleigh to nearly normal
    return Scene(
        places * half_m,
        np.full(count, _log_uniform(rng, 0.2, 20) ** 2),
        np.clip(rng.uniform(1.3, 4) + rng.normal(0, 0.25, count), 0.8, None),
        (scatter_db * rng.uniform(0.85, 1.15, count)) ** 2,
        np.full(count, (scatter_db * max(rng.uniform(-0.4, 1.0), 0)) ** 2),
        np.concatenate([-half_m, half_m]),
        _log_uniform(rng, 0.3, 6),
        rng.uniform(110, 300) / math.sqrt(count) if rng.random() < 0.5 else math.inf,
        (fading - fading.mean()) / fading.std(),
    )


def site_scene(site: Site, rng: np.random.Generator) -> Scene:
    x, y, *laws = np.array([(a.x, a.y, a.rise2, a.exponent, a.scatter2, a.shadow2) for a in site.anchors.values()]).T
    field, density = site.field, np.exp(site.log_density)
    area_m = np.array([field.west, field.south, field.east, field.north])
    noise = rng.choice(RESIDUALS, 512, p=density / density.sum())
    reach_m = math.inf if rng.random() < 0.7 else rng.uniform(0.3, 1) * math.dist(area_m[:2], area_m[2:])
    rise2, exponent, scatter2, shadow2 = laws
    return Scene(
        np.column_stack([x, y]), rise2, exponent, scatter2, shadow2, area_m, field.speed_mps, reach_m, noise, site
    )


def draw(count: int, rng: np.random.Generator, site: Site | None) -> tuple[NDArray[np.float32], ...]:
    """Features, the true offset from the first guess in units of the scale, and that scale in metres."""
    parts = []
    for _ in range(math.ceil(count / TAGS_PER_SCENE)):
        scene = site_scene(site, rng) if site else random_scene(rng)
        packets, truth_m = _hear(scene, rng)
        windows = describe(packets, scene.area_m, scene.speed_mps)
        parts.append((windows.features, (truth_m - windows.guess_m) / windows.scale_m, windows.scale_m))
    return tuple(np.concatenate(column, dtype=np.float32) for column in zip(*parts, strict=True))


def _hear(scene: Scene, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Tags on straight paths: their windows, and where they are at the last packet."""
    tags, anchors = TAGS_PER_SCENE, len(scene.places_m)
    sends = max(math.ceil(1.5 * WINDOW / anchors), 2 if scene.reach_m == math.inf else 16)
    t = _log_uniform(rng, 0.05, 3) * np.arange(1 - sends, 1)
    truth_m = rng.uniform(scene.area_m[:2], scene.area_m[2:], (tags, 2))
    velocities = scene.speed_mps * np.exp(rng.normal(-0.35, 0.9, (tags, 1))) * rng.normal(size=(tags, 2))
    paths_m = np.clip(truth_m[:, None] + t[:, None] * velocities[:, None], scene.area_m[:2], scene.area_m[2:])
    flat2 = ((paths_m[:, :, None] - scene.places_m) ** 2).sum(axis=3)
    shape = flat2.shape
    excess_db = -5 * scene.exponent * np.log10(flat2 + scene.rise2) + _map_db(scene.site, paths_m)
    excess_db += np.sqrt(scene.shadow2 / 2) * rng.normal(size=(tags, 1, anchors))
    excess_db += np.sqrt(scene.scatter2 + scene.shadow2 / 2) * rng.choice(scene.noise, shape)
    excess_db += (rng.random(shape) < STRAY_SHARE) * rng.uniform(-STRAY_DB, STRAY_DB, shape)

    age = np.where(rng.random(tags) < YOUNG_SHARE, rng.geometric(0.4, tags), sends)
    heard = (flat2 < scene.reach_m**2) & (rng.random(shape) > rng.uniform(0, 0.6) ** 2)
    heard &= (np.arange(sends)[::-1] < age[:, None])[:, :, None]
    heard[np.arange(tags), -1, flat2[:, -1].argmin(axis=1)] = True
    arrival = np.where(heard, np.arange(sends)[:, None] + rng.random(shape), -1).reshape(tags, -1)
    latest = np.argsort(arrival, axis=1)[:, -WINDOW:]
    send, anchor, tag = *np.divmod(latest, anchors), np.arange(tags)[:, None]
    columns = (t[send], *scene.places_m.T[:, anchor], scene.rise2[anchor], excess_db[tag, send, anchor])
    laws = (scene.exponent[anchor], (scene.scatter2 + scene.shadow2)[anchor])
    return np.stack([*columns, *laws], axis=2) * heard[tag, send, anchor, None], truth_m


def _map_db(site: Site | None, paths_m: Floats) -> Floats | float:
    if site is None or site.map is None:
        return 0.0
    shape = np.array(site.map.cells.shape[2:0:-1])
    index = np.clip((paths_m + site.centre_m - site.map.corner_m) // site.map.cell_m, 0, shape - 1).astype(int)
    layers = dict(zip(site.map.anchors, site.map.cells[:, index[..., 1], index[..., 0], 0], strict=True))
    return np.stack([layers.get(name, np.zeros(paths_m.shape[:2])) for name in site.anchors], axis=2)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))
