"""The tracker's peer: Stone Soup's nearest-neighbour tracker on clustered points. Run this module to tune it again."""

from datetime import datetime, timedelta

import numpy as np
from stonesoup.dataassociator.neighbour import GNNWith2DAssignment
from stonesoup.deleter.time import UpdateTimeStepsDeleter
from stonesoup.hypothesiser.distance import DistanceHypothesiser
from stonesoup.initiator.simple import MultiMeasurementInitiator
from stonesoup.measures import Mahalanobis
from stonesoup.models.measurement.linear import LinearGaussian
from stonesoup.models.transition.linear import CombinedLinearGaussianTransitionModel, ConstantVelocity
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.tracker.simple import MultiTargetTracker
from stonesoup.types.detection import Detection
from stonesoup.types.state import GaussianState
from stonesoup.updater.kalman import KalmanUpdater

from noctule.edge.dsp.cluster import cluster_points
from noctule.edge.measurements import SensorPose
from noctule.edge.scoring import score_positions
from noctule.edge.sim.points import cars, walkers

# By name: the scene as a function of seconds and seed, and GOSPA's cutoff in m.
SCENES = {
    "Walkers": (walkers, 1.0),
    "Walkers, 2 s occlusions": (lambda seconds, seed: walkers(seconds, seed, occlusions=True), 1.0),
    "Cars from a drone": (cars, 4.0),
    "Cars, 2 s occlusions": (lambda seconds, seed: cars(seconds, seed, occlusions=True), 4.0),
}
CHOICES = {
    "reach_m": [0.3, 0.4, 0.5, 0.65, 0.8, 1.5, 2.2, 3, 4, 5, 6.5, 8],
    "doppler_reach_mps": [0.3, 0.5, 1, 2, 4],
    "min_doppler_mps": [0, 0.05, 0.1, 0.2, 0.4, 0.6, 1],
    "min_points": [1, 2, 3, 4, 5],
    "density": [0.1, 0.3, 1, 3, 10, 30],
    "noise_m": [0.07, 0.12, 0.2, 0.3, 0.5, 0.8, 1.2, 2],
    "speed_mps": [0.5, 1, 2, 5, 10, 20],
    "gate": [2, 2.5, 3, 4, 5],
    "confirm_hits": [2, 3, 4, 6, 9],
    "miss_frames": [2, 4, 7, 12, 22, 45],
}
TUNED = {
    "Walkers": [0.4, 0.5, 0, 3, 1, 0.2, 2, 3, 4, 12],
    "Walkers, 2 s occlusions": [0.5, 0.5, 0, 3, 1, 0.2, 1, 3, 4, 22],
    "Cars from a drone": [5, 1, 0.2, 3, 3, 0.8, 5, 3, 2, 2],
    "Cars, 2 s occlusions": [5, 1, 0.2, 3, 3, 0.8, 10, 2.5, 2, 2],
}
TUNING_SEEDS, TUNING_S = (0,), 40


def centroids(moment, reach_m, doppler_reach_mps, min_doppler_mps, min_points):
    """East and north of the moving clusters, with the sensor's pose and own speed taken out."""
    pose, points = moment.pose or SensorPose(), moment.frame.points
    offsets_m = points[:, :3] @ pose.rotation.T
    doppler = points[:, 3] + offsets_m @ pose.velocity_mps / np.linalg.norm(offsets_m, axis=1)
    world = np.column_stack([offsets_m + pose.position_m, doppler])[abs(doppler) >= min_doppler_mps]
    labels = cluster_points(world, reach_m, doppler_reach_mps)
    return [world[labels == label, :2].mean(axis=0) for label in np.flatnonzero(np.bincount(labels) >= min_points)]


def track(moments, choices):
    """Each frame's positions by track id."""
    density, noise_m, speed_mps, gate, confirm_hits, miss_frames = choices[4:]
    model = LinearGaussian(4, (0, 2), noise_m**2 * np.eye(2))
    predictor = KalmanPredictor(CombinedLinearGaussianTransitionModel([ConstantVelocity(density)] * 2))
    updater = KalmanUpdater(model)
    associator = GNNWith2DAssignment(DistanceHypothesiser(predictor, updater, Mahalanobis(), missed_distance=gate))
    initiator = MultiMeasurementInitiator(
        prior_state=GaussianState(np.zeros((4, 1)), np.diag([0, speed_mps**2] * 2)),
        measurement_model=model,
        deleter=UpdateTimeStepsDeleter(2),
        data_associator=associator,
        updater=updater,
        min_points=confirm_hits,
    )

    def detections():
        for moment in moments:
            time = datetime(2000, 1, 1) + timedelta(seconds=moment.t)
            yield time, {Detection(xy, time, measurement_model=model) for xy in centroids(moment, *choices[:4])}

    tracker = MultiTargetTracker(initiator, UpdateTimeStepsDeleter(miss_frames), detections(), associator, updater)
    return [{each.id: np.asarray(each.state_vector)[[0, 2], 0] for each in tracks} for _, tracks in tracker]


def tune(name):
    """Coordinate descent on GOSPA, from the present choices."""
    scene, cutoff_m = SCENES[name]
    runs = [list(scene(TUNING_S, seed)) for seed in TUNING_SEEDS]

    def cost(choices):
        return np.mean([score_positions([m.truth for m in run], track(run, choices), cutoff_m).gospa_m for run in runs])

    best = TUNED[name]
    costs = {tuple(best): cost(best)}
    while True:
        before = best
        for place, values in enumerate(CHOICES.values()):
            index = values.index(best[place])
            for value in values[max(index - 1, 0) : index + 2]:
                trial = (*best[:place], value, *best[place + 1 :])
                costs[trial] = costs.get(trial) or cost(trial)
            best = min(costs, key=costs.get)
        if best == before:
            return list(best), costs[best]


if __name__ == "__main__":
    for scene_name in SCENES:
        print(scene_name, *tune(scene_name), flush=True)
