"""Writes a bundle whole or not at all."""

import shutil
import tempfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from noctule.edge.config import BUNDLE_SETTINGS
from noctule.edge.inference.bundle import DATA_FILES, MANIFEST, REFERENCE, Arrays, Manifest, manifest_crc32
from noctule.firmware_bridge.errors import NoctuleError

MODEL_SUFFIXES = (".onnx", ".tflite")
PLOT = "convergence.png"
EXTRAS = (BUNDLE_SETTINGS, PLOT)  # they lie in a bundle's folder, and the node needs neither


def check_destination(folder: Path, replace: bool) -> None:
    """Only an earlier bundle may be replaced, and only on request."""
    names = [path.name for path in folder.iterdir()] if folder.exists() else []
    others = [
        name for name in names if name not in (MANIFEST, REFERENCE, *DATA_FILES, *EXTRAS) and not _is_model_file(name)
    ]
    if others or (names and MANIFEST not in names):
        raise NoctuleError(f"{folder} holds {min(others or names)}, which is no part of a bundle; name another folder")
    if names and not replace:
        raise NoctuleError(f"{folder} already holds a bundle; name another folder, or add --force to replace it")


def write_bundle(
    folder: Path,
    manifest: Manifest,
    models: Mapping[str, bytes],
    reference: tuple[Arrays, Arrays],
    replace: bool = False,
) -> None:
    """`models` holds the variants' and other files by name, and `reference` some inputs and the original's outputs."""
    check_destination(folder, replace)
    inputs, outputs = reference
    arrays = [*(inputs[name] for name in manifest.inputs), *(outputs[name] for name in manifest.outputs)]
    files = {**models, REFERENCE: np.hstack([each.reshape(len(each), -1) for each in arrays]).astype("<f4").tobytes()}
    values = msgspec.json.decode(msgspec.json.encode(manifest, enc_hook=str))
    values["crc32"] = {name: zlib.crc32(content) for name, content in files.items()}
    values["crc32"][MANIFEST] = manifest_crc32(values)
    files[MANIFEST] = msgspec.json.format(msgspec.json.encode(values), indent=1) + b"\n"

    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    stage = Path(tempfile.mkdtemp(prefix=f".{folder.name}.", dir=folder.parent))
    new, old = stage / "new", stage / "old"
    try:
        new.mkdir()
        for name, content in files.items():
            (new / name).write_bytes(content)
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        shutil.rmtree(stage)


def _is_model_file(name: str) -> bool:
    return name.startswith("model.") and name.endswith(MODEL_SUFFIXES)
