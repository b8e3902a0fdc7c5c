"""What the station and the forwarder share."""

import threading
from abc import ABC, abstractmethod
from contextlib import ExitStack
from typing import TypeVar

_Self = TypeVar("_Self", bound="Worker")


class Worker(ABC):
    """A context manager, within which a thread runs `_work`. What was `opened` is closed after that."""

    def __init__(self, opened: ExitStack) -> None:
        self._opened, self._stopping = opened, threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)

    def __enter__(self: _Self) -> _Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        self._opened.close()

    @abstractmethod
    def _work(self) -> None:
        """Returns soon after `_stopping` is set."""
