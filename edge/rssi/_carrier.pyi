from collections import deque

from noctule.edge.rssi._site import Anchor, Field
from noctule.firmware_bridge.frames import Floats

class CarrierTest:
    def __init__(self, field: Field, centre_m: Floats, packets: deque[tuple[int, Anchor, float]]) -> None: ...
    def weigh(self, t: float, candidate_m: tuple[float, float], own_m: tuple[float, float]) -> float: ...
