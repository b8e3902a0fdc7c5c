"""Scenes with several sensors, and their scores."""

import math

import numpy as np

from noctule.calibration.registration import register_radars
from noctule.edge import Pipeline, load_settings, read_inputs
from noctule.edge.readers.merging import read_sensors
from noctule.edge.scoring import Rules, Scorer, read_truth
from noctule.edge.sim.fusion import TaggedHall

SETTLED_S = 15
PAIRS = ("002", "023")


def naming(seed, seconds):
    """After 15 s: the share of tags named within 0.4 m, and the tracks a frame beyond one for each walker."""
    scene = TaggedHall(seed)
    pipeline, right, extra = Pipeline(load_settings(flags=scene.settings())), [], []
    for t, frame, readings, truth in scene.moments(seconds):
        *_, prediction = pipeline.step(t, frame)
        for reading in readings:
            pipeline.step(t + 0.01, reading, sensor=1)
        if t >= SETTLED_S:
            places_m = dict(
                zip(map(prediction.names.get, prediction.tracks.ids), prediction.tracks.states, strict=True)
            )
            right += [math.dist(places_m[tag][:2], truth[tag][:2]) < 0.4 for tag in truth if tag.startswith("tag")]
            extra.append(max(len(prediction.tracks.ids) - len(truth), 0))
    return float(np.mean(right)), float(np.mean(extra))


class RealPair:
    """Two radars that face each other across a room, in which one person walks."""

    def __init__(self, recordings, name):
        self._folder, self._name = recordings / "radar-scenes/mmgait-pairs", name
        _, x, y, _, yaw_deg, _ = (self._folder / f"{name}.mounts.tsv").read_text().splitlines()[2].split("\t")
        self.mount = {"offset_m": (float(x), float(y), 0.0), "yaw_deg": -float(yaw_deg)}
        self.points = [self._folder / f"{name}-{radar}.points.csv.gz" for radar in "ab"]

    def mount_errors(self):
        """Of the second radar's place in m and heading in degrees, as found from the walk."""
        settings = load_settings(flags={"more_sensors": [{}]})
        found = register_radars(read_sensors(self.points[:1], self.points[1:], settings), settings)[1].mount
        turn_deg = math.remainder(found.yaw_deg - self.mount["yaw_deg"], 360)
        return math.dist(found.offset_m, self.mount["offset_m"]), abs(turn_deg)

    def alone(self, radar):
        settings = load_settings()
        return self._score(radar, Pipeline(settings).run(read_inputs(self.points[radar], settings)))[0]

    def fused(self, radar):
        """Against one radar's reference, in its axes: missed plus false tracks a frame, and the share of doubles."""
        other = self.mount if radar == 0 else self._first_from_second()
        settings = load_settings(flags={"more_sensors": [{"mount": other}]})
        pipeline, inputs = Pipeline(settings), read_sensors([self.points[radar]], [self.points[1 - radar]], settings)
        steps = ((getattr(each, "sensor", 0), pipeline.step(*each, getattr(each, "sensor", 0))) for each in inputs)
        return self._score(radar, (predictions[-1] for sensor, predictions in steps if sensor == 0))

    def _first_from_second(self):
        back = -complex(*self.mount["offset_m"][:2]) * np.exp(1j * math.radians(self.mount["yaw_deg"]))
        return {"offset_m": (back.real, back.imag, 0.0), "yaw_deg": -self.mount["yaw_deg"]}

    def _score(self, radar, predictions):
        truth = read_truth(self._folder / f"{self._name}-{'ab'[radar]}.ref.csv")
        scorer, doubled = Scorer(truth, Rules(match_m=1.0)), []
        for prediction in predictions:
            scorer.add(prediction)
            gaps_m = np.linalg.norm(prediction.tracks.states[:, :2] - truth(prediction.t)[:, None, :2], axis=2)
            doubled.extend(np.sum(gaps_m < 1, axis=1) > 1)
        score = scorer.result()
        return score.missed_plus_false_per_frame, float(np.mean(doubled))
