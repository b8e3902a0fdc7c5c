import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.bundles import WEIGHTS, product_bundle, product_onnx

from noctule.edge.inference.bundle import MANIFEST, SHIPPED, manifest_crc32, open_bundle, shipped_bundles
from noctule.edge.inference.model import load_model
from noctule.export.bundling import write_bundle
from noctule.firmware_bridge.errors import NoctuleError

X = np.ones((1, 3), np.float32)


@pytest.fixture
def bundle(tmp_path):
    return product_bundle(tmp_path / "bundle")


def edit_manifest(folder, reseal=True, **changes):
    values = json.loads((folder / MANIFEST).read_text()) | changes
    if reseal:
        values["crc32"][MANIFEST] = manifest_crc32(values)
    (folder / MANIFEST).write_text(json.dumps(values))


@pytest.mark.parametrize("name", ["model.onnx", "reference.bin"])
def test_a_changed_or_missing_file_is_named(bundle, name):
    content = bytearray((bundle / name).read_bytes())
    content[-5] ^= 1
    (bundle / name).write_bytes(content)
    with pytest.raises(NoctuleError, match=f"{name}: its checksum"):
        load_model(bundle)
    (bundle / name).unlink()
    with pytest.raises(NoctuleError, match=f"{name}: it is missing"):
        load_model(bundle)


def test_no_damage_to_the_manifest_goes_unnoticed(bundle):
    sound, manifest = (bundle / MANIFEST).read_bytes(), open_bundle(bundle).manifest

    @given(st.integers(0, len(sound) - 1), st.integers(0, 3), st.binary(max_size=3))
    def check(start, length, junk):
        (bundle / MANIFEST).write_bytes(sound[:start] + junk + sound[start + length :])
        try:
            assert open_bundle(bundle).manifest == manifest
        except NoctuleError as error:
            assert str(bundle) in str(error)

    check()


def test_a_manifest_saved_by_another_program_still_loads(bundle):
    text = json.dumps(json.loads((bundle / MANIFEST).read_text()), indent="\t")
    (bundle / MANIFEST).write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert np.array_equal(load_model(bundle)(x=X)["y"], X @ WEIGHTS)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2, "inputs": "reshaped"}, "version 2, and this Noctule reads 1"),
        ({"version": 0}, "version"),
        ({"reseal": False, "properties": {"scale": 2}}, "changed since the export"),
        ({"inputs": {"x": {"shape": [5]}}}, "does not fit the manifest"),
        ({"inputs": {"x": {"shape": [1 << 40, 1 << 40]}}}, "does not fit the manifest"),
        ({"inputs": {"z": {"shape": [3]}}}, "does not run"),
        ({"outputs": {}}, "outputs"),
        ({"variants": []}, "variants"),
        ({"crc32": {"../outside": 0}}, "crc32"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(bundle, changes, message):
    edit_manifest(bundle, **changes)
    with pytest.raises(NoctuleError, match=message):
        load_model(bundle)


def test_a_training_range_of_the_wrong_length_is_refused(bundle):
    edit_manifest(bundle, inputs={"x": {"shape": [3], "low": [0, 0], "high": [1, 1, 1]}})
    with pytest.raises(NoctuleError, match="3 lows and highs"):
        load_model(bundle).input_range("x")


def test_a_model_of_another_role_or_shape_is_refused(bundle):
    with pytest.raises(NoctuleError, match="holds a forecaster model, and a filter is needed"):
        load_model(bundle, "filter")
    model = load_model(bundle)
    model.require(inputs={"x": (None,)}, outputs={"y": (2,)})
    with pytest.raises(NoctuleError, match="must map"):
        model.require(inputs={"x": (4,)}, outputs={"y": (2,)})


def test_a_model_that_loads_but_answers_wrongly_is_refused(tmp_path, noctule):
    folder = product_bundle(tmp_path / "wrong", files={"model.onnx": product_onnx(1.01 * WEIGHTS, (3,))})
    with pytest.raises(NoctuleError, match=r"1\.00% off its reference outputs"):
        load_model(folder)
    assert "FAILED" in noctule("verify", folder, status=1).stdout


def test_a_missing_bundle_lists_the_shipped_ones(tmp_path):
    with pytest.raises(NoctuleError, match=r"nor a shipped bundle \(.*elm"):
        load_model(tmp_path / "nothing")


def test_writing_never_costs_other_files_or_half_a_bundle(bundle, monkeypatch):
    before = {path.name: path.read_bytes() for path in bundle.iterdir()}
    opened = open_bundle(bundle)
    arguments = (bundle, opened.manifest, {"model.onnx": b"new"}, opened.reference())
    with pytest.raises(NoctuleError, match="--force"):
        write_bundle(*arguments)

    (bundle / "notes.txt").touch()
    with pytest.raises(NoctuleError, match=r"notes\.txt"):
        write_bundle(*arguments, replace=True)
    (bundle / "notes.txt").unlink()

    rename = Path.rename
    monkeypatch.setattr(Path, "rename", lambda path, to: rename(path.with_name(path.name.replace("new", "lost")), to))
    with pytest.raises(OSError):
        write_bundle(*arguments, replace=True)
    assert {path.name: path.read_bytes() for path in bundle.iterdir()} == before
    assert list(bundle.parent.iterdir()) == [bundle]


def test_verify_checks_every_shipped_bundle_on_every_runtime(noctule):
    result = noctule("verify")
    passed = {(words[0], words[2]) for words in map(str.split, result.stdout.splitlines()) if words[3] == "ok,"}
    assert passed == {(name, runtime) for name in shipped_bundles() for runtime in ("onnxruntime", "litert")}
    assert not result.stderr


def test_verify_finds_damage_in_a_file_that_the_node_would_not_choose(tmp_path, noctule):
    folder = shutil.copytree(SHIPPED / "elm", tmp_path / "elm")
    (folder / "model.onnx").write_bytes(b"")
    assert "model.onnx: its checksum" in noctule("verify", folder, status=1).stderr


def test_shipped_bundles_are_small_and_say_how_they_were_made():
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*")) < 3e6
    for name in shipped_bundles():
        job = open_bundle(name).manifest.origin["job"]
        assert (job["model"], job["recordings"]) == (name, [])
