"""Settings of the runtimes and the learned filter."""

from typing import Literal

from noctule.firmware_bridge.settings import Section

Precision = Literal["float32", "float16", "int8", "int8-static"]


class InferenceSettings(Section, frozen=True):
    runtime: Literal["auto", "tflite-runtime", "litert", "onnxruntime"] = "auto"
    precision: Precision | None = None  # by default, the most exact that the bundle holds
    provider: str | None = None  # an execution provider of ONNX Runtime, such as CUDAExecutionProvider


class RefinerSettings(Section, frozen=True):
    pass
