"""The classifier's weights: their file, their kernel and their training."""

import json

import numpy as np
import pytest

from noctule.edge.sim.points import walkers
from noctule.edge.tracking.classifier import SHIPPED, read_weights
from noctule.edge.tracking.settings import TrackerSettings
from noctule.edge.tracking.tracker import Tracker
from noctule.export.track_classifier import samples, training
from noctule.export.track_classifier.__main__ import main
from noctule.firmware_bridge.errors import NoctuleError


def test_the_kernel_gives_the_trainers_verdicts():
    rows = samples.evidence(walkers(3, seed=1, count=1), 0.6, TrackerSettings()).rows
    first = rows[np.unique(rows[:, 0], return_index=True)[1]]  # later log odds are smoothed
    expected = training.log_odds(read_weights(SHIPPED), first[:, samples.FIRST_FEATURE :].astype(np.float32))
    assert len(first) > 1
    np.testing.assert_allclose(first[:, 4], expected.clip(-7, 7), atol=1e-3)


@pytest.mark.parametrize(
    "change", [{"features": ["count"]}, {"layers": [[[1], []]]}, {"knee": None}, {"low": [1e30] * 44}, None]
)
def test_unusable_weights_get_a_message(tmp_path, change):
    path = tmp_path / "weights.json"
    if change:
        path.write_text(json.dumps(json.loads(SHIPPED.read_text()) | change))
    with pytest.raises(NoctuleError, match=r"weights\.json"):
        Tracker(classifier=path)


@pytest.mark.parametrize("fine_tunes", [False, True])
def test_training_gives_weights_that_the_tracker_takes(tmp_path, capsys, fine_tunes):
    moments, out = list(walkers(6, count=2)), tmp_path / "own.json"
    capture, truth = tmp_path / "points.csv", tmp_path / "truth.csv"
    rows = [(t, *point) for t, frame, *_ in moments for point in frame.points]
    np.savetxt(capture, rows, delimiter=",", header="t,x,y,z,doppler,snr_db", comments="")
    rows = [(t, key, *place[:2]) for t, _, places, _ in moments for key, place in places.items()]
    np.savetxt(truth, rows, "%g", delimiter=",", header="t,id,x,y", comments="")
    main([str(out), "--scenes", "4", *["--recording", str(capture), str(truth)] * fine_tunes])
    assert read_weights(out).layers != read_weights(SHIPPED).layers
    assert ("fine-tuned" in capsys.readouterr().out) == fine_tunes
    tracker = Tracker(classifier=out)
    tracks = [tracker.step(t, frame.points) for t, frame, *_ in moments]
    assert len(tracks[-1]) == 2 or not fine_tunes
    with pytest.raises(SystemExit, match="new file"):
        main([str(out)])
