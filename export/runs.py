"""A run is the folder of one training: its job, its latest checkpoint, and in the end its weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import nn

from noctule.edge.core.files import replacing
from noctule.edge.core.schema import convert
from noctule.edge.inference.bundle import MANIFEST, open_bundle
from noctule.export.formats.onnx import read_weights
from noctule.export.models import RECIPES, make_recipe
from noctule.export.recipe import Job, Ranges, Recipe
from noctule.export.training import load, save
from noctule.firmware_bridge.errors import NoctuleError

RUN_VERSION = 1
JOB, CHECKPOINT, WEIGHTS = "job.json", "checkpoint.pt", "weights.pt"


@dataclass
class Trained:
    recipe: Recipe[Any]
    network: nn.Module
    figures: dict[str, Any]
    ranges: Ranges


def train_run(recipe: Recipe[Any], folder: Path) -> Trained:
    """Trains into `folder`, going on from any checkpoint there."""
    job = recipe.job
    torch.manual_seed(job.seed)
    network = recipe.network()
    if job.start_from:
        _restore(network, load_trained(job.start_from).network.state_dict(), job.start_from)
    ranges = recipe.ranges()  # unusable data is refused before the folder exists
    with replacing(folder / JOB) as file:
        file.write(msgspec.json.format(msgspec.json.encode({"version": RUN_VERSION, **recipe.record()})))
    figures = recipe.fit(network, folder / CHECKPOINT)
    plain = msgspec.to_builtins(figures, enc_hook=lambda value: value.tolist())
    save({"network": network.state_dict(), "figures": plain, "ranges": msgspec.to_builtins(ranges)}, folder / WEIGHTS)
    return Trained(recipe, network.eval(), plain, ranges)


def read_job(folder: Path) -> Job:
    try:
        values = msgspec.json.decode((folder / JOB).read_bytes(), type=dict[str, Any])
        if values.pop("version", None) != RUN_VERSION:
            raise NoctuleError(f"this Noctule reads runs of version {RUN_VERSION} only")
        return convert(values, Job)
    except (msgspec.DecodeError, NoctuleError) as error:
        raise NoctuleError(f"{folder / JOB}: {error}") from None


def load_trained(source: str) -> Trained:
    """The network of a run, of a bundle, or of a shipped bundle by name."""
    folder = Path(source)
    if (folder / JOB).is_file():
        job = read_job(folder)
        if not (folder / WEIGHTS).is_file():
            raise NoctuleError(f"{folder} has not finished training; go on with `noctule train --resume`")
        saved = load(folder / WEIGHTS)
        weights, figures, ranges = saved["network"], saved["figures"], msgspec.convert(saved.get("ranges", {}), Ranges)
    else:
        bundle = open_bundle(folder if (folder / MANIFEST).is_file() else source)
        origin = bundle.manifest.origin
        if bundle.manifest.role == "forecaster" and bundle.manifest.properties.get("features_version") == 1:
            raise NoctuleError(f"{source} is an ELM of Noctule 0.1, which the node does not use; tune it again")
        exact = [each.file for each in bundle.manifest.variants if (each.format, each.precision) == ("onnx", "float32")]
        weights = read_weights(bundle.read(exact[0])) if exact else None
        # A bundle is data, so it may name a recipe of ours but never a file of code.
        if weights is None or origin.get("job", {}).get("model") not in RECIPES:
            raise NoctuleError(f"{source} has no float32 ONNX file of one of Noctule's networks; name its run instead")
        job, figures, ranges = convert(origin["job"], Job), origin.get("training", {}), bundle.manifest.inputs
    recipe = make_recipe(job)
    network = recipe.network()
    _restore(network, weights, source)
    return Trained(recipe, network.eval(), figures, ranges)


def _restore(network: nn.Module, weights: dict[str, torch.Tensor], source: str) -> None:
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        detail = str(error).splitlines()[-1].strip()
        raise NoctuleError(f"the weights of {source} do not fit this network: {detail:.200}") from None
