GROUPS: dict[str, int]
WINDOW_SAMPLES: int
