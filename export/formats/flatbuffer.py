"""Edits to a TFLite file that the converter and the quantizer cannot make themselves."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

OPERATORS, TYPES = schema.BuiltinOperator, schema.TensorType
SIZE_INPUTS = {OPERATORS.RESHAPE: 1, OPERATORS.SLICE: 2}  # which input is a constant that repeats the output's shape
DEQUANTIZE_INT8_VERSION = 2


def read(content: bytes) -> Any:
    return flatbuffer_utils.read_model_from_bytearray(bytearray(content))


def write(model: Any) -> bytes:
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def shorten_names(model: Any) -> None:
    """The converter names each tensor after all the modules that it passed, which can be a third of the file."""
    for number, graph in enumerate(model.subgraphs):
        for index, tensor in enumerate(graph.tensors):
            tensor.name = f"t{number}_{index}".encode()


def free_rows(model: Any, rows: int) -> None:
    """Turns a model of `rows` rows, a prime, into one of a single row that may be resized.

    Any size that `rows` divides is taken to count rows. That is a guess, so the result must be checked.
    """
    graph = model.subgraphs[0]
    for buffer, _ in _size_constants(model):
        sizes = np.frombuffer(buffer.data, "<i4")
        buffer.data = np.where(sizes % rows, sizes, sizes // rows).astype("<i4").view(np.uint8)
    for tensor in graph.tensors:
        shape = np.array(() if tensor.shape is None else tensor.shape, np.int32)
        counts_rows = shape % rows == 0
        data = model.buffers[tensor.buffer].data
        if data is None and counts_rows.any():
            tensor.shapeSignature = np.where(counts_rows, -1, shape)
            tensor.shape = np.where(counts_rows, shape // rows, shape)
        elif counts_rows.any():  # the same constant for each row, such as a first state: let it broadcast
            axis = int(counts_rows.argmax())
            first = np.frombuffer(data, np.uint8).reshape(*shape, -1).take([0], axis)
            tensor.shape, tensor.buffer = first.shape[:-1], len(model.buffers)
            model.buffers.append(schema.BufferT(data=first.ravel()))


def has_free_rows(content: bytes) -> bool:
    graph = read(content).subgraphs[0]
    sizes = graph.tensors[graph.inputs[0]].shapeSignature
    return sizes is not None and len(sizes) > 0 and sizes[0] < 0


def with_input_rows(content: bytes, rows: int) -> bytes:
    model = read(content)
    for index in model.subgraphs[0].inputs:
        tensor = model.subgraphs[0].tensors[index]
        tensor.shape = tensor.shapeSignature = np.array([rows, *tensor.shape[1:]], np.int32)
    return write(model)


def fix_rows(content: bytes) -> tuple[bytes, tuple[int, ...]]:
    """The file with no size left open, and the offsets of the constants that grow with the number of rows.

    Given an open size, or -1 in a constant, the interpreters leave XNNPACK for code that is several times slower.
    """
    fixed = bytearray(content)
    model = schema.ModelT.InitFromPackedBuf(fixed)  # its arrays are views of `fixed`
    start = np.frombuffer(fixed, np.uint8).ctypes.data
    offsets = {
        sizes.ctypes.data - start + 4 * int(axis)
        for buffer, output in _size_constants(model)
        if output.shapeSignature is not None
        for sizes in (buffer.data, output.shape)  # tflite-runtime trusts a slice's stored shape
        for axis in np.flatnonzero(output.shapeSignature < 0)
    }
    for tensor in model.subgraphs[0].tensors:
        if tensor.shapeSignature is not None:
            tensor.shapeSignature[:] = tensor.shape
    return bytes(fixed), tuple(sorted(offsets))


def _size_constants(model: Any) -> Iterator[tuple[Any, Any]]:
    """Each buffer that repeats a shape, with the tensor of that shape."""
    graph = model.subgraphs[0]
    for operator in graph.operators:
        code = flatbuffer_utils.get_builtin_code_from_operator_code(model.operatorCodes[operator.opcodeIndex])
        if code in SIZE_INPUTS:
            buffer = model.buffers[graph.tensors[operator.inputs[SIZE_INPUTS[code]]].buffer]
            if buffer.data is not None:
                yield buffer, graph.tensors[operator.outputs[0]]


def dequantize_outputs(model: Any) -> None:
    """Ends each int8 output in float32. Asked to, the quantizer breaks any output that the graph also uses itself."""
    graph, code = model.subgraphs[0], OPERATORS.DEQUANTIZE
    model.operatorCodes.append(
        schema.OperatorCodeT(builtinCode=code, deprecatedBuiltinCode=code, version=DEQUANTIZE_INT8_VERSION)
    )
    for output in model.signatureDefs[0].outputs:
        narrow, wide = output.tensorIndex, len(graph.tensors)
        tensor = graph.tensors[narrow]
        if tensor.type == TYPES.INT8:
            graph.tensors.append(schema.TensorT(shape=tensor.shape, shapeSignature=tensor.shapeSignature, name=b"out"))
            graph.operators.append(schema.OperatorT(len(model.operatorCodes) - 1, [narrow], [wide]))
            output.tensorIndex = wide
    graph.outputs = [output.tensorIndex for output in model.signatureDefs[0].outputs]
