"""The one training loop: Adam, a stepped learning rate, early stopping, and a checkpoint after each epoch."""

import copy
import math
import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
import torch
from msgspec import Meta
from numpy.typing import NDArray
from torch import Tensor, nn
from tqdm import tqdm

from noctule.edge.core.files import replacing
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.settings import NonNegative, Positive, Section

Item = TypeVar("Item")
Count = Annotated[int, Meta(gt=0)]
Samples = Sequence[NDArray[Any]]  # arrays of equal length, one row a sample
Loss = Callable[..., Tensor]  # (network, one batch of each array) -> the mean loss

TRAINING, VALIDATION, TEST = range(3)
VALIDATION_SHARE, TEST_SHARE = 0.1, 0.2
PATIENCE_S = 3.0


class Schedule(Section, frozen=True):
    """The defaults are the TCN-ResGRU-MHA paper's."""

    epochs: Count = 1000
    batch_size: Count = 512
    learning_rate: Positive = 0.01
    decay: Annotated[float, Meta(gt=0, le=1)] = 0.5  # multiplies the learning rate every `decay_epochs`
    decay_epochs: Count = 100
    patience_epochs: Count = 50  # stop after so many without a gain of `min_gain` in the validation loss
    min_gain: NonNegative = 1e-4
    max_gradient_norm: Positive = 1.0


def simulating(items: Iterable[Item]) -> Iterable[Item]:
    """Shows progress, if going through them turns out slow."""
    return tqdm(items, "simulating", leave=False, mininterval=1.0, delay=PATIENCE_S)


def split_tracks(count: int, seed: int) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """Indices of the training, validation and test tracks. Windows of one track overlap, so they stay together."""
    validation, test = (max(1, round(share * count)) for share in (VALIDATION_SHARE, TEST_SHARE))
    if count <= validation + test:
        raise NoctuleError(f"training needs at least 3 tracks or stretches, to hold some out, and there are {count}")
    order = np.random.default_rng(seed).permutation(count)
    return order[validation + test :], order[:validation], order[validation : validation + test]


def train(
    network: nn.Module,
    loss: Loss,
    batches: Samples | Callable[[int], Samples],
    validation: Samples,
    schedule: Schedule,
    seed: int = 0,
    checkpoint: Path | None = None,
) -> dict[str, Any]:
    """Leaves `network` with its best weights. `batches` may be a function of the epoch, to draw fresh samples.

    An existing checkpoint is resumed, with the same result as an unbroken run.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    if checkpoint and checkpoint.exists():
        state = load(checkpoint)
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
    else:  # the starting weights compete too, so fine-tuning never ends worse than it began
        first = _validate(network, loss, validation, schedule.batch_size, device)
        state = {"epochs": 0, "gained_at": 0, "cpu_s": 0.0, "best_loss": first}
        state["best"] = copy.deepcopy(network.state_dict())

    with tqdm(total=schedule.epochs, initial=state["epochs"], unit="epoch", mininterval=1.0) as progress:
        while state["epochs"] < min(schedule.epochs, state["gained_at"] + schedule.patience_epochs):
            epoch, started_s = state["epochs"], time.process_time()
            torch.manual_seed(int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0]))
            for group in optimizer.param_groups:
                group["lr"] = schedule.learning_rate * schedule.decay ** (epoch // schedule.decay_epochs)
            _descend(network, loss, batches(epoch) if callable(batches) else batches, optimizer, schedule, device)
            current = _validate(network, loss, validation, schedule.batch_size, device)
            state.update(epochs=epoch + 1, cpu_s=state["cpu_s"] + time.process_time() - started_s)
            if current < state["best_loss"] - schedule.min_gain:
                state["gained_at"] = epoch + 1
            if current < state["best_loss"]:
                state.update(best_loss=current, best=copy.deepcopy(network.state_dict()))
            if checkpoint:
                save(state | {"network": network.state_dict(), "optimizer": optimizer.state_dict()}, checkpoint)
            progress.set_postfix(loss=f"{current:.4g}", best=f"{state['best_loss']:.4g}", refresh=False)
            progress.update()

    if math.isinf(state["best_loss"]):
        raise NoctuleError("the loss is not a number; check the data, or lower learning_rate")
    network.load_state_dict(state["best"])
    network.cpu().eval()
    return {"epochs": state["epochs"], "validation_loss": state["best_loss"], "cpu_s": round(state["cpu_s"], 1)}


def save(state: dict[str, Any], path: Path) -> None:
    with replacing(path) as file:
        torch.save(state, file)


def load(path: Path) -> dict[str, Any]:
    """Reads what `save` wrote: tensors and plain data, never code."""
    try:
        state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError):
        raise NoctuleError(f"{path} is damaged; train again with --force") from None
    return state


def _descend(
    network: nn.Module,
    loss: Loss,
    samples: Samples,
    optimizer: torch.optim.Optimizer,
    schedule: Schedule,
    device: torch.device,
) -> None:
    network.train()
    for batch in _batches(samples, torch.randperm(len(samples[0])), schedule.batch_size, device):
        optimizer.zero_grad()
        torch.autograd.backward(loss(network, *batch))
        if nn.utils.clip_grad_norm_(network.parameters(), schedule.max_gradient_norm).isfinite():
            optimizer.step()


def _validate(network: nn.Module, loss: Loss, samples: Samples, batch_size: int, device: torch.device) -> float:
    network.eval()
    count = len(samples[0])
    with torch.no_grad():
        batches = _batches(samples, torch.arange(count), batch_size, device)
        mean = sum(float(loss(network, *batch)) * len(batch[0]) for batch in batches) / count
    return mean if math.isfinite(mean) else math.inf


def _batches(samples: Samples, order: Tensor, size: int, device: torch.device) -> Iterator[list[Tensor]]:
    tensors = [torch.as_tensor(array) for array in samples]
    for rows in torch.split(order, size):
        yield [tensor[rows].to(device) for tensor in tensors]
