MEMORIES: tuple[float, float, float]
SETTLED_UNITS: float
DOUBTED_SAMPLES: float

def nearness(ahead: int, steps: int) -> float: ...
