from noctule.edge.rssi._site import Field
from noctule.firmware_bridge.frames import Floats

class Workshop:
    def __init__(self, field: Field, particles: int, residuals: Floats, log_density: Floats, seed: int) -> None: ...
