from noctule.firmware_bridge.frames import Floats

def find_centres(
    spectra: Floats,
    trends: Floats,
    samples: int,
    alpha: float,
    beta: float,
    threshold: float,
    tolerance: float,
    max_modes: int,
) -> Floats: ...
