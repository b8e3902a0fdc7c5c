"""The bundle format: a folder with a manifest, model files, and reference inputs and outputs. It holds data only."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from noctule.edge.inference.settings import Precision
from noctule.firmware_bridge.errors import NoctuleError

BUNDLE_VERSION = 1
MANIFEST = "manifest.json"
REFERENCE = "reference.bin"  # little-endian float32; each row holds every input, then every output
GATE, HIDDEN, MEMORY = "gate.bin", "hidden.bin", "site.memory"  # a forecaster's; the first two are float32
LAYERS = "layers.bin"  # the weights of a perceptron or an LSTM that a kernel can run; float32
DATA_FILES = GATE, HIDDEN, MEMORY, LAYERS
SHIPPED = Path(__file__).parents[1] / "models"
MAX_MANIFEST_BYTES = 4 << 20
MAX_FILE_BYTES = 256 << 20

NOT_EMPTY = msgspec.Meta(min_length=1)
Format = Literal["onnx", "tflite"]
Arrays = dict[str, NDArray[np.float32]]
FileName = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*$")]


class Tensor(msgspec.Struct, frozen=True, omit_defaults=True):
    """A float32 input or output. Its first axis, one row a track, is not part of `shape`."""

    shape: tuple[Annotated[int, msgspec.Meta(gt=0)], ...]
    low: tuple[float, ...] = ()  # the range of an input in training, for each place on its last axis
    high: tuple[float, ...] = ()


class Variant(msgspec.Struct, frozen=True, omit_defaults=True):
    """The model in one format and precision."""

    file: FileName
    format: Format
    precision: Precision
    batched: bool  # whether one call can serve any number of rows
    tolerance: float  # the largest `deviation` from the reference outputs that passes the check
    error_m: float  # on the held-out data of its task
    row_offsets: tuple[int, ...] = ()  # where a TFLite file has 32-bit sizes that grow with the number of rows


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    version: Annotated[int, msgspec.Meta(ge=1)] = BUNDLE_VERSION
    name: str
    role: str
    inputs: Annotated[dict[str, Tensor], NOT_EMPTY]
    outputs: Annotated[dict[str, Tensor], NOT_EMPTY]
    properties: dict[str, Any] = {}  # scaling, and whatever else the role's stage must know
    variants: Annotated[tuple[Variant, ...], NOT_EMPTY] = ()
    origin: dict[str, Any] = {}  # how the model was made
    crc32: dict[FileName, int] = {}  # of each file; the manifest's own is `manifest_crc32`

    @property
    def beats_default(self) -> bool:
        """Whether it did on held-out tracks, at its export."""
        error_m, default_m = self.origin.get("error_m"), self.origin.get("default_error_m")
        return isinstance(error_m, float) and isinstance(default_m, float) and error_m < default_m


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    def read(self, name: str) -> bytes:
        """A file's content, once its checksum has matched."""
        content = _read(self.folder / name, MAX_FILE_BYTES)
        if zlib.crc32(content) != self.manifest.crc32.get(name):
            raise _damaged(self.folder / name, "its checksum does not match the manifest")
        return content

    def reference(self) -> tuple[Arrays, Arrays]:
        """Some inputs, and what the original network answered."""
        inputs, outputs = self.manifest.inputs, self.manifest.outputs
        shapes = [tensor.shape for tensor in (*inputs.values(), *outputs.values())]
        sizes = [math.prod(shape) for shape in shapes]
        content, row_bytes = self.read(REFERENCE), 4 * sum(sizes)
        if not content or len(content) % row_bytes:
            raise _damaged(self.folder / REFERENCE, "it does not fit the manifest's tensors")
        table = np.frombuffer(content, "<f4").reshape(-1, sum(sizes))
        columns = np.split(table, np.cumsum(sizes)[:-1], axis=1)
        arrays = (column.reshape(-1, *shape) for column, shape in zip(columns, shapes, strict=True))
        return {name: next(arrays) for name in inputs}, {name: next(arrays) for name in outputs}


def shipped_bundles() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{MANIFEST}"))


def open_bundle(source: str | Path, role: str | None = None) -> Bundle:
    """Reads the manifest of a shipped bundle, given its name as a string, or else of a folder."""
    folder = SHIPPED / source if isinstance(source, str) and source in shipped_bundles() else Path(source)
    path = folder / MANIFEST
    if not path.is_file():
        shipped = ", ".join(shipped_bundles())
        raise NoctuleError(f"{source} is neither a folder with a {MANIFEST} nor a shipped bundle ({shipped})")
    try:
        values = msgspec.json.decode(_read(path, MAX_MANIFEST_BYTES).decode("utf-8-sig"), type=dict[str, Any])
        version = values.get("version")
        if isinstance(version, int) and version > BUNDLE_VERSION:
            raise NoctuleError(
                f"{folder} has bundle version {version}, and this Noctule reads {BUNDLE_VERSION}; upgrade it"
            )
        manifest = msgspec.convert(values, Manifest)
        if manifest.crc32.get(MANIFEST) != manifest_crc32(values):
            raise _damaged(path, "it has changed since the export")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _damaged(path, str(error)) from None
    if role not in (None, manifest.role):
        raise NoctuleError(f"{source} holds a {manifest.role} model, and a {role} is needed here")
    return Bundle(folder, manifest)


def manifest_crc32(values: Mapping[str, Any]) -> int:
    """A checksum of a manifest's meaning, which a change of spacing or line ends leaves alone."""
    others = {name: crc for name, crc in values.get("crc32", {}).items() if name != MANIFEST}
    return zlib.crc32(ascii({**values, "crc32": others}).encode())


def deviation(answers: Arrays, expected: Arrays) -> float:
    """The RMS difference over the RMS value, of the worst output. Infinite if an answer is not a number."""
    ratios = [_norm(answers[name].astype(float) - values) / (_norm(values) or 1.0) for name, values in expected.items()]
    return max(ratios) if all(map(math.isfinite, ratios)) else math.inf


def _norm(values: NDArray[Any]) -> float:
    return math.sqrt(np.square(values, dtype=float).sum())  # np.linalg.norm pages in 90 kB of BLAS


def _read(path: Path, limit_bytes: int) -> bytes:
    if not path.is_file():
        raise _damaged(path, "it is missing")
    if path.stat().st_size > limit_bytes:
        raise NoctuleError(f"{path}: larger than the limit of {limit_bytes >> 20} MiB")
    return path.read_bytes()


def _damaged(path: Path, cause: str) -> NoctuleError:
    return NoctuleError(f"{path}: {cause}; copy or export the bundle again")
