"""Time the node's stages on this board with simulated frames, and show how much capacity is spare."""

import argparse

from noctule.edge.cli.options import add_settings_flags, settings_from

SCENE_SECONDS = 15.0


def configure(parser: argparse.ArgumentParser) -> None:
    add_settings_flags(parser)


def run(args: argparse.Namespace) -> None:
    from noctule.edge.demo.scenes import SCENES, radar_scene
    from noctule.edge.demo.timing import time_scene

    settings = settings_from(args)
    scenes = {
        "radar, 5 people, 150 points": radar_scene(0, count=5, points_each=28),
        "radar, 50 people, 1000 points": radar_scene(0, count=50, points_each=20),
        "beat signal, 2 targets": SCENES["beat"](0),
        "RSSI, 3 tags, 12 anchors": SCENES["rssi"](0),
        "GPS": SCENES["gnss"](0),
    }
    print(f"{'CPU µs a frame':<30} frames/s   decode    track forecast     send  of a core  room for")
    for name, scene in scenes.items():
        timing = time_scene(scene, SCENE_SECONDS, settings)
        stages = " ".join(f"{stage_s * 1e6:8.0f}" for stage_s in timing.stages_s.values())
        share = timing.core_share
        print(f"{name:<30} {timing.frames_per_s:8.0f} {stages} {share:10.2%} {1 / share:8.0f}x", flush=True)
