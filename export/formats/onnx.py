"""ONNX files. The float32 one also keeps the network's weights, so a bundle needs no second copy for fine-tuning."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import compose, helper, numpy_helper

from noctule.edge.inference.bundle import Arrays
from noctule.edge.inference.runtimes import Graph, import_onnxruntime
from noctule.edge.inference.settings import Precision
from noctule.export.formats import serves_one_row, single_rows
from noctule.firmware_bridge.errors import NoctuleError

WEIGHT_NAMES = "noctule.weights"  # a metadata key: JSON that maps the state dict's names to initializers
WEIGHTED_OPS = ("MatMul", "Gemm", "Conv", "LSTM", "GRU", "RNN")
INT8_LIMIT = 127
FOLD_LIMIT = 1 << 30  # elements: fold everything


def convert(graph: torch.nn.Module, inputs: Arrays, expected: Arrays) -> bytes:
    from onnxscript import optimizer  # slow, and reading a file does without

    rows = 1 if serves_one_row(graph) else 2  # one row fixes the size
    sample = {name: torch.tensor(np.resize(values, (rows, *values.shape[1:]))) for name, values in inputs.items()}
    program = torch.onnx.export(
        graph,
        kwargs=sample,
        dynamic_shapes={name: {0: torch.export.Dim.AUTO} for name in inputs} if rows > 1 else None,
        input_names=list(inputs),
        output_names=list(expected),
        dynamo=True,
        optimize=False,
        verbose=False,
    )
    assert program is not None
    weights = set(graph.state_dict())
    # Folding would transpose and rename the weights. ONNX Runtime does it at load anyway.
    optimizer.optimize_ir(
        program.model,
        should_fold=lambda node: False if any(value and value.name in weights for value in node.inputs) else None,
    )
    return _stripped(program.model_proto)


def with_weights(content: bytes, state: Mapping[str, torch.Tensor]) -> bytes:
    """Notes where each tensor of a state dict is, and adds those that the graph does not hold as they are."""
    model = onnx.load_from_string(content)
    held = {_identity(numpy_helper.to_array(tensor)): tensor.name for tensor in model.graph.initializer}
    names = {}
    for key, tensor in state.items():
        values = tensor.numpy()
        names[key] = held.get(_identity(values), f"{WEIGHT_NAMES}.{key}")
        if _identity(values) not in held:
            model.graph.initializer.append(numpy_helper.from_array(values, names[key]))
    helper.set_model_props(model, {WEIGHT_NAMES: json.dumps(names)})
    return bytes(model.SerializeToString())


def read_weights(content: bytes) -> dict[str, torch.Tensor] | None:
    model = onnx.load_from_string(content)
    names = next((json.loads(entry.value) for entry in model.metadata_props if entry.key == WEIGHT_NAMES), None)
    held = {tensor.name: tensor for tensor in model.graph.initializer}
    return names and {key: torch.tensor(numpy_helper.to_array(held[name])) for key, name in names.items()}


def read(path: Path) -> bytes:
    """A user's file, with any external weights drawn in."""
    try:
        model = onnx.load(path)
        onnx.checker.check_model(model)
    except OSError:
        raise
    except Exception as error:  # protobuf's and ONNX's share no narrower base
        raise NoctuleError(f"{path}: not a valid ONNX model ({' '.join(str(error).split())})") from None
    return _stripped(model)


def input_shapes(content: bytes) -> list[tuple[int | None, ...]]:
    """None where a size is free."""
    inputs = _inputs(onnx.load_from_string(content).graph)
    return [
        tuple(size.dim_value if size.dim_value > 0 else None for size in each.type.tensor_type.shape.dim)
        for each in inputs
    ]


