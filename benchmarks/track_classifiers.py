"""Compares the shipped kind of track classifier with TCN-ResGRU-MHA. Run this module; it takes a few minutes.

Each learns from the same simulated scenes for as many steps, and judges the same tracks of the real scenes.
"""

import time

import numpy as np
import torch
from support.radar_scenes import by_source

from benchmarks.harness import RECORDINGS
from noctule.edge.inference._window import FEATURE_COUNT
from noctule.edge.sim.points import Moment
from noctule.edge.tracking._features import FEATURES
from noctule.edge.tracking.classifier import SHIPPED, WIDTH, read_weights
from noctule.edge.tracking.settings import TrackerSettings
from noctule.export.track_classifier import samples, training
from noctule.export.track_filter.networks import NetworkOptions, TcnResGru

SCENES, STEPS, BATCH = 160, 1500, 128
LAGS = np.arange(7)[::-1] * 2  # in sightings


class Paper(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = torch.nn.Linear(len(FEATURES), FEATURE_COUNT)
        self.body = TcnResGru(NetworkOptions(width=16, tcn=(16, 8, 4)))
        self.last = torch.nn.Linear(self.body.width, 1)

    def forward(self, windows):
        return self.last(self.body(self.first(windows))[:, -1])


class Perceptron(torch.nn.Sequential):
    def __init__(self):
        linear, relu = torch.nn.Linear, torch.nn.ReLU
        super().__init__(linear(len(FEATURES), WIDTH), relu(), linear(WIDTH, WIDTH), relu(), linear(WIDTH, 1))

    def forward(self, windows):
        return super().forward(windows[:, -1])


def windows(found, weights, known=None):
    """Of every fourth sighting: the track's recent features, and whether it is a target."""
    order = np.argsort(found.rows[:, 0], kind="stable")
    serials = found.rows[order, 0]
    ends = np.arange(0, len(order), 4)
    ends = ends if known is None else ends[known[found.frames[order[ends]]]]
    rows = order[np.maximum(ends[:, None] - LAGS, np.searchsorted(serials, serials[ends])[:, None])]
    inputs = training.inputs(weights, found.rows[:, samples.FIRST_FEATURE :].astype(np.float32))
    return training.SCALE * (inputs[rows] - training.CENTRE), found.is_target[rows[:, -1]].astype(np.float32)


def real_windows(scene, weights):
    truth = scene.truth[0]
    moments = [Moment(t, frame, dict(enumerate(truth(t))), pose) for t, frame, pose in scene.frames]
    known = np.array([len(each.truth) == truth.covers(truth.spanning(each.t), each.t).sum() for each in moments])
    return windows(samples.evidence(moments, 0.8, TrackerSettings()), weights, known)


def stacked(parts):
    return [torch.from_numpy(np.concatenate(each)) for each in zip(*parts, strict=True)]


def trained(network, inputs, labels):
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=training.WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, training.LEARNING_RATE, total_steps=STEPS)
    for rows in torch.randint(len(labels), (STEPS, BATCH)):
        noise = training.SCALE * training.INPUT_NOISE * torch.randn(BATCH, 1, len(FEATURES))
        loss = torch.nn.functional.binary_cross_entropy_with_logits(network(inputs[rows] + noise)[:, 0], labels[rows])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network.requires_grad_(False)


def main():
    torch.set_num_threads(1)
    weights = read_weights(SHIPPED)
    simulated = stacked(
        windows(samples.evidence(*samples.scene(seed), TrackerSettings()), weights) for seed in range(SCENES)
    )
    real = {
        source: stacked(real_windows(scene, weights) for scene in scenes)
        for source, scenes in by_source(RECORDINGS).items()
        if not source.startswith("moving")  # they hold no target
    }
    for seed in range(2):
        for kind in (Perceptron, Paper):
            torch.manual_seed(seed)
            started_s, network = time.process_time(), trained(kind(), *simulated)
            wrong = [((network(inputs)[:, 0] > 0) != labels).float().mean().item() for inputs, labels in real.values()]
            print(
                f"{kind.__name__}: {np.mean(wrong):.1%} wrong; {time.process_time() - started_s:.0f} s; by source",
                end=" ",
            )
            print(", ".join(f"{source} {share:.1%}" for source, share in zip(real, wrong, strict=True)), flush=True)


if __name__ == "__main__":
    main()
