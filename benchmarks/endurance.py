"""A day with faults."""

from support.endurance import CHANCES, endure

from benchmarks.harness import table


def report():
    counts, memory_mib = endure(24 * 3600, seed=2400)
    rows = [
        ["Good frames; damaged ones dropped", "", f"{counts['good_frames']:,}; {counts['bad_frames']:,}"],
        ["Track reports", "", f"{counts['reports']:,}"],
        ["Lines with a non-finite number, or a covariance that is not positive definite", 0, counts["invalid"]],
        [
            "Range of resident memory over the 24 hourly readings",
            "5 MiB",
            f"{max(memory_mib) - min(memory_mib):.1f} MiB",
        ],
    ]
    return f"""
# 24 simulated hours

A simulated radar (10 Hz, three people, occlusions), RSSI gateway and GPS receiver feed one node's decoders, pipeline
and TUNNEL payloads on a simulated clock. Each frame has a {CHANCES["flip"]:.1%} chance of each kind of damage that
`noctule replay --fault` offers, and {CHANCES["stall"]:.2%} of starting a stall, a silence or a freeze.

{table(["Measure", "Target", "Noctule"], rows)}
"""
