"""Trains the track classifier on simulated scenes, or fine-tunes the shipped one on recordings with truth."""

import argparse
import sys
from pathlib import Path

import msgspec

from noctule.edge.tracking.classifier import SHIPPED, Weights, read_weights
from noctule.edge.tracking.settings import TrackerSettings
from noctule.export.track_classifier import samples, training
from noctule.firmware_bridge.errors import NoctuleError

SCENES, FINE_TUNING_SCENES = 1200, 400
STEPS_PER_SCENE = 8
HELD_OUT_SHARE, MIN_SAMPLES = 0.25, 40


def train(out: Path, scenes: int) -> Weights:
    """Some features depend on earlier verdicts, so a first network runs while the samples of the second are made."""
    found = samples.simulated(range(max(scenes // 10, 1)), TrackerSettings(reject_ghosts=False))
    out.write_bytes(msgspec.json.encode(training.fit(training.untrained(found), found, 2 * scenes)))
    found = samples.simulated(range(scenes), TrackerSettings(classifier=out))
    weights = training.fit(training.untrained(found), found, STEPS_PER_SCENE * scenes)
    return msgspec.structs.replace(weights, trained_on=f"{scenes} simulated scenes")


def fine_tune(recordings: list[list[Path]], scenes: int) -> Weights:
    """Simulated scenes stay in the mix, or it would learn that there are only as many people as were recorded."""
    shipped, learned, held_out = read_weights(SHIPPED), [], []
    for capture, truth in recordings:
        found = samples.recorded(capture, truth, TrackerSettings())
        if len(found.is_target) < MIN_SAMPLES or not found.is_target.any():
            raise NoctuleError(f"{capture} has too few tracks that match {truth}; it must be in the radar's own axes")
        cut = round((1 - HELD_OUT_SHARE) * len(found.is_target))
        learned.append(samples.Samples(found.features[:cut], found.is_target[:cut]))
        held_out.append(samples.Samples(found.features[cut:], found.is_target[cut:]))
    simulated = samples.simulated(range(scenes), TrackerSettings())
    weights = training.fit(shipped, simulated, STEPS_PER_SCENE * scenes, samples.join(learned))
    before, after = (training.error_rate(each, samples.join(held_out)) for each in (shipped, weights))
    print(f"wrong verdicts in the last quarter of the recordings: {before:.1%} as shipped, {after:.1%} fine-tuned")
    names = ", ".join(capture.name for capture, _ in recordings)
    return msgspec.structs.replace(weights, trained_on=f"{shipped.trained_on}, then {names}")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m noctule.export.track_classifier", description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT.json", help="a new file, for `[tracker] classifier`")
    parser.add_argument("--recording", nargs=2, action="append", type=Path, metavar=("FILE", "TRUTH"))
    parser.add_argument("--scenes", type=int, metavar="N", help=f"default: {SCENES}; {FINE_TUNING_SCENES} to fine-tune")
    args = parser.parse_args(arguments)
    if args.scenes is not None and args.scenes < 1:
        parser.error("--scenes must be 1 or more")
    try:
        if args.out.exists() or not args.out.parent.is_dir():
            raise NoctuleError(f"{args.out} must be a new file in a folder that exists")
        if args.recording:
            weights = fine_tune(args.recording, args.scenes or FINE_TUNING_SCENES)
        else:
            weights = train(args.out, args.scenes or SCENES)
        args.out.write_bytes(msgspec.json.encode(weights) + b"\n")
    except (NoctuleError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
