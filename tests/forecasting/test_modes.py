import numpy as np
import pytest

from noctule.edge.dsp.isvmd import isvmd_batch
from noctule.edge.dsp.settings import IsvmdSettings
from noctule.edge.forecasting.modes import causal_isvmd
from noctule.firmware_bridge.errors import NoctuleError


def test_causal_modes_are_the_ends_of_past_windows_and_remove_noise():
    clean = np.sin(np.arange(300) / 15)
    series = clean + 0.3 * np.random.default_rng(0).standard_normal(300)
    modes = causal_isvmd(series)
    np.testing.assert_allclose(modes[:, :100], causal_isvmd(series[:100]), atol=1e-12)
    np.testing.assert_allclose(
        modes[:, 99], isvmd_batch([series[68:100]], settings=IsvmdSettings(max_modes=3)).modes[0, :, -1]
    )
    assert np.std(modes.sum(axis=0) - clean) < 0.75 * np.std(series - clean)


def test_causal_modes_of_empty_constant_and_bad_series():
    assert causal_isvmd([]).shape == (3, 0)
    np.testing.assert_allclose(causal_isvmd([-70, -70]).sum(axis=0), -70)
    for series, window in (([1, np.nan], 32), ([1j, 2], 32), ([1, 2], 2)):
        with pytest.raises(NoctuleError):
            causal_isvmd(series, window)
