import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from noctule.edge.gnss.refiner import FixRefiner
from noctule.edge.gnss.settings import GnssSettings
from noctule.edge.gnss.tracker import FixTracker
from noctule.edge.inference.bundle import LAYERS, open_bundle
from noctule.edge.inference.model import load_model
from noctule.edge.sim import gnss
from noctule.export.exporting import original_model
from noctule.export.models import make_recipe
from noctule.export.models.slstm import Variational
from noctule.export.recipe import Job
from noctule.export.runs import load_trained
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.protocols import nmea

TINY = {"tracks": 60, "varied_tracks": 9, "fixes": 30, "hidden": 8, "epochs": 5, "batch_size": 16}


@pytest.mark.parametrize("stacked", [True, False])
def test_training_helps_and_the_node_runs_what_was_trained(stacked, monkeypatch):
    torch.manual_seed(0)
    recipe = make_recipe(Job(model="slstm", options={**TINY, "stacked": stacked}))
    network = recipe.network()
    before_m = recipe.score(original_model(recipe, network))
    recipe.fit(network, None)
    model = original_model(recipe, network)
    after_m = recipe.score(model)
    assert after_m < before_m

    lenient = SimpleNamespace(in_range=lambda _: True, compare=lambda *_: None, accept=lambda _: True)
    monkeypatch.setattr("noctule.edge.gnss.refiner.STARTING_FIXES", 1)
    errors_m = []
    for truth_m, fixes_m in zip(*recipe.part(2), strict=True):
        tracker = FixTracker(GnssSettings())
        tracker.refiner = FixRefiner(model)
        tracker.refiner.guard = lenient
        for t, fix_m in enumerate(fixes_m[0]):
            tracker.add(t, (*fix_m, math.nan))
            errors_m.append(abs(tracker.horizontal_at(t).position - complex(*truth_m[t])))
    assert math.sqrt(np.mean(np.square(errors_m)) / 2) == pytest.approx(after_m, rel=1e-5)


def test_only_a_network_of_the_shipped_shape_is_packed_for_the_kernel():
    shipped = load_trained("slstm")
    assert shipped.recipe.files(shipped.network) == {LAYERS: open_bundle("slstm").read(LAYERS)}
    for options in ({"hidden": 8}, {"stacked": False}):
        recipe = make_recipe(Job(model="slstm", options=options))
        assert recipe.files(recipe.network()) == {}


def test_its_arrays_hold_the_filters_error_and_the_default_improves_on_that():
    recipe = make_recipe(Job(model="slstm", options=TINY))
    arrays = recipe.arrays(2)
    assert arrays["features"].shape == (*arrays["active"].shape, 19)
    assert recipe.default_error_m() < 2 * np.sqrt(np.mean(arrays["offsets"][..., 4:] ** 2))


def test_weights_are_drawn_in_training_only_and_the_divergence_is_exact():
    layer = Variational(3, 2, uncertain=True)
    assert not torch.equal(layer.draw().weights, layer.draw().weights)
    assert torch.equal(layer.eval().draw().weights, layer.mean[:-1])
    posterior = torch.distributions.Normal(layer.mean, layer.log_sigma.exp())
    expected = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0.0, 0.5)).sum()
    assert torch.isclose(layer.divergence(0.5), expected)


def recorded_drive(folder, name="drive", late_s=0, **drive):
    """The fields of a job for an NMEA log and its truth."""
    moments = list(gnss.drive(**{"seconds": 120} | drive))
    log, truth = folder / f"{name}.nmea", folder / f"{name}.csv"
    log.write_bytes(b"".join(nmea.encode(fix, t) for t, fix, _ in moments))
    rows = [(t + late_s, *place) for t, _, place in moments]
    np.savetxt(truth, rows, delimiter=",", header="t,lat,lon,alt", comments="")
    return {"recordings": (log,), "truth": (truth,)}


def test_a_receivers_lag_is_learnt_from_one_recording_and_holds_on_another(tmp_path):
    options = {"fixes": 30, "epochs": 20, "learning_rate": 0.003}
    recipe, other = (
        make_recipe(Job("slstm", options, **recorded_drive(tmp_path, f"drive{seed}", -0.3, seconds=900, seed=seed)))
        for seed in (0, 1)
    )
    network = load_trained("slstm").network
    recipe.fit(network, None)
    assert other.score(original_model(recipe, network)) < 0.9 * other.score(load_model("slstm"))


@pytest.mark.parametrize(
    ("drive", "message"),
    [({"rate_hz": 5}, "would rest"), ({"late_s": 1000}, "same clock"), ({"seconds": 70}, "at least 3")],
)
def test_an_unsuitable_recording_is_explained(tmp_path, drive, message):
    with pytest.raises(NoctuleError, match=message):
        make_recipe(Job("slstm", TINY, **recorded_drive(tmp_path, **drive))).examples()
