"""The ways by which an echo returns to a radar at the origin. Each maps true scatterers to apparent ones."""

from collections.abc import Callable

import numpy as np

from noctule.firmware_bridge.frames import Floats

# From positions and velocities to apparent positions and their Doppler
Path = Callable[[Floats, Floats], tuple[Floats, Floats]]


def _range_and_rate(offsets_m: Floats, velocities_mps: Floats) -> tuple[Floats, Floats]:
    range_m = np.sqrt(np.einsum("ij,ij->i", offsets_m, offsets_m)) + 1e-9
    return range_m, np.einsum("ij,ij->i", offsets_m, velocities_mps) / range_m


def direct(positions_m: Floats, velocities_mps: Floats) -> tuple[Floats, Floats]:
    return positions_m, _range_and_rate(positions_m, velocities_mps)[1]


def double_bounce(positions_m: Floats, velocities_mps: Floats) -> tuple[Floats, Floats]:
    """Between the target and the radar's own mount."""
    return direct(2 * positions_m, 2 * velocities_mps)


def off_plane(normal: Floats, distance_m: float) -> Path:
    """There and back by a wall, floor or ceiling."""

    def path(positions_m: Floats, velocities_mps: Floats) -> tuple[Floats, Floats]:
        images_m = positions_m - 2 * np.outer(positions_m @ normal - distance_m, normal)
        return direct(images_m, velocities_mps - 2 * np.outer(velocities_mps @ normal, normal))

    return path


def off_object(object_m: Floats) -> Path:
    """There and back by something small, such as a pole or a cabinet's edge."""

    def path(positions_m: Floats, velocities_mps: Floats) -> tuple[Floats, Floats]:
        beyond_m, doppler = _range_and_rate(positions_m - object_m, velocities_mps)
        return np.outer(1 + beyond_m / np.linalg.norm(object_m), object_m), doppler

    return path


def one_way(there: Path, back: Path) -> Path:
    """Range and Doppler are the means of the two ways; the bearing is that of the way back."""

    def path(positions_m: Floats, velocities_mps: Floats) -> tuple[Floats, Floats]:
        (out_m, out_mps), (in_m, in_mps) = there(positions_m, velocities_mps), back(positions_m, velocities_mps)
        stretch = (1 + np.linalg.norm(out_m, axis=1) / (np.linalg.norm(in_m, axis=1) + 1e-9)) / 2
        return in_m * stretch[:, None], (out_mps + in_mps) / 2

    return path
