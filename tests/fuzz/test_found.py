"""Faults that the fuzzers have found, each as its smallest input."""

import numpy as np
import pytest
from fuzz.promises import sound, sound_table

from noctule.edge import NoctuleError, Pipeline, Tracker, load_settings, read_inputs
from noctule.edge.dsp.antennas import AntennaArray
from noctule.edge.dsp.settings import RangingSettings
from noctule.edge.measurements import Echoes, SensorPose
from noctule.edge.tracking.filter import TargetFilter
from noctule.firmware_bridge.frames import Fix, RssiReading
from noctule.firmware_bridge.settings import GatewaySettings, SensorSettings
from noctule.firmware_bridge.stream import Stream


@pytest.mark.parametrize(
    "call",
    [
        lambda: TargetFilter().update_position(0, 1.0),
        lambda: TargetFilter().update_position(0, "up"),
        lambda: TargetFilter().update_position(0, (1, 2), [[1], [0, 1]]),
        lambda: TargetFilter().update_position(3e38, (1, 2)),
        lambda: Tracker().update(0, [], SensorPose(covariance=-np.eye(9))),
        lambda: Tracker().update_echoes(0, Echoes(np.ones((1, 3)), np.ones((1, 3)), "loud")),
        lambda: load_settings(flags={"rssi": {"area_m": (5, 0, 1, 9)}}),
        lambda: Stream(SensorSettings(gateway=GatewaySettings(pattern="(?P<rssi>.{99999999999})"))),
    ],
)
def test_nonsense_is_refused_at_once(call):
    with pytest.raises(NoctuleError):
        call()


def test_a_filter_starts_afresh_when_rounding_ruins_its_covariance():
    one = TargetFilter()
    for t in range(20):
        sound_table(one.update_position(t, (t, t % 3), np.eye(2) * 10.0 ** (-30 if t % 4 else 0)))


def test_an_infinite_time_of_day_is_none():
    pipeline = Pipeline()
    assert all(pipeline.step(t, Fix(47, 8, utc_s=utc_s)) for t, utc_s in enumerate((0.0, np.inf, 2.0)))


@pytest.mark.parametrize("gap_m", [1e-150, 1e-9])
def test_anchors_that_all_but_coincide(gap_m):
    readings = [(n / 5, RssiReading(str(n % 3), "tag", -60.0, (1e6, n % 3 * gap_m, 0.0))) for n in range(30)]
    predictions = list(Pipeline().run(readings))
    assert len(predictions[-1].tracks.ids) == 1
    for prediction in predictions:
        sound(prediction)


def test_a_time_of_too_many_digits_names_its_line(tmp_path):
    (tmp_path / "log.csv").write_text(f"t,x,y\n10:00:00,1,2\n10:00:00 1:{'9' * 30},1,2\n")
    with pytest.raises(NoctuleError, match=r"line 3.*not a time"):
        list(read_inputs(tmp_path / "log.csv", load_settings()))


@pytest.mark.parametrize("places", [((0, 0), (1e308, 0)), ((-1e308, 0), (1e308, 0)), ((1e300, 0), (2e300, 0))])
def test_antennas_absurdly_far_apart_are_refused(places):
    with pytest.raises(NoctuleError, match="half a wavelength"):
        AntennaArray(RangingSettings(), 2, places)
