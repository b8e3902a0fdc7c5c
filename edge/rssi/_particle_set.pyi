from noctule.firmware_bridge.frames import Floats

class Scratch:
    def __init__(self, most_particles: int, residuals: Floats, log_density: Floats, seed: int) -> None: ...
