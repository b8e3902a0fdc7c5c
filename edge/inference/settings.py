"""Settings of the runtimes and the learned filter."""

from pathlib import Path
from typing import Literal

from noctule.firmware_bridge.settings import NonNegative, Positive, Section

Precision = Literal["float32", "float16", "int8", "int8-static"]


class InferenceSettings(Section, frozen=True):
    runtime: Literal["auto", "tflite-runtime", "litert", "onnxruntime"] = "auto"
    precision: Precision | None = None  # preferred where a bundle holds it; otherwise its most exact is used
    provider: str | None = None  # an execution provider of ONNX Runtime, such as CUDAExecutionProvider


class RefinerSettings(Section, frozen=True):
    enabled: bool | None = None  # by default, only if `bundle` is set
    bundle: Path | None = None  # a model of the role "filter"; by default the shipped one for the kind of sensor


class FilterProperties(Section, frozen=True):
    """What the manifest of a filter model says of the radar that it was trained for."""

    period_s: Positive
    range_sigma_m: NonNegative
    azimuth_sigma_deg: NonNegative
    extent_m: Positive  # the target's own scatter, which adds to both
    sees_filter: bool  # whether the tracker's estimates are among its inputs
