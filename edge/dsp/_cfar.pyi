import numpy as np
from numpy.typing import NDArray

from noctule.firmware_bridge.frames import Floats

REFERENCE_CELLS: int

def sum_power(spectra: NDArray[np.float32], power: NDArray[np.float32]) -> None: ...
def find_peaks(power: NDArray[np.float32], first_cell: int, end_cell: int, threshold: float) -> Floats: ...
def locate_peaks(power: NDArray[np.float32], peaks: Floats, threshold: float) -> Floats: ...