def adapted(content: bytes, input_name: str, output_name: str, rows: int | None) -> bytes:
    """A file of one input under other names, with its first output alone. If it fixes its `rows`, it gets one."""
    model = compose.add_prefix(onnx.load_from_string(content), "own/")
    graph = model.graph
    (source,), result = _inputs(graph), graph.output[0]
    if (rows or 1) > 1:
        for name, values in (("repeats", [rows, 1, 1]), ("first_row", [0])):
            graph.initializer.append(numpy_helper.from_array(np.array(values, np.int64), name))
        graph.node.insert(0, helper.make_node("Tile", [input_name, "repeats"], [source.name]))
        graph.node.append(helper.make_node("Gather", [result.name, "first_row"], [output_name]))
        source.type.tensor_type.shape.dim[0].dim_value = result.type.tensor_type.shape.dim[0].dim_value = 1
    else:
        graph.node.insert(0, helper.make_node("Identity", [input_name], [source.name]))
        graph.node.append(helper.make_node("Identity", [result.name], [output_name]))
    source.name, result.name = input_name, output_name
    del graph.output[1:]
    return _stripped(model)


def _inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Older files list their weights as inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    return [each for each in graph.input if each.name not in weights]


def quantize(content: bytes, precision: Precision, examples: Arrays) -> bytes:
    from onnxscript import optimizer

    model = optimizer.optimize(
        onnx.load_from_string(content), input_size_limit=FOLD_LIMIT, output_size_limit=FOLD_LIMIT
    )
    if precision == "int8-static":
        model = _calibrate(model, examples)
    else:
        _shrink_weights(model.graph, precision)
    return _stripped(model)


def batched(content: bytes) -> Graph:
    """The file, run on many rows a call."""
    return Graph(content, batched=True)


def _stripped(model: onnx.ModelProto) -> bytes:
    """The file without its annotations, which hold stack traces with the host's paths."""
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.initializer, *graph.input, *graph.output]
    for part in parts:
        part.ClearField("metadata_props")
    for node in graph.node:
        node.ClearField("name")
    graph.ClearField("value_info")
    return bytes(model.SerializeToString())


def _shrink_weights(graph: onnx.GraphProto, precision: Precision) -> None:
    """Stores weights narrowly, behind nodes that the runtime folds away at load. Arithmetic stays float32."""
    weights = {name for node in graph.node if node.op_type in WEIGHTED_OPS for name in node.input}
    for tensor in list(graph.initializer):
        name, values = tensor.name, numpy_helper.to_array(tensor)
        if name not in weights or values.ndim < 2 or values.dtype != np.float32:
            continue
        stored, widened = f"{name}.{precision}", name
        if precision == "float16":
            narrow = values.astype(np.float16)
        else:
            scale, narrow = min(_int8_choices(values), key=lambda c: np.square(c[0] * c[1] - values).sum())
            widened = f"{name}.float32"
            graph.initializer.append(numpy_helper.from_array(scale, f"{name}.scale"))
            graph.node.insert(0, helper.make_node("Mul", [widened, f"{name}.scale"], [name]))
        graph.node.insert(0, helper.make_node("Cast", [stored], [widened], to=onnx.TensorProto.FLOAT))
        tensor.CopyFrom(numpy_helper.from_array(narrow, stored))


def _int8_choices(values: NDArray[Any]) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Scales and integers, with each axis in turn as the channel."""
    for channel in range(values.ndim):
        others = tuple(axis for axis in range(values.ndim) if axis != channel)
        scale = np.maximum(np.abs(values).max(others, keepdims=True) / INT8_LIMIT, np.finfo(np.float32).tiny)
        yield scale.astype(np.float32), np.round(values / scale).astype(np.int8)


def _calibrate(model: onnx.ModelProto, examples: Arrays) -> onnx.ModelProto:
    import_onnxruntime()
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    feeds = iter(single_rows(examples))

    class Reader(CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Arrays | None:
            return next(feeds, None)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        quantize_static(
            model,
            path,
            Reader(),
            op_types_to_quantize=["MatMul", "Gemm", "Conv"],
            per_channel=True,
            reduce_range=True,  # full-range weights overflow on x86 without VNNI
        )
        return onnx.load(path)


def _identity(values: NDArray[Any]) -> tuple[object, ...]:
    return values.shape, values.dtype, values.tobytes()
