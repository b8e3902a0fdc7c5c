import os
import re
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from support.bundles import WEIGHTS, product_bundle, product_onnx
from support.old_tflite import verify_on_tflite_runtime

from noctule.edge.inference import runtimes
from noctule.edge.inference.bundle import SHIPPED, shipped_bundles
from noctule.edge.inference.model import load_model
from noctule.edge.inference.settings import InferenceSettings
from noctule.firmware_bridge.errors import NoctuleError


@pytest.mark.parametrize("runtime", ["onnxruntime", "litert"])
@pytest.mark.parametrize("name", ["elm", "tcn-resgru-mha"])
def test_any_number_of_rows_gives_each_its_own_answer(name, runtime):
    model = load_model(name, settings=InferenceSettings(runtime=runtime), max_rows=70)
    assert model.runtime == runtime
    assert all(variant.batched for variant in model.manifest.variants)
    random = np.random.default_rng(0)
    inputs = {key: random.normal(size=buffer.shape) for key, buffer in model.inputs.items()}
    alone = [model(**{key: values[row : row + 1] for key, values in inputs.items()}) for row in range(70)]
    for key, values in inputs.items():
        model.inputs[key][:] = values
    for rows in (5, 70, 1, 33, 0, 5):
        for buffer in model.outputs.values():
            buffer[:] = np.nan
        model.run(rows)
        for key, buffer in model.outputs.items():
            expected = np.concatenate([answer[key] for answer in alone])
            np.testing.assert_allclose(buffer[:rows], expected[:rows], rtol=1e-3, atol=1e-4)
            assert np.isnan(buffer[rows:]).all()


def test_calls_take_more_rows_than_the_buffers_and_refuse_other_shapes(tmp_path):
    model = load_model(product_bundle(tmp_path), max_rows=3)
    x = np.arange(30.0).reshape(10, 3)
    assert np.array_equal(model(x=x)["y"], x @ WEIGHTS)
    for wrong in ({"x": x[:, :1]}, {"x": x[0]}, {"z": x}, {}):
        with pytest.raises(NoctuleError, match="takes rows of"):
            model(**wrong)
    for rows in (-1, 4):
        with pytest.raises(ValueError, match="do not fit"):
            model.run(rows)


def test_a_file_of_one_fixed_row_is_run_row_by_row(tmp_path):
    model = load_model(product_bundle(tmp_path, files={"model.onnx": product_onnx(WEIGHTS, (3,), rows=1)}))
    x = np.arange(15.0).reshape(5, 3)
    assert np.array_equal(model(x=x)["y"], x @ WEIGHTS)


def test_the_lightest_runtime_that_passes_is_used(tmp_path, caplog):
    assert load_model("elm").runtime == "litert"
    folder = product_bundle(tmp_path, files={"model.tflite": b"no model", "model.onnx": product_onnx(WEIGHTS, (3,))})
    assert load_model(folder).runtime == "onnxruntime"
    assert "model.tflite on litert does not run" in caplog.text
    with pytest.raises(NoctuleError, match="does not run"):
        load_model(folder, settings=InferenceSettings(runtime="litert"))


def test_a_bundle_without_the_preferred_precision_still_serves(caplog):
    caplog.set_level("INFO")
    load_model("tcn-resgru-mha", settings=InferenceSettings(precision="int8"))
    assert "no usable int8 file; using float32" in caplog.text


def test_a_provider_is_chosen_by_name():
    assert load_model("elm", settings=InferenceSettings(provider="CPUExecutionProvider")).runtime == "onnxruntime"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"provider": "NoSuchProvider"}, "no provider 'NoSuchProvider'; choose from .*CPUExecutionProvider"),
        ({"provider": "CPUExecutionProvider", "runtime": "litert"}, "is for onnxruntime"),
        ({"runtime": "tflite-runtime"}, "not installed"),
        ({"runtime": "litert"}, "no file for litert, only model.onnx"),
    ],
)
def test_settings_that_cannot_be_met_are_explained(tmp_path, settings, message):
    with pytest.raises(NoctuleError, match=message):
        load_model(product_bundle(tmp_path), settings=InferenceSettings(**settings))


@pytest.mark.parametrize(("runtime", "other"), [("onnxruntime", "ai_edge_litert"), ("litert", "onnxruntime")])
def test_loading_is_light_and_quiet_and_writes_nothing(tmp_path, runtime, other):
    script = f"""
import sys
from noctule.edge.inference.model import InferenceSettings, load_model
load_model("elm", settings=InferenceSettings(runtime={runtime!r}))
print(*sys.modules)
"""
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "ORT_DISABLE_TELEMETRY": "1"}
    result = subprocess.run([sys.executable, "-c", script], env=home, capture_output=True, text=True, check=True)
    assert not {other, "torch", "onnx", "scipy", "importlib.metadata"} & set(result.stdout.split())
    assert not result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("broken", "absent", "death", "message"),
    [
        ("onnxruntime", "ai_edge_litert", "SIGILL", "onnxruntime crashed with SIGILL: .* processor.*tflite. extra"),
        ("ai_edge_litert", "tflite_runtime", "SIGSEGV", 'litert crashed. Set inference.runtime = "onnxruntime"'),
    ],
)
def test_a_runtime_that_dies_on_import_is_named_with_what_to_do(noctule, tmp_path, broken, absent, death, message):
    (tmp_path / f"{broken}.py").write_text(f"import signal; signal.raise_signal(signal.{death})")
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules[{absent!r}] = None")
    (tmp_path / "walk.csv").write_text("t,x,y\n" + "".join(f"{t},{t},0\n" for t in range(50)))
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    shutil.copytree(SHIPPED / "elm", tmp_path / "own")  # the shipped one needs no runtime
    (tmp_path / "own.toml").write_text('forecast.model = "own"')
    result = noctule("track", tmp_path / "walk.csv", "--config", tmp_path / "own.toml", status=1, env=environment)
    assert re.search(message, result.stderr)


def test_a_later_crash_is_not_blamed_on_the_runtime():
    script = "from noctule.edge.inference.model import load_model; load_model('elm'); import os; os.abort()"
    command = ["sh", "-c", 'ulimit -c 0; exec "$0" -c "$1"', sys.executable, script]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (-signal.SIGABRT, "")


def test_telemetry_is_off_before_onnx_runtime_is_imported(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.setattr(runtimes, "import_module", lambda name: os.environ.get("ORT_DISABLE_TELEMETRY"))
    assert runtimes.import_onnxruntime() == "1"


def test_tflite_runtime_serves_every_shipped_bundle(tmp_path):
    assert verify_on_tflite_runtime(tmp_path) >= {(name, "float32") for name in shipped_bundles()}
