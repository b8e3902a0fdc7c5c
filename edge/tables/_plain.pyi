from collections.abc import Callable
from typing import Any

class Reader:
    def __call__(self, cells: list[str]) -> Any: ...

class Blank(Reader):
    def __init__(self, value: str | float) -> None: ...

class Name(Reader):
    def __init__(self, index: int, careful: Callable[[list[str]], str]) -> None: ...

class Number(Reader):
    def __init__(
        self,
        index: int,
        careful: Callable[[list[str]], float],
        low: float,
        high: float,
        decimal_comma: bool,
        convert: Callable[[float], float] | None,
    ) -> None: ...

def read_row(readers: list[Callable[[list[str]], Any]], cells: list[str]) -> list[Any]: ...
def lacks_any(values: list[Any], count: int) -> bool: ...
