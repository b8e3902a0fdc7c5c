"""A day with faults."""

from support.endurance import CHANCES, endure

from benchmarks.harness import judged, table

TARGET_MIB = 5


def report():
    counts, memory_mib = endure(24 * 3600, seed=2400)
    invalid, range_mib = counts["invalid"], max(memory_mib) - min(memory_mib)
    rows = [
        ["Good frames; damaged ones dropped", f"{counts['good_frames']:,}; {counts['bad_frames']:,}", ""],
        ["Track reports", f"{counts['reports']:,}", ""],
        ["Lines with a non-finite number, or a covariance not positive definite", invalid, judged(0, not invalid)],
        ["Range of the hourly resident memory, MiB", f"{range_mib:.1f}", judged(TARGET_MIB, range_mib <= TARGET_MIB)],
    ]
    return f"""
# 24 simulated hours

A simulated radar (10 Hz, three people, occlusions), RSSI gateway and GPS receiver feed one node's decoders, pipeline
and TUNNEL payloads on a simulated clock. Each frame has a {CHANCES["flip"]:.1%} chance of each kind of damage that
`noctule replay --fault` offers, and {CHANCES["stall"]:.2%} of starting a stall, a silence or a freeze.

{table(["Measure", "Noctule", "Target"], rows)}
"""
