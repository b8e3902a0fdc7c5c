from collections.abc import Callable

def split_lines(
    text: bytes, offset: int, most_bytes: int, wanted: Callable[[bytes], object] | None
) -> tuple[list[tuple[bytes, int]], int, bytes]: ...
