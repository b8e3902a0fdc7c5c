import numpy as np
import pytest
from support.fixes import follow, make_source, rms

from noctule.edge.gnss.refiner import ROLE, load_lstm
from noctule.edge.inference import model as models
from noctule.edge.inference.bundle import LAYERS, deviation
from noctule.edge.inference.guard import Fallback
from noctule.edge.sim.gnss import pink_tracks
from noctule.export.bundling import write_bundle
from noctule.firmware_bridge.errors import NoctuleError

TIMES_S = np.arange(100.0)
TRUTH_M, FIXES_M = pink_tracks(20, seed=91)


def positions_m(fixes_m, times_s=TIMES_S, **gnss):
    source = make_source(**gnss)
    return follow(times_s, fixes_m, source)[0][:, :2], source


def test_the_shipped_network_improves_on_the_filter():
    refined, plain = ([positions_m(both[0], network=on)[0] for both in FIXES_M] for on in (True, False))
    assert rms(refined - TRUTH_M) < 0.97 * rms(plain - TRUTH_M)


def test_its_correction_turns_with_the_track_and_ignores_where_it_is():
    turn = np.array([[0.0, 1.0], [-1.0, 0.0]])
    here, there = positions_m(FIXES_M[0, 0])[0], positions_m(FIXES_M[0, 0] @ turn + 900)[0]
    assert rms((here @ turn + 900 - there)[20:]) < 0.05


@pytest.mark.parametrize(
    ("fixes_m", "times_s", "fallback"),
    [
        (TRUTH_M[0], TIMES_S, None),
        (FIXES_M[0, 0], TIMES_S / 10, None),
        (TRUTH_M[0] + 20 * (FIXES_M[0, 0] - TRUTH_M[0]), TIMES_S, Fallback.OUT_OF_DISTRIBUTION),
    ],
    ids=["smooth", "another rate", "far noisier"],
)
def test_it_falls_back_to_the_filter_on_fixes_that_are_out_of_distribution(fixes_m, times_s, fallback):
    refined, source = positions_m(fixes_m, times_s, network=True)
    assert source._tracker.refiner.guard.health.fallback is fallback
    assert np.array_equal(refined[20:], positions_m(fixes_m, times_s, network=False)[0][20:])


def test_it_falls_back_when_it_predicts_worse_than_the_filter(monkeypatch):
    model = models.load_model("slstm", ROLE)
    sound_run = model.run

    def biased_run(rows):
        sound_run(rows)
        model.outputs["offsets"] += 1

    assert positions_m(FIXES_M[0, 0], network=True)[1]._tracker.refiner.guard.health.used > 50
    monkeypatch.setattr(model, "run", biased_run)
    monkeypatch.setattr("noctule.edge.gnss.tracker.load_lstm", lambda *_: model)
    refined, source = positions_m(FIXES_M[0, 0], network=True)
    assert source._tracker.refiner.guard.health.fallback is Fallback.LESS_ACCURATE
    assert np.array_equal(refined[40:], positions_m(FIXES_M[0, 0], network=False)[0][40:])


def test_smooth_fixes_never_start_it_although_the_first_few_seem_to_jitter():
    for truth_m in TRUTH_M[:5]:
        assert np.array_equal(positions_m(truth_m)[0], positions_m(truth_m, network=False)[0])


def test_a_bundle_for_another_job_is_refused_at_once():
    with pytest.raises(NoctuleError, match=ROLE):
        make_source(network=True, model=models.open_bundle("elm").folder)


@pytest.mark.parametrize("size", [0.1, 1, 30])
def test_the_kernel_answers_as_a_runtime_does(size):
    kernel, runtime, rng = load_lstm(None, None), models.load_model("slstm"), np.random.default_rng(0)
    inputs = {name: rng.normal(0, size, (200, *buffer.shape[1:])) for name, buffer in runtime.inputs.items()}
    assert kernel.runtime == "kernel"
    assert deviation(kernel(**inputs), runtime(**inputs)) < 2e-5


def repacked(folder, files):
    bundle = models.open_bundle("slstm")
    graphs = {variant.file: bundle.read(variant.file) for variant in bundle.manifest.variants}
    write_bundle(folder, bundle.manifest, graphs | files, bundle.reference())
    return folder


def test_a_bundle_without_the_kernels_weights_gives_the_same_track_on_a_runtime(tmp_path):
    on_runtime = positions_m(FIXES_M[0, 0], network=True, model=repacked(tmp_path, {}))[0]
    assert on_runtime == pytest.approx(positions_m(FIXES_M[0, 0], network=True)[0], abs=1e-3)


def test_weights_of_another_size_are_refused_at_once(tmp_path):
    with pytest.raises(NoctuleError, match=LAYERS):
        make_source(network=True, model=repacked(tmp_path, {LAYERS: bytes(400)}))
