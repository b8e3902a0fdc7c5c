import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from noctule.edge.inference._window import describe_windows
from noctule.edge.inference.settings import FilterProperties
from noctule.edge.sim.surveillance import simulate

RADAR = FilterProperties(2.0, 100.0, 0.2, 10.0, sees_filter=True)


def window(seed, length=7):
    random, start = np.random.default_rng(seed), seed % 60
    plots = simulate(1, seed).plots_m[0, start : start + length]
    t = np.cumsum(random.uniform(1.5, 2.5, length))
    others = random.normal(0, 100, (3, length, 2))
    return np.column_stack([t, plots, others[0], plots + others[1], others[2]])[None]


@given(st.integers(0, 10**6), st.integers(5, 32))
def test_residuals_are_those_of_weighted_least_squares(seed, length):
    rows = window(seed, length)
    (features,), (axes,) = describe_windows(rows, RADAR)
    t, plots = rows[0, :, 0], rows[0, :, 1:3]
    whiten = np.linalg.inv(axes)
    steps = (t - t[0]) / np.diff(t).mean()
    middles = (steps[1:] + steps[:-1] - steps[-1]) / 2
    legs = np.diff(steps) * (features[0, 8] + 1j * features[0, 9].astype(float)) ** middles
    shapes = [np.ones(length), *(np.cumsum([0, *(legs * middles**power)]) for power in range(3))]
    columns = [np.column_stack([each.real, each.imag]) for shape in shapes for each in (shape, 1j * shape)]
    whitened = np.einsum("cli,lij->ljc", [*columns, plots - plots[-1]], whiten).reshape(2 * length, -1)
    for fit in range(3):
        design, measured = whitened[:, : 4 + 2 * fit], whitened[:, -1]
        residuals = (measured - design @ np.linalg.lstsq(design, measured, rcond=None)[0]).reshape(-1, 2)
        sizes = np.linalg.norm(residuals, axis=1, keepdims=True) / 4
        np.testing.assert_allclose(features[:, 2 * fit : 2 * fit + 2], residuals * np.arcsinh(sizes) / sizes, atol=2e-3)


@given(st.integers(0, 10**6), st.floats(0, 7), st.floats(-1e6, 1e6))
def test_neither_place_nor_heading_nor_epoch_matters(seed, angle, shift):
    rows = window(seed)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    moved = rows.copy()
    moved[..., 1:] = (rows[..., 1:].reshape(1, 7, 4, 2) @ rotation).reshape(1, 7, 8)
    moved[..., :7] += shift
    (features, axes), (moved_features, moved_axes) = describe_windows(rows, RADAR), describe_windows(moved, RADAR)
    np.testing.assert_allclose(moved_features, features, atol=1e-4)
    np.testing.assert_allclose(moved_axes, axes @ rotation, atol=1e-6)


def test_a_still_target_on_the_sensor_is_described():
    rows = np.zeros((1, 7, 9))
    rows[..., 0] = np.arange(7)
    assert all(np.isfinite(part).all() for part in describe_windows(rows, RADAR))


@pytest.mark.parametrize("shape", [(1, 4, 9), (1, 33, 9), (1, 7, 8)])
def test_other_shapes_are_refused(shape):
    with pytest.raises(ValueError, match="wrong shape"):
        describe_windows(np.zeros(shape), RADAR)
