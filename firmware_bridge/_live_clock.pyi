from noctule.firmware_bridge.frames import Frame
from noctule.firmware_bridge.protocols.decoder import Decoded

ASSUMED_PERIOD_S: float

def counter_steps(last: int | None, number: int | None) -> int: ...

class LiveClock:
    def __init__(self, period_s: float | None) -> None: ...
    def stamp(self, decoded: list[Decoded], now_s: float, spacing_s: float) -> list[tuple[float, Frame]]: ...
