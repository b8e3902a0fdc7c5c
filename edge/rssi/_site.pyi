import numpy as np
from numpy.typing import NDArray

MAX_SIDE: int

class Anchor:
    x: float
    y: float
    rise2: float
    power_dbm: float
    exponent: float
    scatter2: float
    shadow2: float
    def set_map(self, cells: NDArray[np.float32], west: float, south: float, cell_m: float) -> None: ...

class Field:
    west: float
    south: float
    east: float
    north: float
    speed_mps: float
    course_s: float
    shadow_m: float
    shadow_s: float
    caution: float
    power_variance: float
    exponent_variance: float
    reference_db: float
