"""The Conv-BiLSTM's recipe. It stands here so that the converters are imported once."""

import numpy as np
from msgspec.structs import replace
from support.rssi_halls import static_survey, walk
from support.rssi_recordings import play

from noctule.calibration.rssi.fit import fit_site
from noctule.edge.cli import main
from noctule.edge.config import load_settings, write_settings
from noctule.edge.inference.model import load_model
from noctule.edge.inference.settings import InferenceSettings
from noctule.edge.rssi.tracker import RssiTracker
from noctule.edge.sim.rssi import Hall


def test_the_shipped_model_beats_its_first_guess_on_unseen_sites():
    from noctule.export.models.rssi_scenes import draw

    features, offsets, _ = draw(1024, np.random.default_rng(12345), None)
    found = load_model("conv-bilstm")(packets=features)["fix"][:, :2]
    assert np.linalg.norm(found - offsets, axis=1).mean() < 0.9 * np.linalg.norm(offsets, axis=1).mean()


def test_a_model_specialised_to_a_site_runs_on_both_runtimes_and_fits_it_better(tmp_path):
    from noctule.export.models import make_recipe
    from noctule.export.recipe import Job

    hall, site, bundle = Hall(3, anchors=5, shadow_db=4), tmp_path / "site.toml", tmp_path / "bundle"
    fit = fit_site(static_survey(hall), hall.anchors)
    fit.map.save(tmp_path / "map.npz")
    write_settings(site, {"rssi": {"anchors": fit.settings.anchors, "map": "map.npz", "height_m": 1.2}})
    options = "--from conv-bilstm --set epochs=2 --set windows=3072 --set batch_size=64 --set held_out_windows=256"
    places = [f"--config={site}", f"--out={tmp_path / 'run'}", f"--export={bundle}"]
    assert main(["train", "conv-bilstm", *options.split(), *places]) == 0

    recipe = make_recipe(Job(model="conv-bilstm", options={"held_out_windows": 512}, config=(site,)))
    assert recipe.score(load_model(bundle)) < 0.95 * recipe.score(load_model("conv-bilstm"))
    settings = replace(load_settings([site]).rssi, method="conv-bilstm", model=bundle)
    trackers = (RssiTracker(settings, InferenceSettings(runtime)) for runtime in ("onnxruntime", "litert"))
    first, second = (play(tracker, walk(hall, 10))[:, 0] for tracker in trackers)
    np.testing.assert_allclose(first, second, atol=0.01)
