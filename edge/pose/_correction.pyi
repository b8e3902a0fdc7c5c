from numpy.typing import ArrayLike

from noctule.edge.measurements import SensorPose

class PoseCorrector:
    def __init__(
        self,
        azimuth_noise_rad: float,
        elevation_noise_rad: float,
        doppler_noise_mps: float,
        beam_rad: float,
        max_doppler_mps: float = ...,
        heading_sigma_rad: float = ...,
    ) -> None: ...
    @property
    def heading_rad(self) -> float: ...
    @property
    def heading_variance(self) -> float: ...
    def reset(self, heading_sigma_rad: float) -> None: ...
    def correct(self, t: float, points: ArrayLike, pose: SensorPose, doppler_step_mps: float = 0) -> SensorPose: ...
