"""Writers of model files. Each has `convert` (from PyTorch), `quantize` (its own float32 file) and `batched`."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO

from noctule.edge.inference.bundle import Arrays
from noctule.edge.inference.runtimes import muted_stderr

FAITHFUL_DEVIATION = 1e-3  # a float32 file further than this from its source was converted wrongly


def single_rows(arrays: Arrays) -> list[Arrays]:
    """One feed a row, which suits even a file that fixes their number at one."""
    count = min(map(len, arrays.values()))
    return [{name: values[row : row + 1] for name, values in arrays.items()} for row in range(count)]


def serves_one_row(network: object) -> bool:
    """Whether it is a user's network that fixes its number of rows."""
    return getattr(network, "single_row", False)


def summary(error: BaseException) -> str:
    """The first line of the innermost cause."""
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0] or type(error).__name__


@contextmanager
def quiet() -> Iterator[None]:
    """The converters print pages of progress and warnings, partly from C++. Their failures still raise."""
    text = StringIO()
    with muted_stderr(), redirect_stdout(text), redirect_stderr(text), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        logging.disable(logging.CRITICAL)
        try:
            yield
        finally:
            logging.disable(logging.NOTSET)
