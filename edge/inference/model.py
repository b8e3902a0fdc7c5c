"""One interface to a model, whichever runtime serves it."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from noctule.edge.core.schema import SectionT, convert
from noctule.edge.inference._crash import reporting_crash
from noctule.edge.inference.bundle import Arrays, Bundle, Manifest, Tensor, Variant, deviation, open_bundle
from noctule.edge.inference.runtimes import RUNTIMES, Graph, Run
from noctule.edge.inference.settings import InferenceSettings, Precision
from noctule.firmware_bridge.errors import NoctuleError

DEFAULT_MAX_ROWS = 256
Shapes = Mapping[str, tuple[int | None, ...]]

log = logging.getLogger(__name__)


class Model:
    """Write rows of `inputs`, call `run`, read rows of `outputs`. The buffers never move, so kernels may hold them."""

    def __init__(
        self, manifest: Manifest, runtime: str, bind: Callable[[Arrays, Arrays], Run], max_rows: int = DEFAULT_MAX_ROWS
    ) -> None:
        self.manifest = manifest
        self.runtime = runtime
        self.max_rows = max_rows
        self.inputs = _buffers(manifest.inputs, max_rows)
        self.outputs = _buffers(manifest.outputs, max_rows)
        self._row_shapes = tuple(_shapes(manifest.inputs).items())
        self._run = bind(self.inputs, self.outputs)

    def run(self, rows: int) -> None:
        """Serves the first `rows` rows of the buffers."""
        if 0 < rows <= self.max_rows:
            self._run(rows)
        elif rows:
            raise ValueError(f"{rows} rows do not fit buffers of {self.max_rows}")

    def __call__(self, **inputs: NDArray[Any]) -> Arrays:
        """Serves any number of rows, and returns new arrays."""
        rows = -1
        for name, shape in self._row_shapes:
            array = inputs.get(name)
            if array is None or not array.ndim or array.shape[1:] != shape or rows not in (-1, len(array)):
                raise self._misfit(inputs)
            rows = len(array)
        if len(inputs) != len(self.inputs):
            raise self._misfit(inputs)
        if rows > self.max_rows:
            chunks = (slice(start, start + self.max_rows) for start in range(0, rows, self.max_rows))
            parts = [self(**{name: array[chunk] for name, array in inputs.items()}) for chunk in chunks]
            return {name: np.concatenate([part[name] for part in parts]) for name in self.outputs}
        for name, array in inputs.items():
            self.inputs[name][:rows] = array
        if rows:
            self._run(rows)
        return {name: buffer[:rows].copy() for name, buffer in self.outputs.items()}

    def _misfit(self, inputs: Mapping[str, NDArray[Any]]) -> NoctuleError:
        shapes = {name: array.shape for name, array in inputs.items()}
        return NoctuleError(f"{self.manifest.name} takes rows of {dict(self._row_shapes)}, not {shapes}")

    def require(self, inputs: Shapes, outputs: Shapes) -> None:
        """Refuses a model without exactly these inputs and at least these outputs. `None` stands for any length."""
        has_inputs, has_outputs = _shapes(self.manifest.inputs), _shapes(self.manifest.outputs)
        if has_inputs.keys() != inputs.keys() or not _fit(has_inputs, inputs) or not _fit(has_outputs, outputs):
            raise NoctuleError(
                f"{self.manifest.name} maps {has_inputs} to {has_outputs}, "
                f"but a {self.manifest.role} must map {dict(inputs)} to {dict(outputs)}"
            )

    def properties(self, kind: type[SectionT]) -> SectionT:
        try:
            return convert(self.manifest.properties, kind)
        except NoctuleError as error:
            raise NoctuleError(f"the properties of {self.manifest.name} do not suit its role: {error}") from None

    def input_range(self, name: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The lowest and highest values seen in training, for each place on an input's last axis."""
        tensor = self.manifest.inputs[name]
        if not len(tensor.low) == len(tensor.high) == tensor.shape[-1]:
            raise NoctuleError(f"{self.manifest.name} must give {tensor.shape[-1]} lows and highs for its input {name}")
        return np.array(tensor.low, np.float32), np.array(tensor.high, np.float32)


