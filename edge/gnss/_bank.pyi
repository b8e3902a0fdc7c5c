from collections.abc import Sequence

class NoiseBank:
    position: complex
    velocity: complex
    acceleration: complex
    wander: complex
    slow_wander: complex
    position_variance: float
    cross_covariance: float
    velocity_variance: float
    noise_variance: float
    white_variance: float
    def __init__(
        self, axes: int, colours: Sequence[tuple[float, tuple[float, float], tuple[float, float]]]
    ) -> None: ...
    def start(self, fix: complex, hdop: float) -> None: ...
    def predict(self, dt: float, hdop: float) -> None: ...
    def log_density(self, fix: complex) -> float: ...
    def update(self, fix: complex, error_m: float) -> None: ...
    def shift(self, offset: complex, variance: float) -> None: ...
