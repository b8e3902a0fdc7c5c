"""A model that was trained elsewhere, loaded from its file."""

import zipfile
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch import nn

from noctule.export.formats import onnx, pt2, quiet
from noctule.export.models import is_user_code, load_user_code, running_user_code
from noctule.export.recipe import Network
from noctule.firmware_bridge.errors import NoctuleError

Shape: TypeAlias = tuple[int | None, ...]  # None where a size is free
CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model")  # under which training scripts keep the weights


class Program(nn.Module):
    """A `torch.export` program, which takes its tensors in the order of the role's, one track a call."""

    single_row = True

    def __init__(self, program: torch.export.ExportedProgram) -> None:
        super().__init__()
        self.graph = program.module()
        for method in ("train", "eval"):  # PyTorch's stand-ins, which only raise
            vars(self.graph).pop(method, None)
        self._nest = program.call_spec.in_spec.unflatten
        names = program.graph_signature.user_inputs
        examples = [node.meta["val"] for node in program.graph.nodes if node.name in names]
        self.shapes: list[Shape] = [tuple(n if isinstance(n, int) else None for n in each.shape) for each in examples]

    def forward(self, **inputs: torch.Tensor) -> dict[str, torch.Tensor]:
        answer = self.call(*(each.expand(self.shapes[0][0] or 1, *each.shape[1:]) for each in inputs.values()))
        return {name: each[:1] for name, each in answer.items()}

    def call(self, *tensors: torch.Tensor) -> Any:
        """With the rows that it was exported for."""
        args, kwargs = self._nest(tensors)
        return self.graph(*args, **kwargs)


def load_network(source: str, weights: Path | None = None) -> Network:
    """`source` is FILE.py:NAME, FILE.pt2 or FILE.onnx. The only code that runs is that Python file, and its imports."""
    path = Path(source)
    if is_user_code(source):
        network = _built(source)
        if weights:
            _load_weights(network, weights)
        return network.cpu().float().eval()
    if weights:
        raise NoctuleError(f"--weights is for FILE.py:NAME; {source} holds its own")
    if path.suffix.lower() == ".onnx":
        return onnx.read(path)
    if path.suffix.lower() == ".py":
        raise NoctuleError(f"say which class, function or module in it is the model, as in {source}:MyModel")
    path.stat()
    if path.suffix.lower() == ".pt2" or _is_program(path):
        return Program(pt2.read(path))
    raise NoctuleError(
        f"{source} is neither ONNX nor a file of torch.export.save. If it holds a state_dict, give FILE.py:NAME "
        f"--weights {source}. A pickled or TorchScript model is not loaded, since that could run any code"
    )


def _is_program(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith(pt2.GRAPH) for name in archive.namelist())


def _built(source: str) -> nn.Module:
    network = load_user_code(source)
    if not isinstance(network, nn.Module):
        with running_user_code(source.rpartition(":")[0]):
            network = network()
    if not isinstance(network, nn.Module):
        raise NoctuleError(f"{source} must return a torch.nn.Module, not {type(network).__name__}")
    return network


def _load_weights(network: nn.Module, path: Path) -> None:
    path.stat()
    try:
        with quiet():
            state = torch.load(path, map_location="cpu", weights_only=True)
        state = next((state[key] for key in CHECKPOINT_KEYS if key in state), state)
    except Exception:  # the unpickler's share no narrower base
        raise NoctuleError(
            f"{path} holds more than weights; write it with torch.save(model.state_dict(), FILE)"
        ) from None
    try:
        network.load_state_dict(state)
    except (RuntimeError, TypeError, AttributeError) as error:
        raise NoctuleError(f"the weights in {path} do not fit the model: {' '.join(str(error).split()):.300}") from None
