"""ONNX Runtime and the two TFLite interpreters, each bound to a model's buffers."""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from noctule.edge.inference._calls import run_calls
from noctule.edge.inference.bundle import Arrays, Format
from noctule.firmware_bridge.errors import NoctuleError

STDERR = 2
CPU_PROVIDER = "CPUExecutionProvider"
PROVIDER_OPTIONS = {"CUDAExecutionProvider": {"use_tf32": "0"}}  # its default rounds products to 10 bits
ORT_FATAL_ONLY = 4  # errors reach us as exceptions anyway
TFLITE_BATCH = 8  # each size of call needs an interpreter, which takes over 1 MB, so there are only this and 1

Run = Callable[[int], None]  # computes the first rows of the output buffers from those of the input buffers
# An interpreter will not run while a view of its memory exists, so each buffer is paired with a maker of views.
Transfers = list[tuple[Callable[[], Any], Any]]
Call = tuple[Transfers, Callable[[], None], Transfers]


@dataclass(frozen=True)
class Graph:
    """A model file, and how to run it."""

    content: bytes
    batched: bool
    row_offsets: tuple[int, ...] = ()
    provider: str | None = None

    def with_rows(self, rows: int) -> bytes:
        if rows == 1 or not self.row_offsets:
            return self.content
        content = bytearray(self.content)
        for offset in self.row_offsets:
            struct.pack_into("<i", content, offset, rows * struct.unpack_from("<i", content, offset)[0])
        return bytes(content)


@dataclass(frozen=True)
class Runtime:
    package: str
    format: Format
    bind: Callable[[Graph, Arrays, Arrays], Run]

    @property
    def installed(self) -> bool:
        return find_spec(self.package) is not None


def import_onnxruntime() -> Any:
    """Without this variable, which it reads at import, ONNX Runtime keeps a device id and uploads usage events."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    return import_module("onnxruntime")


@contextmanager
def muted_stderr() -> Iterator[None]:
    """Hides what compiled libraries print on their own."""
    saved, sink = os.dup(STDERR), os.open(os.devnull, os.O_WRONLY)
    os.dup2(sink, STDERR)
    try:
        yield
    finally:
        os.dup2(saved, STDERR)
        os.close(saved)
        os.close(sink)


def _bind_onnx(graph: Graph, inputs: Arrays, outputs: Arrays) -> Run:
    onnxruntime = import_onnxruntime()
    provider, available = graph.provider or CPU_PROVIDER, onnxruntime.get_available_providers()
    if provider not in available:
        raise NoctuleError(f"it has no provider '{provider}'; choose from {', '.join(available)}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = ORT_FATAL_ONLY
    providers = [(provider, PROVIDER_OPTIONS.get(provider, {}))]
    session = onnxruntime.InferenceSession(graph.content, options, providers, enable_fallback=False)
    if provider not in session.get_providers():
        raise NoctuleError(
            f"its provider '{provider}' did not start; it needs the driver and libraries it was built for"
        )

    @cache
    def prepare(start: int, rows: int) -> Callable[[], None]:
        binding = session.io_binding()

        def bind(method: Callable[..., None], buffers: Arrays) -> None:
            for name, buffer in buffers.items():
                method(name, "cpu", 0, np.float32, (rows, *buffer.shape[1:]), buffer[start:].ctypes.data)

        def rebind_and_run() -> None:  # binding an input is what copies it to another device
            bind(binding.bind_input, inputs)
            session.run_with_iobinding(binding)

        bind(binding.bind_input, inputs)
        bind(binding.bind_output, outputs)
        return partial(session.run_with_iobinding, binding) if provider == CPU_PROVIDER else rebind_and_run

    def run(rows: int) -> None:
        if graph.batched:
            prepare(0, rows)()
        else:
            for row in range(rows):
                prepare(row, 1)()

    return run


def _bind_tflite(module: str, graph: Graph, inputs: Arrays, outputs: Arrays) -> Run:
    with muted_stderr():  # LiteRT warns on every start under Python 3.10, which JetPack 6 cannot leave
        interpreter_type = import_module(module).Interpreter
    batch = min(*map(len, inputs.values()), TFLITE_BATCH) if graph.batched else 1

    @cache
    def sized(rows: int) -> tuple[Any, dict[str, int], dict[str, int]]:
        """Resizing is slow, so each batch size keeps an interpreter."""
        interpreter = interpreter_type(model_content=graph.with_rows(rows), num_threads=1)
        (signature,) = interpreter.get_signature_list()
        runner = interpreter.get_signature_runner(signature)
        fed = {name: details["index"] for name, details in runner.get_input_details().items()}
        read = {name: details["index"] for name, details in runner.get_output_details().items()}
        del runner  # an interpreter refuses to run while one exists
        for name, buffer in inputs.items():
            interpreter.resize_tensor_input(fed[name], (rows, *buffer.shape[1:]))
        interpreter.allocate_tensors()
        return interpreter, fed, read

    @cache
    def prepare(start: int, rows: int) -> Call:
        interpreter, fed, read = sized(batch if rows > 1 else 1)

        def transfers(indices: dict[str, int], buffers: Arrays) -> Transfers:
            return [(interpreter.tensor(indices[name]), each[start : start + rows]) for name, each in buffers.items()]

        return transfers(fed, inputs), interpreter.invoke, transfers(read, outputs)

    @cache
    def plan(rows: int) -> list[Call]:
        return [prepare(start, min(batch, rows - start)) for start in range(0, rows, batch)]

    with muted_stderr():  # the first interpreter announces its delegate
        sized(batch)
    return lambda rows: run_calls(plan(rows))


RUNTIMES = {  # the lightest first
    "litert": Runtime("ai_edge_litert", "tflite", partial(_bind_tflite, "ai_edge_litert.interpreter")),
    "tflite-runtime": Runtime("tflite_runtime", "tflite", partial(_bind_tflite, "tflite_runtime.interpreter")),
    "onnxruntime": Runtime("onnxruntime", "onnx", _bind_onnx),
}
