"""Real training and real exports. They run in this process, so that the converters are imported once."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.bundles import product_onnx
from support.old_tflite import verify_on_tflite_runtime

from noctule.edge.cli import main
from noctule.edge.config import load_settings
from noctule.edge.inference.bundle import MANIFEST, SHIPPED, manifest_crc32, open_bundle
from noctule.edge.inference.model import load_model
from noctule.edge.inference.settings import InferenceSettings
from noctule.edge.sim import surveillance

TINY = "--set width=4 --set tcn=[4] --set window=5 --set scenes=40 --set epochs=2"
LINEAR = "--set architecture=linear --set scenes=40 --set epochs=2"
PRECISIONS = ("float32", "float16", "int8", "int8-static")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        found, printed = main(shlex.split(command)), capsys.readouterr()
        assert found == status, printed
        return printed.err if status else printed.out

    return run


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """TCN-ResGRU-MHA in every format and precision, beside its run."""
    folder = tmp_path_factory.mktemp("tiny")
    options = f"{TINY} --precision all --tolerance 50 --out {folder / 'run'} --export {folder / 'bundle'}"
    assert main(["train", "tcn-resgru-mha", *options.split()]) == 0
    return folder / "bundle"


def write_flights(count, scans=30):
    scene = surveillance.simulate(count, 3, scans)
    for n in range(count):
        plots, truth = np.c_[scene.t, scene.range_m[n], scene.azimuth_deg[n]], np.c_[scene.t, scene.truth_m[n]]
        np.savetxt(f"plots{n}.csv", plots, delimiter=",", header="t,range_m,azimuth_deg", comments="")
        np.savetxt(f"truth{n}.csv", truth, delimiter=",", header="t,x,y", comments="")
    return " ".join([*(f"plots{n}.csv" for n in range(count)), *(f"--truth truth{n}.csv" for n in range(count))])


@pytest.mark.parametrize("runtime", ["onnxruntime", "litert"])
def test_every_precision_answers_as_pytorch_does(tiny, runtime):
    import torch

    from noctule.export.runs import load_trained

    trained = load_trained(str(tiny.with_name("run")))
    window = trained.recipe.examples()["window"][:100]
    with torch.no_grad():
        expected = trained.network(torch.tensor(window))["correction"].numpy()
    for precision, limit in zip(PRECISIONS, (1e-5, 2e-3, 0.05, 0.5), strict=True):
        model = load_model(tiny, "filter", InferenceSettings(runtime, precision))
        gap = np.abs(model(window=window)["correction"] - expected).max()
        assert gap < limit
        assert gap > 1e-5 or precision == "float32"
    assert all(variant.batched and variant.tolerance < 0.8 for variant in model.manifest.variants)  # zeros give 1


def test_tflite_runtime_runs_every_precision(tiny, tmp_path):
    assert verify_on_tflite_runtime(tmp_path, tiny) == {(str(tiny), precision) for precision in PRECISIONS}


def test_a_bundle_holds_its_weights_and_none_of_the_hosts_paths(tiny):
    import torch

    from noctule.export.runs import load_trained

    networks = (load_trained(str(folder)).network.state_dict() for folder in (tiny, tiny.with_name("run")))
    torch.testing.assert_close(*networks, rtol=0, atol=0)
    assert not any(b"layers.py" in path.read_bytes() for path in tiny.iterdir())


def test_a_streaming_step_exports_with_its_state(run):
    options = "--set tracks=30 --set varied_tracks=0 --set fixes=20 --set epochs=1"
    assert run(f"train slstm {options} --export step --precision all --tolerance 50").count("written") == 8
    sizes = {path.name: path.stat().st_size for path in Path("step").iterdir()}
    for suffix in ("onnx", "tflite"):
        assert sizes[f"model.int8.{suffix}"] < sizes[f"model.float16.{suffix}"] < sizes[f"model.{suffix}"]


def test_the_manuals_own_model_reaches_the_node(run):
    section = (Path(__file__).parents[2] / "docs/models.md").read_text().partition("## Your own model")[2]
    code, commands = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[:2]
    train, track = (line.removeprefix("noctule ") for line in commands.splitlines())
    Path("mine.py").write_text(code)
    run(f"{train} --set scenes=400")
    assert open_bundle("bundles/mine").manifest.origin["error_m"] < 220
    write_flights(1, scans=100)
    Path("plots0.csv").rename("plots.csv")
    Path("stiff.toml").write_text(
        "[filter]\nadapt = false\nnoise_m = 1e3\nrange_noise_m = 1e3\nmodels = [{}]"
    )  # easy to beat
    refined, plain = (run(f"{command} --config stiff.toml").splitlines() for command in (track, "track plots.csv"))
    assert refined[:6] == plain[:6]
    assert refined != plain
    assert "name its run instead" in run("export bundles/mine --out again", status=1)


def test_a_users_onnx_file_is_judged_and_a_lossy_variant_is_refused(run):
    weights = np.zeros((16, 2))
    weights[2:4] = -np.eye(2)
    weights[12:14] = 500  # on features that are zero: harmless, until it sets int8's step
    weights[14] = 1e5  # and beyond float16
    Path("own.onnx").write_bytes(product_onnx(weights, (7, 16), ("window", "correction"), rows=1))
    assert "--role" in run("export own.onnx", status=1)
    command = "export own.onnx --role filter --set scenes=100"
    assert "nothing was written" in run(f"{command} --precision float16", status=1)
    assert not Path("bundles").exists()
    assert "refused onnx float16" in run(f"{command} --precision float32 --precision float16", status=1)
    assert [path.name for path in Path("bundles/own").glob("model.*")] == ["model.onnx"]
    assert 180 < load_model("bundles/own", "filter").manifest.variants[0].error_m < 230
    assert "its PyTorch module" in run(f"{command} --format tflite --force", status=1)
    assert "a filter takes float32 rows" in run(f"{command} --set window=9 --force", status=1)
    Path("own.onnx").write_text("text")
    assert "not a valid ONNX model" in run(f"{command} --force", status=1)


def test_a_users_onnx_file_may_take_another_role(run):
    shutil.copy(SHIPPED / "elm/model.onnx", "own.onnx")
    assert "written" in run("export own.onnx --role forecaster --set tracks=6")
    assert load_model(load_settings(["bundles/own/settings.toml"]).forecast.model, "forecaster").manifest.name == "own"


def test_a_filters_arrays_hold_its_inputs_and_what_it_should_answer(run):
    run("train filter --set scenes=16 --arrays filter.npz")
    arrays = np.load("filter.npz")
    assert (arrays["test_window"].shape[1:], arrays["test_correction"].shape[1:]) == ((7, 16), (7, 2))
    assert arrays["training_correction"].std() == pytest.approx(1, abs=0.15)  # in units of the noise


def test_a_users_module_is_exported(run):
    Path("fit.py").write_text(
        "import torch\n"
        "class Fit(torch.nn.Module):\n"
        "    def forward(self, window): return {'correction': -window[..., 2:4]}\n"
    )
    assert "It is no better" in run("export fit.py:Fit --role filter --set scenes=20 --format onnx")
    assert np.all(load_model("bundles/fit")(window=np.ones((1, 7, 16)))["correction"] == -1)


def test_judging_on_other_data_keeps_the_ranges_of_training(run):
    run(f"train tcn-resgru-mha {LINEAR} --format onnx --export first")
    run("export first --set scenes=3 --format onnx --out judged")
    first, judged = (open_bundle(name).manifest for name in ("first", "judged"))
    assert judged.inputs == first.inputs
    assert judged.origin["error_m"] != first.origin["error_m"]


def test_a_shipped_bundle_is_fine_tuned_on_recordings(run):
    printed = run(f"train tcn-resgru-mha {write_flights(10)} --from tcn-resgru-mha --set epochs=1")
    assert float(printed.split()[-2]) < 190
    job = json.loads(Path("runs/tcn-resgru-mha/job.json").read_text())
    assert (job["start_from"], job["options"]["learning_rate"]) == ("tcn-resgru-mha", pytest.approx(4e-4))


def test_the_mmwave_filter_learns_from_the_nodes_tracker(run):
    assert float(run("train tcn-resgru-mha-mmwave --set scenes=3 --set epochs=1").split()[-2]) < 0.15


def test_runs_repeat_resume_and_are_not_overwritten(run):
    whole = run(f"train tcn-resgru-mha {LINEAR} --out whole")
    assert run(f"train tcn-resgru-mha {LINEAR} --set epochs=1") != whole
    assert "--resume or --force" in run("train tcn-resgru-mha", status=1)
    assert run("train tcn-resgru-mha --resume --set epochs=2") == whole
    assert "would change" in run("train tcn-resgru-mha --resume --set window=9", status=1)
    assert "its own start" in run("train tcn-resgru-mha --from runs/tcn-resgru-mha --force", status=1)
    assert run(f"train tcn-resgru-mha {LINEAR} --force --seed 1") != whole


def test_a_bundle_cannot_name_code_to_run(tiny, run):
    Path("trap.py").write_text("open('ran', 'w')")
    manifest = shutil.copytree(tiny, Path("copy")) / MANIFEST
    values = json.loads(manifest.read_text())
    values["origin"]["job"]["model"] = "trap.py:Recipe"
    values["crc32"][MANIFEST] = manifest_crc32(values)
    manifest.write_text(json.dumps(values))
    run("export copy", status=1)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train tcn", "unknown model 'tcn'; choose from"),
        ("train tcn-resgru-mha --set epoch=3", "did you mean 'epochs'"),
        ("train tcn-resgru-mha --set heads=5", "5 heads do not divide"),
        ("train tcn-resgru-mha --from elm", "elm is a forecaster"),
        ("train tcn-resgru-mha --from tcn-resgru-mha --set width=8", "do not fit this network"),
        ("train tcn-resgru-mha plots0.csv", "one --truth table for each"),
        ("train tcn-resgru-mha plots0.csv --truth truth0.csv", "at least 3 tracks"),
        ("train tcn-resgru-mha absent.csv --truth truth0.csv", "absent.csv: No such file"),
        ("train tcn-resgru-mha --export .", "separate folders"),
        ("train tcn-resgru-mha --resume", "no run to resume"),
        ("train tcn-resgru-mha --precision int8", "with --export"),
        ("train conv-bilstm plots0.csv --truth truth0.csv", "calibrate rssi"),
        ("train slstm plots0.csv --truth truth0.csv", "no 100 satellite fixes"),
        ("export plots0.csv", "is no model"),
        ("export elm --out .", "no part of a bundle"),
        ("export nothing", "neither a folder"),
    ],
)
def test_mistakes_are_explained_before_anything_is_written(run, command, message):
    write_flights(1)
    assert message in run(command, status=1)
    assert sorted(path.name for path in Path().iterdir()) == ["plots0.csv", "truth0.csv"]
