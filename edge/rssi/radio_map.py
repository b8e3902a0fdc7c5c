"""The radio map: what a survey found beyond each anchor's path-loss law, and its file."""

import logging
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noctule.edge.core.files import replacing
from noctule.edge.rssi._site import MAX_SIDE
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats

MAP_VERSION = 2
STEPS_PER_OCTAVE = 16  # of a chance that is kept in a byte
MAX_MAP_BYTES = 256 << 20  # unpacked
RESIDUALS = np.linspace(-8, 8, 129)  # in standard deviations: where the noise's density is tabulated


@dataclass(frozen=True, slots=True)
class RadioMap:
    anchors: tuple[str, ...]
    corner_m: Floats  # (2,): the south-west corner of the first cell
    cell_m: float
    cells: NDArray[np.float16]  # (anchors, north, east, 2): dB to add to the law, and variance to add to the noise
    log_density: Floats  # of a packet's residual, at RESIDUALS
    # Version 1 lacks these two. Each is minus log2 of a chance, times STEPS_PER_OCTAVE.
    rarity: NDArray[np.uint8] | None = None  # (anchors, north, east): that the anchor hears a tag there
    ground: NDArray[np.uint8] | None = None  # (north, east): that a tag is there, against surveyed ground

    @property
    def centres_m(self) -> Floats:
        """(cells, 2), row by row from the south-west."""
        return cell_centres(self.corner_m, self.cell_m, self.cells.shape[1:3])

    def save(self, path: Path) -> None:
        layers: dict[str, Any] = {} if self.rarity is None else {"rarity": self.rarity, "ground": self.ground}
        with replacing(path) as file:
            np.savez_compressed(
                file,
                version=MAP_VERSION if layers else 1,
                anchors=np.array(self.anchors),
                corner_m=self.corner_m,
                cell_m=self.cell_m,
                cells=self.cells.astype(np.float16, copy=False),
                log_density=self.log_density,
                **layers,
            )


def cell_centres(corner_m: Floats, cell_m: float, shape: tuple[int, ...]) -> Floats:
    centres_m: Floats = corner_m + cell_m * (np.indices(shape).reshape(2, -1)[::-1].T + 0.5)
    return centres_m


def chances(steps: NDArray[np.uint8]) -> NDArray[np.float32]:
    found: NDArray[np.float32] = np.exp2(steps / np.float32(-STEPS_PER_OCTAVE))
    return found


def load_map(path: Path) -> RadioMap:
    if not path.exists():
        raise NoctuleError(f"{path}: the radio map is missing; keep it beside its site file")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_MAP_BYTES:
                raise NoctuleError(f"{path}: a radio map may unpack to at most {MAX_MAP_BYTES >> 20} MiB")
        with np.load(path) as file:
            if (version := file["version"]) not in range(1, MAP_VERSION + 1):
                raise NoctuleError(f"{path}: map version {version} is unknown; this Noctule reads up to {MAP_VERSION}")
            found = RadioMap(
                tuple(map(str, file["anchors"])),
                file["corner_m"].astype(float).reshape(2),
                float(file["cell_m"]),
                file["cells"].astype(np.float16, order="C", copy=False),
                file["log_density"].astype(float).reshape(RESIDUALS.shape),
                *(np.ascontiguousarray(file[name], np.uint8) for name in ("rarity", "ground") if version > 1),
            )
        if not _is_sound(found):
            raise ValueError("its values are out of range")
        if version == 1:
            logging.getLogger(__name__).warning("%s is of Noctule 0.1; `calibrate rssi` now makes a better map", path)
    except (NoctuleError, PermissionError):
        raise
    except Exception as error:  # those of zipfile, zlib and NumPy's header parser share no narrower base
        raise NoctuleError(f"{path}: not a radio map, or a damaged one ({error})") from None
    return found


def _is_sound(found: RadioMap) -> bool:
    cells = found.cells
    shaped = cells.ndim == 4 and cells.size > 0 and cells.shape[::3] == (len(found.anchors), 2)
    if found.rarity is not None and found.ground is not None:
        shaped = shaped and found.rarity.shape == cells.shape[:3] and found.ground.shape == cells.shape[1:3]
    finite = shaped and all(
        np.isfinite(part).all() for part in (*cells, found.corner_m, found.cell_m, found.log_density)
    )
    return bool(shaped and max(cells.shape) <= MAX_SIDE and finite and found.cell_m > 0)