def load_model(
    source: str | Path,
    role: str | None = None,
    settings: InferenceSettings | None = None,
    max_rows: int = DEFAULT_MAX_ROWS,
) -> Model:
    """Loads a bundle on the lightest installed runtime that reproduces its reference outputs."""
    bundle = open_bundle(source, role)
    settings = settings or InferenceSettings()
    failures: list[str] = []
    for runtime, variant in _candidates(bundle, settings):
        try:
            model, _ = load_variant(bundle, variant, runtime, settings.provider, max_rows)
        except RuntimeMismatch as error:
            failures.append(str(error))
            continue
        for failure in failures:
            log.warning("%s; using %s", failure, runtime)
        if settings.precision not in (None, variant.precision):  # one setting serves all of a node's bundles
            log.info("%s has no usable %s file; using %s", source, settings.precision, variant.precision)
        return model
    raise NoctuleError("; ".join(failures))


class RuntimeMismatch(NoctuleError):
    """A runtime cannot load a sound model file, or answers wrongly. Another may do better."""


def load_variant(
    bundle: Bundle, variant: Variant, runtime: str, provider: str | None = None, max_rows: int = DEFAULT_MAX_ROWS
) -> tuple[Model, float]:
    """One file on one runtime, checked, with its deviation from the reference outputs."""
    content, (inputs, expected) = bundle.read(variant.file), bundle.reference()
    for batched in (True, False) if variant.batched else (False,):  # a runtime may manage only one row a call
        graph = Graph(content, batched, variant.row_offsets, provider)
        try:
            with reporting_crash(f"the runtime {runtime}", _without(runtime)):
                model = Model(bundle.manifest, runtime, partial(RUNTIMES[runtime].bind, graph), max_rows)
                found = deviation(model(**inputs), expected)
        except Exception as error:  # the runtimes' errors share no narrower base
            problem = f"does not run: {' '.join(str(error).split())}"
            continue
        if found <= variant.tolerance:
            return model, found
        problem = f"is {found:.2%} off its reference outputs, where {variant.tolerance:.2%} is allowed"
    raise RuntimeMismatch(f"{bundle.folder / variant.file} on {runtime} {problem}")


def _without(runtime: str) -> str:
    """What to do about a runtime that does not work on this machine."""
    if others := [name for name, other in RUNTIMES.items() if name != runtime and other.installed]:
        return f'Set inference.runtime = "{others[0]}", or uninstall {runtime}.'
    other = "litert, with Noctule's [tflite] extra" if runtime == "onnxruntime" else "onnxruntime"
    return f"Install another build of it, or {other}. The default models need no runtime."


def _candidates(bundle: Bundle, settings: InferenceSettings) -> list[tuple[str, Variant]]:
    wanted = "onnxruntime" if settings.provider else settings.runtime
    if settings.runtime not in ("auto", wanted):
        raise NoctuleError(f"setting 'inference.provider' is for onnxruntime, not {settings.runtime}")
    runtimes = [name for name, runtime in RUNTIMES.items() if wanted in ("auto", name) and runtime.installed]
    if not runtimes:
        raise NoctuleError(f"the runtime '{wanted}' is not installed; Noctule's [tflite] extra brings litert")
    candidates = [
        (name, variant)
        for name in runtimes
        for precision in get_args(Precision)
        for variant in bundle.manifest.variants
        if (variant.format, variant.precision) == (RUNTIMES[name].format, precision)
    ]
    if not candidates:
        held = ", ".join(variant.file for variant in bundle.manifest.variants)
        raise NoctuleError(
            f"{bundle.folder} has no file for {' or '.join(runtimes)}, only {held}; `noctule export` writes others"
        )
    return sorted(candidates, key=lambda candidate: candidate[1].precision != settings.precision)


def _buffers(tensors: Mapping[str, Tensor], rows: int) -> Arrays:
    return {name: np.zeros((rows, *tensor.shape), np.float32) for name, tensor in tensors.items()}


def _shapes(tensors: Mapping[str, Tensor]) -> Shapes:
    return {name: tensor.shape for name, tensor in tensors.items()}


def _fit(shapes: Shapes, patterns: Shapes) -> bool:
    return all(
        name in shapes
        and len(shapes[name]) == len(pattern)
        and all(wanted in (None, length) for wanted, length in zip(pattern, shapes[name], strict=True))
        for name, pattern in patterns.items()
    )
