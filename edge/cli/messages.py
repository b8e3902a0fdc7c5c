"""For a command that reads its files, or builds its stages, more than once."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def each_message_once() -> Iterator[None]:
    first_records: dict[str, logging.LogRecord] = {}

    def is_first(record: logging.LogRecord) -> bool:
        return first_records.setdefault(record.getMessage(), record) is record

    with ExitStack() as filtering:
        for handler in logging.root.handlers:
            handler.addFilter(is_first)
            filtering.callback(handler.removeFilter, is_first)
        yield
