import numpy as np
from numpy.typing import NDArray

from noctule.firmware_bridge.frames import Floats

def find_centres(
    magnitudes: Floats,
    trends: Floats,
    samples: int,
    alpha: float,
    beta: float,
    threshold: float,
    tolerance: float,
    max_modes: int,
) -> Floats: ...
def share_spectra(
    spectra: NDArray[np.complex128], centres: Floats, samples: int, alpha: float, beta: float
) -> NDArray[np.complex128]: ...
def restore_modes(modes: Floats, lines: Floats, centres: Floats, scales: Floats, alpha: float) -> Floats: ...
