import csv
import io
from xml.etree import ElementTree

import pytest
from support.links import far_northbound
from support.predictions import ZURICH, prediction, tell

from noctule.edge.ground.exports import to_csv, to_kml
from noctule.edge.ground.picture import Picture


def history_of(*predictions):
    picture = Picture()
    for each in predictions:
        tell(picture, "mast", 1, each)
    return list(picture.history)


@pytest.mark.parametrize("bearing_deg", [90, 225])
def test_the_course_is_true_however_far_the_origin(bearing_deg):
    (row,) = csv.DictReader(io.StringIO(to_csv(history_of(far_northbound(bearing_deg))).decode("utf-8-sig")))
    assert (float(row["course_deg"]), float(row["speed_mps"])) == pytest.approx((0, 20), abs=0.01)


@pytest.mark.parametrize(
    ("origin_alt_m", "up_m", "sigma_m", "mode"),
    [
        (488, 120, 2, "absolute"),
        (488, -120, 2, "absolute"),
        (488, 0, 0.1, "clampToGround"),
        (488, 3, 2.7, "clampToGround"),
        (0, 0, 2, "clampToGround"),
        (0, 120, 2, "relativeToGround"),
    ],
)
def test_kml_lifts_only_tracks_whose_height_is_known(origin_alt_m, up_m, sigma_m, mode):
    origin = (*ZURICH[:2], origin_alt_m)
    history = history_of(*(prediction(t, [t, 0, t * up_m], sigma=sigma_m, origin=origin) for t in (0, 1)))
    assert ElementTree.fromstring(to_kml(history)).findtext(".//{*}LineString/{*}altitudeMode") == mode
