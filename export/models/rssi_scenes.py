"""Windows of scans along made-up paths through a surveyed site."""

import math

import numpy as np
from numpy.typing import NDArray

from noctule.calibration.rssi.coverage import nearest
from noctule.calibration.rssi.scans import Scans
from noctule.edge.rssi.locator import SCANS, Layout
from noctule.edge.rssi.radio_map import RadioMap, chances
from noctule.edge.rssi.site import Site
from noctule.firmware_bridge.frames import Floats

GROUND_CHANCE = 0.9  # cells that are at least so likely count as surveyed ground
FLOOR_SIGMAS = 2.0  # of a packet's error: the floor lies so far below the weakest level that the map expects
MADE_UP_SCANS = 8192
# What a later day may bring. Each is drawn once for a window.
SHADOW_SHARE = 0.8  # of the shadows' deviation, for each anchor
POWER_DB = 2.0
MOST_DROPPED = 0.2  # of the anchors
RESTING_SHARE = YOUNG_SHARE = 0.3  # of the tags; a young one has fewer scans than a window
PARTIAL_SHARE = 0.1  # of the windows, whose newest scan is still coming in

Singles = NDArray[np.float32]


def layout_of(site: Site, radio_map: RadioMap, period_s: float, nodes: int) -> Layout:
    """The nodes are spread over the surveyed ground, each as far as it can be from those before."""
    ground = _ground(radio_map)
    places = radio_map.centres_m[ground] @ (1, 1j)
    chosen, apart_m = [], np.full(len(places), np.inf)
    for _ in range(min(nodes, len(places))):
        chosen.append(places[apart_m.argmax()])
        apart_m = np.minimum(apart_m, np.abs(places - chosen[-1]))
    names = tuple(name for name in site.layers if name in site.anchors)
    levels_dbm, hearing = (each[ground] for each in _expected(site, radio_map, names))
    heard_dbm = levels_dbm[hearing >= hearing.max() / 2]
    sigma_db = math.sqrt(np.mean([site.anchors[name].scatter2 + site.anchors[name].shadow2 for name in names]))
    floor_dbm = round(float(np.quantile(heard_dbm, 0.005)) - FLOOR_SIGMAS * sigma_db, 1)
    nodes_m = tuple((round(float(node.real), 3), round(float(node.imag), 3)) for node in chosen)
    return Layout(names, nodes_m, period_s, floor_dbm, max(round(float(heard_dbm.mean()) - floor_dbm, 1), 1.0))


class Scenes:
    """Each step of a path borrows a real scan from the nearest surveyed spot, and the map shifts its levels there.

    So a survey at static points teaches motion too. Without `scans`, they are made up from the map.
    """

    def __init__(self, layout: Layout, site: Site, radio_map: RadioMap, scans: Scans | None) -> None:
        self.layout, self.site, self._map = layout, site, radio_map
        centres_m, ground = radio_map.centres_m, _ground(radio_map)
        self._ground_m = centres_m[ground]
        self.gap_m = max(float(nearest(self._ground_m, np.array(layout.nodes_m))[1].max()), radio_map.cell_m / 2)
        self._levels_dbm, hearing = _expected(site, radio_map, layout.anchors)
        if scans is None:
            rng = np.random.default_rng(0)
            spot = np.sort(rng.choice(np.flatnonzero(ground), MADE_UP_SCANS))
            places_m, scatter_db = (
                centres_m[spot],
                math.sqrt(np.mean([each.scatter2 for each in site.anchors.values()])),
            )
            noise_db = rng.normal(0, scatter_db, hearing[spot].shape).astype(np.float32)
            self._residuals_db = np.where(rng.random(noise_db.shape) < hearing[spot], noise_db, np.nan)
        else:
            order = np.argsort(scans.spot, kind="stable")
            spot, places_m = scans.spot[order], scans.places_m[order]
            columns = [scans.names.index(name) for name in layout.anchors]
            self._residuals_db = scans.dbm[order][:, columns] - self._levels_dbm[self._cells(places_m)]
        _, self._first, self._counts = np.unique(spot, return_index=True, return_counts=True)
        self._places_m = places_m
        self._spot_of_cell = nearest(centres_m, np.add.reduceat(places_m, self._first) / self._counts[:, None])[0]

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Singles, Floats]:
        """The windows as the node fills them, and where each tag is at its last scan."""
        layout, anchors = self.layout, len(self.layout.anchors)
        # Half go where the surveyor spent time, and half anywhere on the ground.
        trodden_m, anywhere_m = (each[rng.integers(len(each), size=count)] for each in (self._places_m, self._ground_m))
        ends_m = np.where(rng.random((count, 1)) < 0.5, trodden_m, anywhere_m) + rng.normal(
            0, self.gap_m / 2, (count, 2)
        )
        velocities = rng.normal(0, self.site.field.speed_mps / 2, (count, 1, 2)) * (
            rng.random((count, 1, 1)) > RESTING_SHARE
        )
        cells = self._cells(ends_m[:, None] + velocities * layout.period_s * np.arange(1 - SCANS, 1)[:, None])
        spots = self._spot_of_cell[cells]
        dbm = self._residuals_db[self._first[spots] + rng.integers(self._counts[spots])] + self._levels_dbm[cells]
        dbm += rng.normal(0, SHADOW_SHARE * self.site.settings.shadow_db, (count, 1, anchors))
        dbm += rng.normal(-layout.floor_dbm, POWER_DB, (count, 1, 1))
        levels: Singles = np.where(np.isnan(dbm), np.float32(0), dbm.clip(1) / np.float32(layout.scale_db))
        levels *= rng.random((count, 1, anchors)) > rng.uniform(0, MOST_DROPPED, (count, 1, 1))
        levels[np.arange(SCANS) < rng.integers(SCANS, size=(count, 1)) * (rng.random((count, 1)) < YOUNG_SHARE)] = 0
        levels[:, -1] *= rng.random((count, anchors)) > rng.random((count, 1)) * (
            rng.random((count, 1)) < PARTIAL_SHARE
        )
        return levels, ends_m

    def _cells(self, places_m: Floats) -> NDArray[np.intp]:
        rows, columns = self._map.cells.shape[1:3]
        index = np.clip((places_m - self._map.corner_m) // self._map.cell_m, 0, (columns - 1, rows - 1))
        cells: NDArray[np.intp] = index.astype(np.intp) @ (1, columns)
        return cells


def _ground(radio_map: RadioMap) -> NDArray[np.bool_]:
    if radio_map.ground is None:
        return np.ones(len(radio_map.centres_m), bool)
    likely = chances(radio_map.ground.ravel())
    ground: NDArray[np.bool_] = likely >= GROUND_CHANCE * likely.max()
    return ground


def _expected(site: Site, radio_map: RadioMap, names: tuple[str, ...]) -> tuple[Singles, Singles]:
    """(cells, anchors): the mean level, and the chance of being heard."""
    places_m = radio_map.centres_m - site.centre_m
    levels_dbm, hearing = np.ones((2, len(places_m), len(names)), np.float32)
    for column, name in enumerate(names):
        anchor = site.anchors[name]
        distances2 = ((places_m - (anchor.x, anchor.y)) ** 2).sum(axis=1) + anchor.rise2
        levels_dbm[:, column] = anchor.power_dbm - 5 * anchor.exponent * np.log10(distances2)
        if (layer := site.layers.get(name)) is not None:
            levels_dbm[:, column] += radio_map.cells[layer, :, :, 0].ravel()
            if radio_map.rarity is not None:
                hearing[:, column] = chances(radio_map.rarity[layer].ravel())
    return levels_dbm, hearing
