"""Field faults on request, for testing a node against a recording."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping

from noctule.firmware_bridge.errors import NoctuleError

Chunk = tuple[float, bytes]

JUNK_BYTES = 64
# Each takes one frame's bytes and a place in them.
DAMAGE: dict[str, Callable[[bytes, int, random.Random], bytes]] = {
    "flip": lambda data, at, rng: data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :],
    "drop": lambda data, at, rng: data[:at] + data[at + 1 :],
    "insert": lambda data, at, rng: data[:at] + rng.randbytes(1) + data[at:],
    "cut": lambda data, at, rng: data[:at],
    "junk": lambda data, at, rng: rng.randbytes(JUNK_BYTES) + data,
    "lose": lambda data, at, rng: b"",
}
# How long each lasts, in the recording's seconds.
SPELLS_S = {"stall": 0.3, "silence": 5.0, "freeze": 5.0}
FAULTS = (*DAMAGE, *SPELLS_S)


def inject(chunks: Iterable[Chunk], chances: Mapping[str, float], seed: int = 0) -> Iterator[Chunk]:
    """Gives each frame each fault of `FAULTS` by its chance. The same seed gives the same faults."""
    for name, chance in chances.items():
        if name not in FAULTS:
            raise NoctuleError(f"unknown fault '{name}'; choose from {', '.join(FAULTS)}")
        if not 0 <= chance <= 1:
            raise NoctuleError(f"the chance of '{name}' must be between 0 and 1")
    return _faulty(chunks, chances, random.Random(seed))


def _faulty(chunks: Iterable[Chunk], chances: Mapping[str, float], rng: random.Random) -> Iterator[Chunk]:
    spell, until_s, frozen = "", 0.0, b""
    for t, data in chunks:
        spell = spell if t < until_s else ""
        for name in [name for name, chance in chances.items() if rng.random() < chance]:
            if name in DAMAGE and data:
                data = DAMAGE[name](data, rng.randrange(len(data)), rng)
            elif name in SPELLS_S and not spell:
                spell, until_s, frozen = name, t + SPELLS_S[name], data
        if spell == "stall":
            yield until_s, data
        elif spell == "freeze":
            yield t, frozen
        elif data and not spell:
            yield t, data
