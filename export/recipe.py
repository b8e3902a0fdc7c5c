"""What `noctule train` and `noctule export` need to know about a kind of model."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic

import msgspec
from torch import nn

from noctule.edge.config import Settings, load_settings
from noctule.edge.inference.bundle import Arrays
from noctule.edge.inference.model import Model
from noctule.edge.schema import SectionT, convert
from noctule.firmware_bridge.settings import Section


class Job(Section, frozen=True):
    """Everything that decides a training's result."""

    model: str
    options: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)
    seed: int = 0
    recordings: tuple[Path, ...] = ()  # without any, the recipe simulates its data
    truth: tuple[Path, ...] = ()
    config: tuple[Path, ...] = ()
    start_from: str | None = None  # the bundle or run that is fine-tuned


class Recipe(ABC, Generic[SectionT]):
    """One kind of model. Its data depend on the job alone, so a later export sees the same held-out tracks."""

    role: ClassVar[str]
    Options: type[SectionT]

    def __init__(self, job: Job) -> None:
        self.job = job
        self.options = convert(job.options, self.Options)

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.job.config)

    def record(self) -> dict[str, Any]:
        """The job as plain data, with every option spelt out, since defaults may change."""
        values: dict[str, Any] = msgspec.to_builtins(
            {**msgspec.structs.asdict(self.job), "options": self.options}, enc_hook=str
        )
        return values

    @abstractmethod
    def network(self) -> nn.Module:
        """The untrained network. All that it learns must be in its `state_dict`."""

    @abstractmethod
    def fit(self, network: nn.Module, checkpoint: Path | None) -> dict[str, Any]:
        """Trains `network` in place, and returns figures for the manifest."""

    def graph(self, network: nn.Module) -> nn.Module:
        """What the node runs: `forward` takes tensors by name, one row a track, and returns a dict of them."""
        return network

    @abstractmethod
    def examples(self) -> Arrays:
        """Some thousand typical rows of each input. They set the valid range, and calibrate static int8."""

    @abstractmethod
    def score(self, model: Model) -> float:
        """The error in metres on tracks that training never saw."""

    def properties(self) -> dict[str, Any]:
        """Scaling, and whatever else the node's stage must know."""
        return {}
