from collections.abc import Callable, Sequence

from noctule.firmware_bridge.frames import Frame, PointFrame
from noctule.firmware_bridge.protocols.decoder import Decoded

MAGIC: bytes
MAX_FRAME_BYTES: int
MAX_POINTS: int

class Scanner:
    bad_frames: int
    def __init__(
        self, doppler_steps_mps: Sequence[float], add_samples: Callable[[PointFrame, bytes], Frame]
    ) -> None: ...
    @property
    def missing_bytes(self) -> int: ...
    def feed(self, data: bytes) -> list[Decoded]: ...
    def finish(self) -> None: ...
