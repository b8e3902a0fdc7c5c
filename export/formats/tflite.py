"""TFLite files, in the forms that both LiteRT and tflite-runtime 2.14 run correctly."""

from typing import Any

import litert_torch
import numpy as np
import torch
from ai_edge_quantizer import calibrator, qtyping, quantizer, recipe, recipe_manager
from ai_edge_quantizer.utils import qsv_utils

from noctule.edge.inference.bundle import Arrays, deviation
from noctule.edge.inference.runtimes import RUNTIMES, Graph
from noctule.edge.inference.settings import Precision
from noctule.export.formats import FAITHFUL_DEVIATION, flatbuffer, serves_one_row, single_rows

SIGNATURE = "serving_default"
TRACED_ROWS = 101  # a prime that hardly divides any width


def convert(graph: torch.nn.Module, inputs: Arrays, expected: Arrays) -> bytes:
    """The converter fixes the number of rows. Where it can be freed again, one call serves all tracks."""
    if serves_one_row(graph):
        return flatbuffer.write(_converted(graph, inputs, 1))
    model = _converted(graph, inputs, TRACED_ROWS)
    flatbuffer.free_rows(model, TRACED_ROWS)
    content = flatbuffer.write(model)
    return content if _serves_rows(content, inputs, expected) else flatbuffer.write(_converted(graph, inputs, 1))


def quantize(content: bytes, precision: Precision, examples: Arrays) -> bytes:
    steps = recipe_manager.RecipeManager()
    ranges = None
    if precision == "float16":
        steps.add_weight_only_config(
            ".*", qtyping.TFLOperationName.ALL_SUPPORTED, 16, qtyping.QuantGranularity.TENSORWISE, "float_casting"
        )
    elif precision == "int8":  # per-channel dynamic quantization would load in tflite-runtime, and answer garbage
        steps.load_quantization_recipe(recipe.weight_only_wi8_afp32())
    else:
        steps.load_quantization_recipe(recipe.static_wi8_ai8())
        steps.add_quantization_config(".*", qtyping.TFLOperationName.INPUT, algorithm_key="no_quantize")
        ranges = _ranges(content, examples, steps)
    result = quantizer.Quantizer(content, steps.get_quantization_recipe()).quantize(ranges)
    model = flatbuffer.read(result.quantized_model)
    if precision == "int8-static":
        flatbuffer.dequantize_outputs(model)
    flatbuffer.shorten_names(model)
    return flatbuffer.write(model)


def batched(content: bytes) -> Graph:
    """The file, run on many rows a call."""
    content, row_offsets = flatbuffer.fix_rows(content)
    return Graph(content, batched=True, row_offsets=row_offsets)


def _ranges(content: bytes, examples: Arrays, steps: recipe_manager.RecipeManager) -> Any:
    """Of every tensor. The calibrator is slow for each feed, so a file that can takes all rows in one."""
    feeds = single_rows(examples)
    if flatbuffer.has_free_rows(content):
        content, feeds = flatbuffer.with_input_rows(batched(content).with_rows(len(feeds)), len(feeds)), [examples]
    # The default keeps a moving average of the ranges, which clips most inputs.
    observer = calibrator.Calibrator(content, num_threads=1, qsv_update_func=qsv_utils.min_max_update)
    observer.calibrate({SIGNATURE: feeds}, steps)
    return observer.get_model_qsvs()


def _converted(graph: torch.nn.Module, inputs: Arrays, rows: int) -> Any:
    sample = {name: torch.tensor(np.resize(values, (rows, *values.shape[1:]))) for name, values in inputs.items()}
    model = flatbuffer.read(litert_torch.convert(graph, sample_kwargs=sample).model_content())
    flatbuffer.shorten_names(model)
    return model


def _serves_rows(content: bytes, inputs: Arrays, expected: Arrays) -> bool:
    answers = {name: np.zeros_like(values) for name, values in expected.items()}
    try:
        RUNTIMES["litert"].bind(batched(content), inputs, answers)(min(map(len, inputs.values())))
    except (RuntimeError, ValueError):
        return False
    return deviation(answers, expected) <= FAITHFUL_DEVIATION
