"""Beat signals of given targets, with leakage, echoes, noise and other radars' chirps.

Each sample comes from the delay at its own instant, so Doppler and a target's travel during a ramp are exact.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from noctule.firmware_bridge.frames import BeatFrame, Floats, Samples, Sweep
from noctule.firmware_bridge.radar_profile import LIGHT_MPS
from noctule.firmware_bridge.raw.cube import CubeFrame, Waveform


@dataclass(frozen=True, slots=True)
class Reflector:
    range_m: float  # at the end of the rising ramp
    speed_mps: float = 0.0  # positive away
    azimuth_rad: float = 0.0  # positive to the right
    amplitude: float = 1.0
    elevation_rad: float = 0.0  # only cubes have antennas that see it


@dataclass(frozen=True, slots=True)
class BeatRadar:
    """An FMCW radar whose antennas lie half a wavelength apart, numbered from the right."""

    sweep: Sweep
    samples: int  # a ramp
    triangular: bool = False
    antennas: int = 1
    is_complex: bool = True
    noise: float = 0.0  # RMS amplitude of a sample's noise
    leakage: float = 0.0  # amplitude of the transmitter's own signal
    leakage_range_m: float = 0.1
    echoes: int = 0  # multipath copies of each target
    echo_delays_m: tuple[float, float] = (0.12, 1.5)  # behind the target
    echo_gains: tuple[float, float] = (0.1, 0.5)
    interference: float = 0.0  # amplitude of another radar's chirp as it crosses the receiver's band
    interference_samples: int = 24
    interference_probability: float = 1.0  # for each ramp

    def frame(self, targets: Iterable[Reflector], rng: np.random.Generator, number: int | None = None) -> BeatFrame:
        """One sweep. Echoes, noise and interference are drawn afresh from `rng`."""
        reflectors = [Reflector(self.leakage_range_m, amplitude=self.leakage)]
        for target in targets:
            reflectors += [target, *(self._echo(target, rng) for _ in range(self.echoes))]
        elapsed_s = (np.arange(self.samples) + 0.5) / self.sweep.sample_rate_hz
        up = self._ramp(reflectors, elapsed_s - self.samples / self.sweep.sample_rate_hz, rng)
        return BeatFrame(number, self.sweep, up, self._ramp(reflectors, elapsed_s, rng) if self.triangular else None)

    def cube(self, targets: Iterable[Reflector], waveform: Waveform, loops: int, rng: np.random.Generator) -> CubeFrame:
        """A frame of rising chirps, for a board whose transmitters take turns. Ranges hold at the frame's middle."""
        layout = np.array(waveform.antennas or [(-index, 0) for index in range(self.antennas)], np.float64)
        turns = np.arange(len(layout)) * waveform.transmitters // len(layout)
        ramp_s = (np.arange(self.samples) + 0.5) / self.sweep.sample_rate_hz
        times_s = np.arange(loops)[:, None, None] * waveform.loop_s + turns[:, None] * waveform.chirp_s + ramp_s
        sent_hz = self.sweep.start_hz + self.sweep.slope_hz_per_s * ramp_s
        signal = np.zeros(times_s.shape, np.complex128)
        for target in (Reflector(self.leakage_range_m, amplitude=self.leakage), *targets):
            delays_s = 2 * (target.range_m + target.speed_mps * (times_s - times_s.mean())) / LIGHT_MPS
            direction = np.sin(target.azimuth_rad) * np.cos(target.elevation_rad), np.sin(target.elevation_rad)
            signal += target.amplitude * np.exp(1j * np.pi * (2 * sent_hz * delays_s - (layout @ direction)[:, None]))
        signal[:, waveform.inverted] *= -1
        return CubeFrame(
            None, waveform, self._sample(signal, rng).astype(np.complex64 if self.is_complex else np.float32)
        )

    def _echo(self, target: Reflector, rng: np.random.Generator) -> Reflector:
        range_m = target.range_m + rng.uniform(*self.echo_delays_m)
        return Reflector(
            range_m, target.speed_mps, target.azimuth_rad, target.amplitude * rng.uniform(*self.echo_gains)
        )

    def _ramp(self, reflectors: list[Reflector], from_apex_s: Floats, rng: np.random.Generator) -> Samples:
        bandwidth_hz = self.sweep.slope_hz_per_s * self.samples / self.sweep.sample_rate_hz
        sent_hz = self.sweep.start_hz + bandwidth_hz - self.sweep.slope_hz_per_s * np.abs(from_apex_s)
        shape = (self.antennas, self.samples)
        signal = np.zeros(shape, np.complex128)
        for reflector in reflectors:
            delays_s = 2 * (reflector.range_m + reflector.speed_mps * from_apex_s) / LIGHT_MPS
            signal += reflector.amplitude * np.outer(
                self._arrival(reflector.azimuth_rad), np.exp(2j * np.pi * sent_hz * delays_s)
            )
        if self.interference and rng.random() < self.interference_probability:
            length = min(self.interference_samples, self.samples)
            start = rng.integers(self.samples - length + 1)
            crossing = np.exp(1j * np.pi * ((np.arange(length) - length / 2) ** 2 / length + 2 * rng.random()))
            signal[:, start : start + length] += self.interference * np.outer(
                self._arrival(rng.uniform(-1, 1)), crossing
            )
        return self._sample(signal, rng)

    def _sample(self, signal: NDArray[np.complex128], rng: np.random.Generator) -> Samples:
        if not self.is_complex:
            return signal.real + rng.normal(0, self.noise, signal.shape)
        return signal + rng.normal(0, self.noise / np.sqrt(2), (*signal.shape, 2)).view(np.complex128)[..., 0]

    def _arrival(self, azimuth_rad: float) -> NDArray[np.complex128]:
        phases: NDArray[np.complex128] = np.exp(1j * np.pi * np.arange(self.antennas) * np.sin(azimuth_rad))
        return phases
