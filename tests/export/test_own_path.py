"""A user's own path model, from its file to the node. PyTorch is imported inside the tests."""

import json
import runpy
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.board import next_settings, skip_syncs, write_wheel
from support.bundles import product_onnx
from support.guides import lacking, read_guide
from support.recording import record

from noctule.edge.cli import main
from noctule.edge.inference.bundle import open_bundle
from noctule.edge.inference.model import load_model
from noctule.firmware_bridge.frames import Fix
from noctule.firmware_bridge.protocols import nmea

OPTIONS = "paths.csv --role path --set step_s=0.5 --format onnx --out bundle --force"
MODELS = """
import torch
from torch import nn

def mlp(): return nn.Sequential(nn.Flatten(), nn.Linear(12, 6), nn.Unflatten(1, (2, 3)))
built = mlp()
def flat(): return nn.Sequential(nn.Flatten(), nn.Linear(12, 6))
def broken(): return 1 / 0

class Lstm(nn.Module):
    def __init__(self, batch_first):
        super().__init__()
        self.lstm = nn.LSTM(2, 2, batch_first=batch_first)
    def forward(self, x): return self.lstm(x)
def lstm(): return Lstm(True)
def time_first(): return Lstm(False)

class OneRow(nn.Module):
    def forward(self, x): return {"any name": x.view(1, 8, 2)[:, :3]}
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """In a folder with targets that circle at 2 rad/s, sampled twice a second."""
    monkeypatch.chdir(tmp_path)
    rows = [(t, i, 9 * i + np.cos(2 * t + i), np.sin(2 * t + i)) for t in np.arange(0, 30, 0.5) for i in range(2)]
    np.savetxt("paths.csv", rows, "%.6f,%d,%.6f,%.6f", header="t,id,x,y", comments="")
    Path("models.py").write_text(MODELS)

    def run(command, status=0):
        found, printed = main(shlex.split(command)), capsys.readouterr()
        assert found == status, printed
        return printed.err if status else printed.out

    return run


def test_the_manuals_gru_goes_from_a_recording_to_int8_on_a_card(run, monkeypatch):
    files, (_, arrays, export, track, _, flash) = read_guide("own-model")

    def follow(step, flags):
        command, shown = step
        printed = run(f"{command.removeprefix('noctule').partition('>')[0]} {flags}")
        assert not lacking([line for line in shown if not line.startswith(("noctule:", "Wrote bundles"))], printed)
        return printed

    # A circle in place of the guide's walkers, as the model must learn something in a few seconds.
    fixes = ((t, Fix(47 + 2e-5 * np.sin(t), 8 + 3e-5 * np.cos(t))) for t in np.arange(0, 30, 0.2))
    Path("walk.dat").write_bytes(b"".join(nmea.encode(fix, t) for t, fix in fixes))
    Path("gru.py").write_text(files["gru.py"])
    shorter = "--set past=3"  # the converters unroll each step
    follow(arrays, shorter)
    runpy.run_path("gru.py", run_name="__main__")
    assert follow(export, f"{shorter} --tolerance 50").count("written") == 2
    assert len(json.loads(follow(track, "").splitlines()[-1])["tracks"][0]["forecast"]) == 5

    skip_syncs(monkeypatch)
    Path("card").mkdir()
    write_wheel(Path("wheels"), "noctule", "0.1.0", "cp311-abi3-manylinux_2_28_aarch64")
    follow(flash, "--wheelhouse wheels")
    Path("bundles").rename("gone")
    model, test = load_model(next_settings(Path("card").resolve()).forecast.model, "path"), np.load("walk.npz")
    assert {(each.format, each.precision) for each in model.manifest.variants} == {("onnx", "int8"), ("tflite", "int8")}
    error_m = np.linalg.norm(model(past=test["test_past"])["future"] - test["test_future"], axis=2).mean()
    assert error_m == pytest.approx(model.manifest.origin["error_m"], abs=0.01)
    assert error_m < 0.3 * np.linalg.norm(test["test_future"], axis=2).mean()


@pytest.mark.parametrize("rows", ["rows", 1, 4])
def test_only_a_better_model_is_advised_and_used(run, rows):
    def tracked(flags=""):
        return [json.loads(line)["tracks"][0] for line in run(f"track paths.csv {flags}").splitlines()]

    # The older of two positions lies one step back; turned, that step is the next.
    turn = np.array([[np.cos(1), np.sin(1)], [-np.sin(1), np.cos(1)]])
    Path("own.onnx").write_bytes(first_step_only(product_onnx(-turn, (2, 2), ("future", "past"), rows)))
    assert "To use it, add --config bundle" in run(f"export own.onnx {OPTIONS}")
    assert open_bundle("bundle").manifest.origin["error_m"] < 1e-4
    ahead = [track["forecast"][0]["position"][:2] for track in tracked("--config bundle")]
    later_s = np.arange(1, 30.1, 0.5)
    np.testing.assert_allclose(ahead[1:], np.c_[np.cos(2 * later_s), np.sin(2 * later_s)], atol=1e-4)

    Path("own.onnx").write_bytes(first_step_only(product_onnx(9 * turn, (2, 2), rows=rows)))
    printed = run(f"export own.onnx {OPTIONS}")
    assert "It is no better" in printed
    assert "--config" not in printed
    Path("steps.toml").write_text("[forecast]\nsteps = 1\nstep_s = 0.5")
    assert tracked("--config bundle") == tracked("--config steps.toml")


def first_step_only(content):
    import onnx

    model = onnx.load_from_string(content)
    graph = model.graph
    graph.node[0].output[0] = "both"
    graph.initializer.append(onnx.numpy_helper.from_array(np.array([0]), "oldest"))
    graph.node.append(onnx.helper.make_node("Gather", ["both", "oldest"], [graph.output[0].name], axis=1))
    graph.output[0].type.tensor_type.shape.dim[1].dim_value = 1
    return model.SerializeToString()


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize(
    ("name", "sizes"), [("mlp", (4, 2, 3)), ("built", (4, 2, 3)), ("lstm", (20, 20, 2)), ("OneRow", (8, 3, 2))]
)
def test_a_modules_sizes_are_found(name, sizes):
    from noctule.export.path_contract import adapt
    from noctule.export.user_models import load_network

    assert adapt(load_network(f"models.py:{name}"), None, None)[1] == sizes


def save_program(rows=4, free=False):
    import torch

    network = runpy.run_path("models.py")["mlp"]().eval()
    shapes = ({0: torch.export.Dim("rows")},) if free else None
    torch.export.save(torch.export.export(network, (torch.zeros(rows, 4, 3),), dynamic_shapes=shapes), "own.pt2")
    return network


@pytest.mark.parametrize("free", [False, True])
def test_a_torch_export_file_answers_as_its_module(run, free):
    import torch

    network = save_program(free=free)
    run(f"export own.pt2 {OPTIONS}")
    past = torch.randn(7, 4, 3)
    np.testing.assert_allclose(load_model("bundle")(past=past.numpy())["future"], network(past).detach(), atol=1e-5)
    assert "name its run instead" in run("export bundle --out again", status=1)


class Trap:
    def __reduce__(self):
        return open, ("ran", "w")


def test_no_file_but_the_named_python_runs_code(run):
    import torch

    torch.save(Trap(), "whole.pt")
    assert "could run any code" in run(f"export whole.pt {OPTIONS}", status=1)
    assert "more than weights" in run(f"export models.py:mlp {OPTIONS} --weights whole.pt", status=1)
    save_program(free=True)
    with zipfile.ZipFile("own.pt2") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["own/data/sample_inputs/model.pt"] = Path("whole.pt").read_bytes()
    for old, new in [
        (b'"use_pickle": false', b'"use_pickle": true'),
        (b"torch.ops.aten.linear.default", b"torch.load"),
        (b"Symbol(", b"open('ran', 'w') and Symbol("),
        (b'"guards_code": [', b"\"guards_code\": [\"open('ran', 'w')\""),
    ]:
        assert any(old in content for content in members.values())
        with zipfile.ZipFile("changed.pt2", "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content.replace(old, new))
        cause = "but the model takes 4" if b"guards" in old else "could run code"  # guards are left out unread
        assert cause in run(f"export changed.pt2 {OPTIONS} --set past=9", status=1)
    assert not Path("ran").exists()


def test_the_arrays_are_the_tracks_and_their_parts_do_not_overlap(run):
    np.savetxt("line.csv", [(t, t * t / 2, 0) for t in range(104)], "%g", ",", header="t,x,y", comments="")
    run("train path line.csv --set step_s=1 --set past=2 --set steps=3 --arrays line.npz")
    arrays = np.load("line.npz")
    times_s = [0.5 - arrays[f"{part}_past"][:, 0, 0] for part in ("training", "validation", "test")]
    assert [(each[0], each[-1]) for each in times_s] == [(1, 67), (71, 77), (81, 100)]
    np.testing.assert_allclose(arrays["test_future"][0, :, 0], [81.5, 164, 247.5])
    assert "--force" in run("train path line.csv --set step_s=1 --arrays line.npz", status=1)


def test_the_shipped_gru_learns_a_habit(run):
    printed = run("train gru paths.csv --set step_s=0.5 --set past=3 --set batch_size=16 --set epochs=10")
    assert "It is better" in printed
    assert float(printed.split()[-2]) < 0.2


def test_the_parts_of_a_run_are_read_once(tmp_path):
    from noctule.edge.cli import make_parser
    from noctule.export.commands.options import with_job_options
    from noctule.export.recipe import Job

    record(tmp_path / "long.mcap", 100, points=100)
    parts = sorted(tmp_path.glob("long*.mcap"))
    record(other := tmp_path / "other.mcap", 3)
    assert len(parts) > 1
    args = make_parser("train").parse_args(["train", "gru", *map(str, [*parts, other, other])])
    assert with_job_options(Job("gru"), args).recordings == (parts[0], other)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("models.py:mlp paths.csv --role path", "--set step_s="),
        ("models.py:mlp --role path --set step_s=1", "needs a recording"),
        ("models.py:mlp paths.csv --role path --set step_s=10", "no track of"),
        (f"models.py:mlp {OPTIONS} --set steps=9", "the model gives 2"),
        (f"models.py:flat {OPTIONS}", "this one maps (3, 4, 3) to (3, 6)"),
        (f"models.py:time_first {OPTIONS}", "batch_first=True"),
        (f"models.py:Lstm {OPTIONS}", "a function without arguments"),
        (f"models.py:broken {OPTIONS}", "models.py, line 8: ZeroDivisionError"),
        (f"models.py {OPTIONS}", "models.py:MyModel"),
        (f"absent.pt2 {OPTIONS}", "No such file"),
    ],
)
def test_mistakes_are_explained_before_anything_is_written(run, command, message):
    assert message in run(f"export {command}", status=1)
    assert sorted(path.name for path in Path().iterdir()) == ["models.py", "paths.csv"]
