"""What a caller may know of a tag's motion beforehand."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Course:
    """A start, and a steady turn or acceleration from there. Vectors are east and north."""

    position_m: tuple[float, float]
    velocity_mps: tuple[float, float]
    position_sigma_m: float
    velocity_sigma_mps: float
    acceleration_density: float  # of the white acceleration that disturbs the course, in m²/s³
    turn_rad_per_s: float = 0.0  # anticlockwise
    acceleration_mps2: tuple[float, float] = (0.0, 0.0)
