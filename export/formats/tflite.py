"""TFLite files, in the forms that both LiteRT and tflite-runtime 2.14 run correctly."""

from collections.abc import Sequence

import litert_torch
import torch
from ai_edge_quantizer import calibrator, qtyping, quantizer, recipe, recipe_manager
from ai_edge_quantizer.utils import qsv_utils

from noctule.edge.inference.bundle import Arrays
from noctule.edge.inference.settings import Precision
from noctule.export.formats import single_rows

SIGNATURE = "serving_default"


def convert(graph: torch.nn.Module, examples: Arrays, outputs: Sequence[str]) -> bytes:
    sample = {name: torch.tensor(values[:1]) for name, values in examples.items()}
    return bytes(litert_torch.convert(graph, sample_kwargs=sample).model_content())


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
        for edge in (qtyping.TFLOperationName.INPUT, qtyping.TFLOperationName.OUTPUT):  # the buffers are float32
            steps.add_quantization_config(".*", edge, algorithm_key="no_quantize")
        # The default keeps a moving average of the ranges, which clips most inputs.
        observer = calibrator.Calibrator(content, num_threads=1, qsv_update_func=qsv_utils.min_max_update)
        observer.calibrate({SIGNATURE: single_rows(examples)}, steps)
        ranges = observer.get_model_qsvs()
    return bytes(quantizer.Quantizer(content, steps.get_quantization_recipe()).quantize(ranges).quantized_model)
