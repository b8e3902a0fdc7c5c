import numpy as np
import pytest

from noctule.edge.pose.extrinsics import Extrinsics
from noctule.edge.pose.settings import MountSettings, PoseSettings
from noctule.edge.scoring import read_truth
from noctule.firmware_bridge.errors import NoctuleError


def read(tmp_path, text, **pose):
    (tmp_path / "truth.csv").write_text(text)
    return read_truth(tmp_path / "truth.csv", Extrinsics(PoseSettings(**pose), MountSettings()).world)


def test_targets_are_interpolated_but_not_past_their_ends_or_across_gaps(tmp_path):
    truth = read(tmp_path, "id,t,x,y,z\na,1,2,0,1\nb,1,9,9,9\na,0,0,0,1\na,2,4,0,1\na,3,4,0,1\na,60,0,0,1\n")
    assert truth(0.25).tolist() == [[0.5, 0, 1]]
    assert truth(1).tolist() == [[2, 0, 1], [9, 9, 9]]
    assert [len(truth(t)) for t in (-0.1, 30, 60, 60.1)] == [0, 0, 1, 0]


def test_coordinates_need_an_origin(tmp_path):
    text = "t,lat,lon\n0,47.001,8\n"
    np.testing.assert_allclose(read(tmp_path, text, origin=(47, 8, 0))(0), [[0, 111.17, np.nan]], atol=0.01)
    with pytest.raises(NoctuleError, match=r"pose\.origin"):
        read(tmp_path, text)


def test_several_targets_need_ids(tmp_path):
    with pytest.raises(NoctuleError, match=r"line 3.*'id' column"):
        read(tmp_path, "t,x,y\n0,1,1\n0,2,2\n")
