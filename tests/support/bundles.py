"""Bundles of one matrix product, built without PyTorch."""

import numpy as np

from noctule.edge.inference.bundle import Manifest, Tensor, Variant
from noctule.export.bundling import write_bundle

WEIGHTS = np.arange(6, dtype=np.float32).reshape(3, 2) - 2


def product_onnx(weights, shape, names=("x", "y"), rows="rows"):
    from onnx import TensorProto, helper, numpy_helper

    graph = helper.make_graph(
        [helper.make_node("MatMul", [names[0], "weights"], [names[1]])],
        "product",
        [helper.make_tensor_value_info(names[0], TensorProto.FLOAT, [rows, *shape])],
        [helper.make_tensor_value_info(names[1], TensorProto.FLOAT, [rows, *shape[:-1], weights.shape[1]])],
        [numpy_helper.from_array(np.float32(weights), "weights")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10).SerializeToString()


def product_bundle(
    folder, weights=WEIGHTS, shape=(3,), names=("x", "y"), role="forecaster", properties=None, limit=1e3, files=None
):
    """`files` replaces the sound model file with others, by name."""
    files = files or {"model.onnx": product_onnx(weights, shape, names)}
    x = np.random.default_rng(0).normal(size=(4, *shape)).astype(np.float32)
    y = x @ np.float32(weights)
    manifest = Manifest(
        name="product",
        role=role,
        inputs={names[0]: Tensor(shape, (-limit,) * shape[-1], (limit,) * shape[-1])},
        outputs={names[1]: Tensor(y.shape[1:])},
        properties=properties or {},
        variants=tuple(Variant(name, name.rpartition(".")[2], "float32", True, 1e-4, 0.0) for name in files),
    )
    write_bundle(folder, manifest, files, ({names[0]: x}, {names[1]: y}))
    return folder
