"""The lines of a TI radar's .cfg file, read as the radar's console reads them."""

import re
from math import isfinite

from noctule.firmware_bridge.errors import NoctuleError

MAX_COMMAND_LENGTH = 254
COMMENT = re.compile(r"(?:%|#|//).*")
_STRAY_LETTERS = re.compile(r"(-?\d+(?:\.\d*)?)[A-Za-z]+")


class Line:
    """One command. Its arguments count from 1, as in TI's guides."""

    def __init__(self, words: list[str]) -> None:
        self.words = words
        self.text = " ".join(words)
        self.note = ""
        if len(self.text) > MAX_COMMAND_LENGTH or not self.text.isascii():
            raise NoctuleError(f"'{self.text[:40]}': a command is at most {MAX_COMMAND_LENGTH} ASCII characters")

    @property
    def arguments(self) -> int:
        return len(self.words) - 1

    def number(self, position: int) -> float:
        word = self.words[position] if position <= self.arguments else ""
        if stray := _STRAY_LETTERS.fullmatch(word):  # the console uses C's atoi and atof, which stop at a letter
            word, self.note = stray[1], f"'{self.text}': the radar reads {word} as {stray[1]}"
        try:
            value = float(word)
        except ValueError:
            raise NoctuleError(f"'{self.text}': argument {position} must be a number") from None
        if not isfinite(value) or abs(value) >= 2**32:
            raise NoctuleError(f"'{self.text}': argument {position} is too large")
        return value

    def numbers(self) -> list[float]:
        return [self.number(position) for position in range(1, len(self.words))]

    def whole(self, position: int) -> int:
        return int(self.number(position))

    def positive(self, position: int, least: float = 1e-3) -> float:
        if self.number(position) < least:
            raise NoctuleError(f"'{self.text}': argument {position} must be at least {least:g}")
        return self.number(position)

    def count(self, position: int) -> int:
        return int(self.positive(position, least=1))

    def flag(self, position: int) -> int:
        """Older firmware has fewer of them."""
        return self.whole(position) if position <= self.arguments else 0

    def surplus(self, known_arguments: int) -> str:
        """Firmware that takes more arguments may have given the known positions other meanings."""
        return f"its {self.words[0]} has {self.arguments} arguments" if self.arguments > known_arguments else ""


class Commands:
    def __init__(self, text: str) -> None:
        words = (COMMENT.sub("", line).split() for line in text.splitlines())
        self._lines = [Line(each) for each in words if each]
        self.texts = tuple(line.text for line in self._lines)

    @property
    def notes(self) -> tuple[str, ...]:
        """About the arguments that have been read so far."""
        return tuple(line.note for line in self._lines if line.note)

    def all(self, name: str) -> list[Line]:
        return [line for line in self._lines if line.words[0] == name]

    def last(self, name: str, key: int | None = None) -> Line:
        """The radar keeps the last of a repeated command. `key` picks by the first argument."""
        lines = [line for line in self.all(name) if key is None or line.whole(1) == key]
        if not lines:
            raise NoctuleError(f"the profile lacks a line '{name}{'' if key is None else f' {key}'} ...'")
        return lines[-1]

    def numbers(self, name: str) -> list[float]:
        """The arguments of a command that the figures can do without. Empty if it is absent or unreadable."""
        try:
            return self.last(name).numbers()
        except NoctuleError:
            return []

    def for_subframe(self, name: str, subframe: int, arguments: int) -> list[int]:
        """A command's arguments, or none. Most firmware puts a subframe before them, or -1 for every one."""
        for line in reversed(self.all(name)):
            if line.arguments == arguments or (line.arguments == arguments + 1 and line.whole(1) in (-1, subframe)):
                return [int(value) for value in line.numbers()[-arguments:]]
        return []
