"""The direction of an echo, from its amplitudes at several antennas."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from noctule.edge.dsp.settings import RangingSettings
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats

BEAMS_PER_WIDTH = 3  # of the coarse search
NEWTON_STEPS = 2
BORESIGHT_PREFERENCE = 0.01  # enough to win a tie with a grating lobe
MAX_BEAM_WEIGHTS = 1 << 24


class AntennaArray:
    """Directions are cosines: the x (right) and z (up) parts of the unit vector to the target."""

    def __init__(
        self, settings: RangingSettings, count: int, usual_layout: Sequence[tuple[float, float]] | None = ()
    ) -> None:
        """Without a layout in the settings or a usual one, the antennas lie in a row, numbered from the right."""
        for name, values in (("antennas", settings.antennas), ("antenna_phases_deg", settings.antenna_phases_deg)):
            if values and len(values) != count:
                raise NoctuleError(f"setting 'ranging.{name}' has {len(values)} entries, but the data has {count}")
        if usual_layout is None and count > 1 and not settings.antennas:
            raise NoctuleError(
                f"the profile does not settle where this board's {count} antennas lie, so angles would be wrong; "
                "name the board in the setting 'cube.board', or give their places in 'ranging.antennas'"
            )
        layout = np.array(settings.antennas or usual_layout or [(-index, 0) for index in range(count)], np.float64)
        spans = np.ptp(layout.clip(-MAX_BEAM_WEIGHTS, MAX_BEAM_WEIGHTS), axis=0)
        sizes = [math.ceil(BEAMS_PER_WIDTH * (span + 1)) | 1 if span else 1 for span in spans]
        if max(math.prod(sizes) * count, np.abs(layout).max()) > MAX_BEAM_WEIGHTS:
            raise NoctuleError("the antennas' places span too much; their unit is half a wavelength")
        self.measures = spans > 0  # x and z
        # A nearer antenna sees a shorter delay, and so a smaller phase.
        self._phase_slopes = -np.pi * (layout - layout.mean(axis=0))
        self._correction = np.exp(-1j * np.radians(settings.antenna_phases_deg or np.zeros(count)))
        self._inverse_aperture = np.linalg.pinv(self._phase_slopes.T @ self._phase_slopes, hermitian=True)
        self._beams = np.stack(np.meshgrid(*((2 * np.arange(n) + 1) / n - 1 for n in sizes)), axis=-1).reshape(-1, 2)
        self._weights = self.steering(self._beams).conj().T.astype(np.complex64)
        self._weights *= 1 - BORESIGHT_PREFERENCE * (self._beams**2).sum(axis=1)

    def steering(self, cosines: Floats) -> NDArray[np.complex128]:
        """What ideal antennas receive from each direction: (K, antennas)."""
        received: NDArray[np.complex128] = np.exp(1j * (cosines @ self._phase_slopes.T))
        return received

    def directions(self, amplitudes: NDArray[np.complexfloating]) -> Floats:
        """The most likely direction (K, 2) of each row of `amplitudes`; 0 along an axis that is not measured."""
        amplitudes = amplitudes * self._correction
        cosines: Floats = self._beams[np.abs(amplitudes.astype(np.complex64) @ self._weights).argmax(axis=1)]
        for _ in range(NEWTON_STEPS):
            aligned = amplitudes * self.steering(-cosines)
            total = aligned.sum(axis=1, keepdims=True)
            errors = (aligned * total.conj()).imag * (
                len(self._correction) / (np.abs(total) ** 2 + np.finfo(float).tiny * len(self._correction))
            )
            cosines = cosines + errors @ self._phase_slopes @ self._inverse_aperture
        cosines /= np.maximum(np.hypot(*cosines.T), 1)[:, None]
        return cosines

    def cosine_variance(self, snrs: Floats) -> Floats:
        """The Cramér-Rao bound on the x cosine, for the SNR at one antenna."""
        variances: Floats = self._inverse_aperture[0, 0] / (2 * snrs)
        return variances
