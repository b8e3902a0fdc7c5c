"""Fits the classifier's weights, in the form in which the tracker's kernel runs them."""

import numpy as np
import torch
from msgspec.structs import replace
from numpy.typing import NDArray

from noctule.edge.tracking._features import FEATURES
from noctule.edge.tracking.classifier import WIDTH, Weights
from noctule.export.track_classifier.samples import Samples

BATCH, RECORDED_BATCH = 512, 48
LEARNING_RATE, FINE_TUNING_RATE, WEIGHT_DECAY = 1e-2, 2e-3, 0.05
INPUT_NOISE = 0.04  # blurs what is peculiar to the simulator
CENTRE, SCALE = 0.35, 4.0  # of the inputs while training; folded into the first layer afterwards


def untrained(samples: Samples) -> Weights:
    """With the features' ranges, and no layers."""
    low, high = np.percentile(samples.features, [0.2, 99.8], axis=0)
    knee = np.maximum((np.median(samples.features, axis=0) + samples.features.mean(axis=0)) / 2 - low, 1e-3)
    return Weights(FEATURES, _rounded(low), _rounded(high), _rounded(knee), [])


def inputs(weights: Weights, features: NDArray[np.float32]) -> NDArray[np.float32]:
    low, high, knee = np.array([weights.low, weights.high, weights.knee], np.float32)
    above = np.clip(features, low, high) - low
    return np.asarray(above / (above + knee))


def log_odds(weights: Weights, features: NDArray[np.float32]) -> NDArray[np.float32]:
    values = inputs(weights, features)
    for layer in (np.array(each, np.float32) for each in weights.layers):
        values = np.maximum(values, 0) @ layer[:-1] + layer[-1]
    return values[:, 0]


def error_rate(weights: Weights, samples: Samples) -> float:
    return float(np.mean((log_odds(weights, samples.features) > 0) != samples.is_target))


def fit(start: Weights, simulated: Samples, steps: int, recorded: Samples | None = None) -> Weights:
    torch.manual_seed(0)
    parts = [(simulated, BATCH), *([(recorded, RECORDED_BATCH)] if recorded else [])]
    layers = [torch.nn.Linear(*sizes) for sizes in ((len(FEATURES), WIDTH), (WIDTH, WIDTH), (WIDTH, 1))]
    network = torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1], torch.nn.ReLU(), layers[2])
    for index, stored in enumerate(map(torch.tensor, start.layers)):
        if index == 0:
            stored = torch.vstack([stored[:-1] / SCALE, stored[-1] + CENTRE * stored[:-1].sum(0)])
        layers[index].load_state_dict({"weight": stored[:-1].T, "bias": stored[-1]})
    tables = [torch.from_numpy(np.column_stack([inputs(start, part.features), part.is_target])) for part, _ in parts]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    rate = FINE_TUNING_RATE if start.layers else LEARNING_RATE
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps)
    for _ in range(steps):
        batch = torch.vstack(
            [table[torch.randint(len(table), (size,))] for table, (_, size) in zip(tables, parts, strict=True)]
        )
        noisy = SCALE * (batch[:, :-1] - CENTRE + INPUT_NOISE * torch.randn(len(batch), len(FEATURES)))
        loss = torch.nn.functional.binary_cross_entropy_with_logits(network(noisy)[:, 0], batch[:, -1])
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
    first, *later = (torch.vstack([layer.weight.T, layer.bias]).detach().numpy() for layer in layers)
    first = np.vstack([SCALE * first[:-1], first[-1] - SCALE * CENTRE * first[:-1].sum(axis=0)])
    return replace(start, layers=[[_rounded(row) for row in layer] for layer in (first, *later)])


def _rounded(values: NDArray[np.float32]) -> list[float]:
    return [float(f"{value:.4g}") for value in values]
