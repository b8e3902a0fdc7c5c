"""The radio map: what a survey found beyond each anchor's path-loss law, and its file."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from noctule.edge.core.files import replacing
from noctule.edge.rssi._site import MAX_SIDE
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats

MAP_VERSION = 1
MAX_MAP_BYTES = 256 << 20  # unpacked
RESIDUALS = np.linspace(-8, 8, 129)  # in standard deviations: where the noise's density is tabulated


@dataclass(frozen=True, slots=True)
class RadioMap:
    anchors: tuple[str, ...]
    corner_m: Floats  # (2,): the south-west corner of the first cell
    cell_m: float
    cells: NDArray[np.float32]  # (anchors, north, east, 2): dB to add to the law, and variance to add to the noise
    log_density: Floats  # of a packet's residual, at RESIDUALS

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            np.savez_compressed(
                file,
                version=MAP_VERSION,
                anchors=np.array(self.anchors),
                corner_m=self.corner_m,
                cell_m=self.cell_m,
                cells=self.cells.astype(np.float16),
                log_density=self.log_density,
            )


def load_map(path: Path) -> RadioMap:
    if not path.exists():
        raise NoctuleError(f"{path}: the radio map is missing; keep it beside its site file")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_MAP_BYTES:
                raise NoctuleError(f"{path}: a radio map may unpack to at most {MAX_MAP_BYTES >> 20} MiB")
        with np.load(path) as file:
            if file["version"] != MAP_VERSION:
                raise NoctuleError(
                    f"{path}: map version {file['version']} is unknown; this Noctule reads {MAP_VERSION}"
                )
            found = RadioMap(
                tuple(map(str, file["anchors"])),
                file["corner_m"].astype(float).reshape(2),
                float(file["cell_m"]),
                file["cells"].astype(np.float32, order="C"),
                file["log_density"].astype(float).reshape(RESIDUALS.shape),
            )
        if not _is_sound(found):
            raise ValueError("its values are out of range")
    except (NoctuleError, PermissionError):
        raise
    except Exception as error:  # those of zipfile, zlib and NumPy's header parser share no narrower base
        raise NoctuleError(f"{path}: not a radio map, or a damaged one ({error})") from None
    return found


def _is_sound(found: RadioMap) -> bool:
    cells = found.cells
    shaped = cells.ndim == 4 and cells.size > 0 and cells.shape[::3] == (len(found.anchors), 2)
    finite = all(np.isfinite(part).all() for part in (cells, found.corner_m, found.cell_m, found.log_density))
    return bool(shaped and max(cells.shape) <= MAX_SIDE and finite and found.cell_m > 0 and cells[..., 1].min() >= 0)
