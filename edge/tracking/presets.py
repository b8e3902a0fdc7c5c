"""Named settings for `--preset`, as the tables of a settings file."""

import math
from typing import Any

_AIRCRAFT = {
    "kind": "cta",
    "acceleration_mps2": 12.0,
    "turn_radps": math.radians(1.2),
    "turn_acceleration_radps2": math.radians(0.29),
}

PRESETS: dict[str, dict[str, Any]] = {
    # The radar of the TCN-ResGRU-MHA paper. Its aircraft hold their accelerations; the later models are for others.
    "surveillance": {
        "filter": {
            "range_noise_m": 100.0,
            "azimuth_noise_rad": math.radians(0.2),
            "speed_mps": 220.0,
            "adapt": False,
            "dwell_s": 3000.0,
            "models": [
                {**_AIRCRAFT, "acceleration_walk_mps2": 0.03},
                {**_AIRCRAFT, "acceleration_walk_mps2": 1.0, "velocity_walk_mps": 3.0, "turn_walk_radps": 0.002},
                {**_AIRCRAFT, "acceleration_walk_mps2": 4.0, "velocity_walk_mps": 10.0, "turn_walk_radps": 0.03},
            ],
        },
    },
}
