"""Scores what the ground station received against the scene's truth."""

import math
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from noctule.edge.demo.scenes import Moment
from noctule.edge.link.payload import unpack_tracks


def summary(moments: Sequence[Moment], node_times: Sequence[float], payloads: Sequence[bytes], match_m: float) -> str:
    """`node_times` dates the moments' frames as the node did. Errors are horizontal."""
    received, scene_times = unpack_tracks(payloads), [moment.t for moment in moments]
    errors_m, forecast_errors_m, horizons_s, followed = [], [], [], set()
    for row, t in enumerate(received.t):
        now = moments[max(bisect_right(node_times, t) - 1, 0)]
        distances_m = {name: math.dist(true[:2], received.positions_m[row, :2]) for name, true in now.truth.items()}
        target = min(distances_m, key=distances_m.__getitem__, default=None)
        if target is None or distances_m[target] > match_m:
            continue
        errors_m.append(distances_m[target])
        followed.add(target)
        steps = int(received.steps[row])
        horizon_s = steps * received.step_s[row]
        after = bisect_right(scene_times, now.t + horizon_s)
        pair = moments[after - 1 : after + 1]
        if steps and len(pair) == 2 and all(target in moment.truth for moment in pair):
            share = (now.t + horizon_s - pair[0].t) / (pair[1].t - pair[0].t)
            true_m = (1 - share) * pair[0].truth[target] + share * pair[1].truth[target]
            forecast_errors_m.append(math.dist(true_m[:2], received.paths_m[row, steps - 1, :2]))
            horizons_s.append(horizon_s)

    targets = {name for moment in moments for name in moment.truth}
    lines = [
        f"Simulated scene: {len(moments)} frames in, {len(payloads)} track reports received on the ground",
        f"Targets tracked: {len(followed)} of {len(targets)}",
        f"Reports over {match_m:g} m from any target: {len(payloads) - len(errors_m)}",
    ]
    if errors_m:
        lines.append(f"Position error against truth: {_spread(errors_m)}")
    if forecast_errors_m:
        lines.append(f"Forecast error {np.median(horizons_s):.2g} s ahead: {_spread(forecast_errors_m)}")
    return "\n".join(lines)


def _spread(errors_m: list[float]) -> str:
    return f"mean {np.mean(errors_m):.3f} m, 95th percentile {np.percentile(errors_m, 95):.3f} m"
