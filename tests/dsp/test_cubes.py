from dataclasses import replace

import numpy as np
import pytest

from noctule.edge.dsp.correction import correct_points
from noctule.edge.dsp.cubes import CubeProcessor, RangeDoppler
from noctule.edge.dsp.settings import CubeSettings, RangingSettings
from noctule.edge.dsp.signals import hann
from noctule.edge.sim.beat import BeatRadar, Reflector
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Sweep
from noctule.firmware_bridge.raw.capture import open_raw
from noctule.firmware_bridge.raw.cube import CubeFrame, Waveform
from noctule.firmware_bridge.settings import SensorSettings

SWEEP = Sweep(3.2e6, 32e12, 77e9)
RADAR = BeatRadar(SWEEP, 128, antennas=4, noise=1.0, leakage=30)
ROW = Waveform(SWEEP, 50e-6, 50e-6)
RAISED = Waveform(
    SWEEP, 50e-6, 150e-6, 3, tuple((x - rx, z) for x, z in ((0, 0), (-4, 0), (-2, 1)) for rx in range(4)), (1, 6)
)


def expected(target):
    azimuth, elevation = target.azimuth_rad, target.elevation_rad
    direction = np.cos(elevation) * np.sin(azimuth), np.cos(elevation) * np.cos(azimuth), np.sin(elevation)
    return [*(target.range_m * np.array(direction)), target.speed_mps]


@pytest.mark.parametrize("is_complex", [True, False])
def test_the_map_is_numpys(is_complex):
    cube = np.random.default_rng(0).normal(size=(6, 3, 40)).astype(np.float32)
    cube = cube.view(np.complex64) if is_complex else cube
    samples = cube.shape[2]
    spectra = RangeDoppler(cube.shape, is_complex).transform(cube)
    reference = np.fft.fft2(cube * hann(6)[:, None, None] * hann(samples), axes=(0, 2)) / (6 * samples)
    np.testing.assert_allclose(spectra, reference[..., : spectra.shape[2]], atol=1e-6)


@pytest.mark.parametrize("is_complex", [True, False])
@pytest.mark.parametrize("noise", [1.0, 0.0])
def test_each_target_gives_one_point_in_three_dimensions(is_complex, noise):
    targets = [
        Reflector(2.31, 5.5, 0.6, 300, -0.3),
        Reflector(6.02, 0, -0.9, 10, 0.2),
        Reflector(4.4, -3.1, 0.1, 3, 0.5),
    ]
    frame = replace(RADAR, is_complex=is_complex, noise=noise).cube(targets, RAISED, 32, np.random.default_rng(1))
    points = CubeProcessor().step(frame).points
    assert points[:, :4] == pytest.approx(np.array([expected(target) for target in targets]), abs=0.03)


def test_snr_is_that_of_one_antenna_after_both_tapered_ffts():
    frame = RADAR.cube([Reflector(40 * 0.11711)], ROW, 64, np.random.default_rng(2))
    assert CubeProcessor().step(frame).points[:, 4] == pytest.approx([10 * np.log10(64 * 128 / 1.5**2)], abs=1)


def test_isvmd_parts_two_targets_that_share_a_peak():
    targets = [Reflector(5.0, 2, -0.4), Reflector(5.13, 2, 0.5, 0.7)]
    frame = RADAR.cube(targets, ROW, 32, np.random.default_rng(3))
    assert len(CubeProcessor(CubeSettings(refined_rows=0)).step(frame).points) == 1
    points = CubeProcessor().step(frame).points
    assert np.linalg.norm(points[:, :3], axis=1) == pytest.approx([5.0, 5.13], abs=0.005)
    assert points[:, :4] == pytest.approx(np.array([expected(target) for target in targets]), abs=0.15)


def test_noise_and_leakage_give_no_point():
    rng, processor = np.random.default_rng(4), CubeProcessor()
    assert not any(len(processor.step(RADAR.cube([], ROW, 16, rng)).points) for _ in range(100))


def test_static_targets_can_be_removed():
    frame = RADAR.cube([Reflector(3, 0, amplitude=50), Reflector(5, 4)], ROW, 32, np.random.default_rng(5))
    assert CubeProcessor(CubeSettings(remove_static=True)).step(frame).points[:, 3] == pytest.approx([4], abs=0.05)


@pytest.mark.parametrize("loops", [1, 2, 3, 5])
def test_a_few_chirps_still_give_the_range(loops):
    frame = replace(RADAR, antennas=1).cube([Reflector(3.3, amplitude=9)], ROW, loops, np.random.default_rng(6))
    assert CubeProcessor().step(frame).points[:, :3] == pytest.approx(np.array([[0, 3.3, 0]]), abs=0.01)


@pytest.mark.parametrize("value", [0, 2047])
def test_a_constant_cube_has_no_points(value):
    assert CubeProcessor().step(CubeFrame(0, ROW, np.full((8, 4, 64), value, np.complex64))).points.shape == (0, 5)


@pytest.mark.parametrize(("shape", "value"), [((0, 4, 64), 0), ((8, 4, 3), 0), ((8, 64), 0), ((8, 4, 64), np.nan)])
def test_an_unusable_cube_is_refused(shape, value):
    with pytest.raises(NoctuleError, match="cube"):
        CubeProcessor().step(CubeFrame(0, ROW, np.full(shape, value, np.complex64)))


def test_points_move_along_their_line_of_sight():
    points = np.array([[3.0, 4, 0, 1, 20], [0, 0, 0, 0, 9], [0, 0.1, 0, 0, 9], [0, 30, 0, 0, 9]])
    settings = RangingSettings(range_bias_m=1.0, range_scale=1.6, max_range_m=10)
    assert correct_points(points, settings) == pytest.approx(np.array([[1.5, 2, 0, 1, 20]]))
    assert points[0, 0] == 3


@pytest.mark.parametrize(
    ("name", "transmitters", "mover_bin"), [("simple_frame_1", 1, 41), ("doppler_example_1", 2, 60)]
)
def test_real_cubes_show_their_wall_and_their_mover(recordings, name, transmitters, mover_bin):
    cube = CubeSettings(
        start_hz=77.4201e9, slope_hz_per_s=60e12, sample_rate_hz=2.5e6, chirp_s=92e-6, transmitters=transmitters
    )
    [(_, frame)] = open_raw(recordings / f"radar/ti-adc-openradar/{name}.npy", cube, SensorSettings())
    points = CubeProcessor(cube).step(frame).points
    bins, moving = np.linalg.norm(points[:, :3], axis=1) / 0.0488, np.abs(points[:, 3]) > 0.2
    assert bins[~moving][0] == pytest.approx(107, abs=0.6)
    assert bins[moving][0] == pytest.approx(mover_bin, abs=1.5)
    assert bins.min() > 20
