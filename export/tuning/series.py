"""One target's measured positions, simulated or recorded."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from noctule.edge.config import Settings
from noctule.edge.pipeline import Pipeline
from noctule.edge.readers.inputs import read_inputs
from noctule.edge.sim.motion import KINDS, random_motion
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats, RssiReading

# The logarithm of the noise in metres is uniform in one of these ranges: next to none, a little, a lot.
NOISE_DECADES = ((-6.0, -3.0), (-2.3, -1.4), (-1.4, 0.3))
ROUGHNESS_DECADES = (-5.0, -2.3)  # of the path itself: real ones are never as smooth as equations
JITTER_DECADES = (-3.0, -1.3)  # unreported error of a sample's time, in intervals
RATE_SPREAD = 0.5  # log-normal
LONGEST_MEMORY = 60  # samples, of roughness


@dataclass(frozen=True, slots=True)
class Series:
    times_s: Floats  # (N,), never decreasing
    measured_m: Floats  # (N, 3)
    truth_m: Floats  # (N, 3); without a better source, the measurements again

    def __len__(self) -> int:
        return len(self.times_s)


def read_series(path: Path, settings: Settings) -> list[Series]:
    """The measurements of each track that the node's pipeline finds in a recording or table."""
    pipeline = Pipeline(replace(settings, forecast=replace(settings.forecast, elm=False, steps=1)))
    rows: dict[int, list[list[float]]] = defaultdict(list)
    frames = (each for each in read_inputs(path, settings) if not isinstance(each[1], RssiReading))
    for prediction in pipeline.run(frames):
        for track_id, measured_m in zip(prediction.tracks.ids.tolist(), prediction.tracks.measured_m, strict=True):
            if np.isfinite(measured_m).all():
                rows[track_id].append([prediction.t, *measured_m])
    if not rows:
        raise NoctuleError(
            f"{path} gives no track with measured positions, which the forecaster learns from; "
            "RSSI has none, and is fitted to a site by `noctule calibrate rssi`"
        )
    tables = [np.array(track) for track in rows.values()]
    return [Series(table[:, 0], table[:, 1:].copy(), table[:, 1:]) for table in tables]


def simulate(index: int, seed: int, samples: int = 300, rate_hz: float = 10.0, gaps: bool = True) -> Series:
    """Track `index` of a set that goes round the kinds of motion and the levels of noise, at about `rate_hz`."""
    rng = np.random.default_rng([seed, index])
    interval_s = 1 / (rate_hz * rng.lognormal(0, RATE_SPREAD))
    skipped = rng.geometric(rng.uniform(0.7, 1), samples) if gaps and rng.random() < 0.15 else np.ones(samples)
    times_s = interval_s * np.cumsum(skipped, dtype=np.float64)
    jitter_s = interval_s * 10 ** rng.uniform(*JITTER_DECADES) * (rng.random() < 0.3) * rng.standard_normal(samples)
    truth_m = random_motion(list(KINDS)[index % len(KINDS)], times_s[-1] + 1, rng).at(times_s + jitter_s)

    fading = rng.uniform(0, 0.95) ** np.arange(LONGEST_MEMORY)
    roughness = [np.convolve(rng.standard_normal(samples), fading)[:samples] for _ in range(3)]
    truth_m += 10 ** rng.uniform(*ROUGHNESS_DECADES) * np.transpose(roughness)
    noise_m = 10 ** rng.uniform(*NOISE_DECADES[index // len(KINDS) % len(NOISE_DECADES)])
    tails = 3 if rng.random() < 0.1 else 1000  # degrees of freedom
    measured_m = truth_m + noise_m * rng.standard_t(tails, (samples, 3))
    if rng.random() < 0.15:
        truth_m[:, 2] = measured_m[:, 2] = 0
    return Series(times_s, measured_m, truth_m)
