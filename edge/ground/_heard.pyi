from noctule.edge.core.ambiguity import Ambiguity

TRAIL_SPACING_S: float

class HeardTrack:
    payload: bytes
    t: float
    heard_s: float
    logged_s: float
    name: str | None
    ambiguity: Ambiguity | None
    ambiguity_heard_s: float
    def keep(self, points: bytearray, details: bytearray) -> None: ...

def restore(tracks_by_run: dict[int, dict[int, HeardTrack]], logs: list[tuple[bytes, bytes | None]]) -> None: ...
def split(points: bytes, details: bytes) -> list[tuple[int, int, float, bytes]]: ...
