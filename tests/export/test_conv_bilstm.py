"""The Conv-BiLSTM, from a survey to the node. It stands here so that the converters are imported once."""

import dataclasses
import re

import numpy as np
import pytest
from msgspec.structs import replace
from support.rssi_halls import static_survey, walk, write_table
from support.rssi_recordings import play

from noctule.calibration.rssi.validation import Validation
from noctule.edge import Pipeline
from noctule.edge.cli import main
from noctule.edge.config import load_settings
from noctule.edge.core.predictions import to_json
from noctule.edge.inference.model import load_model
from noctule.edge.rssi.tracker import RssiTracker
from noctule.edge.sim.rssi import Hall
from noctule.firmware_bridge.errors import NoctuleError

HALL = Hall(3, anchors=6, shadow_db=4)
BRIEF = {"epochs": 2, "windows": 3072, "batch_size": 64, "held_out_windows": 256, "channels": 24, "hidden": 8}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A brief training, which is declared the winner."""
    folder, survey = tmp_path_factory.mktemp("site"), static_survey(HALL)
    rows = zip(np.array(survey.names)[survey.anchor], survey.dbm, *survey.position_m.T, strict=True)
    write_table(folder / "survey.csv", "anchor,rssi,x,y,z", rows)
    with pytest.MonkeyPatch.context() as patch:
        for stage in ("TRIAL", "FINISH"):
            patch.setattr(f"noctule.export.models.site_trainer.{stage}", BRIEF)
        patch.setattr("noctule.calibration.rssi.validation.EPISODES", 32)
        patch.setattr("noctule.calibration.rssi.report.find_spec", lambda name: None)
        patch.setattr(Validation, "best", "conv-bilstm")
        assert main(["calibrate", "rssi", str(folder / "survey.csv"), f"--out={folder}/site.toml"]) == 0
    return folder / "site.toml"


def test_calibration_gives_an_int8_network_that_the_node_uses(site):
    settings, run = load_settings([site]).rssi, walk(HALL, 40)
    assert [each.precision for each in load_model(settings.model).manifest.variants] == ["int8"]
    tracker, alone = RssiTracker(settings), play(RssiTracker(replace(settings, method="particles")), run)
    joined = play(tracker, run)
    assert dataclasses.astuple(tracker.network_health)[:3] == (40, 0, 0)  # it runs once a second
    assert (joined != alone).any()
    assert joined[:, 0].mean() < 1.05 * alone[:, 0].mean()


def test_lines_depend_neither_on_later_packets_nor_on_coasting(site):
    settings, inputs = load_settings([site]), [packet[:2] for packet in HALL.packets(6)]
    pipeline, lines = Pipeline(settings), []
    for t, reading in inputs[: len(inputs) // 2]:
        lines += map(to_json, pipeline.step(t, reading))
        pipeline.coast(t + 1)
    assert len(lines) > 5
    assert lines == [to_json(each) for each in Pipeline(settings).run(inputs)][: len(lines)]


def test_the_filter_goes_on_alone_if_the_network_is_wrong_or_its_input_strange(site):
    settings, run = load_settings([site]).rssi, walk(HALL, 20)
    model = load_model(settings.model)
    model.manifest.properties["nodes_m"] = [(30 - x, 20 - y) for x, y in model.manifest.properties["nodes_m"]]
    play(misled := RssiTracker(settings, model=model), run)
    assert misled.network_health.less_accurate > 16
    play(deafened := RssiTracker(settings), run._replace(packets=[(t, name, dbm + 90) for t, name, dbm in run.packets]))
    assert dataclasses.astuple(deafened.network_health)[:2] == (0, 20)
    with pytest.raises(NoctuleError, match="its own site"):
        RssiTracker(replace(settings, map=None))


def test_a_network_can_be_trained_on_a_radio_map_alone(site, tmp_path, capsys):
    options = [f"--set={key}={value}" for key, value in BRIEF.items()]
    assert main(["train", "conv-bilstm", *options, f"--config={site}", f"--out={tmp_path}/run"]) == 0
    joined_m, alone_m = map(
        float, re.search(r"([\d.]+) m against the default's ([\d.]+)", capsys.readouterr().out).groups()
    )
    assert joined_m == pytest.approx(alone_m, rel=0.1)
    assert alone_m < 5  # the middle of the hall is 10 m off
