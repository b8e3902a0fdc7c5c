from noctule.edge.gnss._filter import FixFilter

PAST_FEATURES: int
PRESENT_FEATURES: int
UNIT_M: float
LEAST_JITTER_M: float

class Features:
    heading: complex
    def read(self, fix_filter: FixFilter) -> list[float] | None: ...
