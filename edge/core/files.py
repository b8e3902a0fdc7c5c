"""Writes a file so that an error, an interruption or a power cut leaves the earlier one whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A draft beside `path`, which takes its place when the block ends without an error. Missing folders are made."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.filename == str(draft):  # a name that the user never gave
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
