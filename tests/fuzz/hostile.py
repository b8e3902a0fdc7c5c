"""Sound inputs, spoilt at random."""

import math
import random
import re
from dataclasses import fields, replace

import msgspec
import numpy as np
from msgspec import inspect

EXTREMES = (
    0.0,
    -0.0,
    1.0,
    -1.0,
    5e-324,
    1e-300,
    1e-30,
    1e-9,
    1e5,
    1e9,
    2.0**31,
    2.0**32,
    2.0**63,
    3e38,
    1e150,
    1.7e308,
)
NUMBERS = (*EXTREMES, *(-each for each in EXTREMES), *(math.nan, math.inf, -math.inf) * 3)
WORDS = (
    *(repr(number).encode() for number in NUMBERS),
    *b"0 -1 2 255 65536 4294967295 1e999 0x10 1_0 1,5 null true NaN [] {} [[1]] ~x 2020-02-30 24:00:60".split(),
    *(b"", b'"', b'""', b"\0", b"\n", b"\xff", b"\xef\xbb\xbf", "²٣".encode(), b'"\\ud800"', b'"\\u0000"'),
    *(b"9" * 30, b"9" * 400, b"9" * 5000, b"[" * 3000, b"0001-01-01T00:00:00+23:59", b"9999-12-31T23:59:59Z"),
)
FIELDS = (b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"\0\0\x80\x7f", b"\xff\xff\x7f\x7f")
DTYPES = ("f2", "f4", ">f8", "g", "i1", "u2", "i8", "c8", "?", "O", "U8")
LARGEST_COUNT = 3000  # of particles, samples and the like, so that a case stays short


class Hostile(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.numpy = np.random.default_rng(seed)
        self.malice = self.choice((0.005, 0.03, 0.2))  # a rare blow finds a settled filter

    def chance(self, probability=None):
        return self.random() < (self.malice if probability is None else probability)

    def number(self, usual):
        if not self.chance():
            return usual
        return self.choice((self.choice(NUMBERS), usual * 10 ** self.uniform(-12, 12), -usual))

    def values(self, usual):
        """The same shape and type, with other numbers."""
        array = np.array(usual, complex if np.iscomplexobj(usual) else float)
        if array.size and self.chance():
            where = self.numpy.random(array.shape) < self.choice((1 / array.size, 0.3, 1))
            array[where] = self.choice(
                (self.choice(NUMBERS), array[where] * 10 ** self.uniform(-30, 30), array.flat[0])
            )
        return array

    def array(self, usual):
        """Anything that a caller might pass for an array."""
        array = self.values(usual)
        if not self.chance():
            return array
        axis = self.randrange(array.ndim)
        forms = (
            lambda: array.astype(self.choice(DTYPES)),
            lambda: np.asfortranarray(array),
            lambda: np.flip(array, axis),
            lambda: np.broadcast_to(array.ravel()[:1].sum(), array.shape),
            lambda: np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape),
            lambda: array.take(range(self.randrange(array.shape[axis] + 1)), axis),
            lambda: array.repeat(self.choice((2, 40)), axis),
            lambda: np.expand_dims(array, axis),
            lambda: array.sum(axis),
            lambda: array.tolist(),
            lambda: self.choice((None, "text", [], [[1.0], [1.0, 2.0]])),
        )
        return self.choice(forms)()

    def frame(self, usual):
        """Any dataclass, with other numbers in its fields."""
        spoilers = {float: self.number, np.ndarray: self.values, tuple: lambda old: tuple(self.values(old).tolist())}
        olds = {each.name: getattr(usual, each.name) for each in fields(usual)}
        return replace(
            usual,
            **{
                name: spoil(old)
                for name, old in olds.items()
                for kind, spoil in spoilers.items()
                if isinstance(old, kind)
            },
        )

    def times(self, period_s, *, steady=False):
        """They repeat and jump. Unless `steady`, as a node's clock is, they also run backwards or are not finite."""
        t = self.choice((0.0, 0.0, 1e7) if steady else (0.0, 0.0, -1e3, 1.8e9))
        while True:
            step_s = self.choice((0.0, 10 ** self.uniform(-9, 7))) if self.chance() else period_s
            t += -step_s if not steady and self.chance(self.malice / 2) else step_s
            yield t if steady or self.chance(0.8) else self.number(t)

    def data(self, usual):
        data = bytearray(usual)
        for _ in range(self.choice((1, 1, 2, 8))):
            at, other = self.randrange(len(data) + 1), self.randrange(len(data) + 1)
            at = self.choice((at, at, at % 128))  # headers come first
            size = self.choice((1, 1, 2, 4, self.randrange(64)))
            edits = (
                (size, self.randbytes(size)),
                (size, self.choice(FIELDS)[-size:].ljust(size, b"\0")),
                (1, bytes([self.randrange(16)])),
                (self.choice((size, len(data))), b""),
                (0, self.choice((self.randbytes(size), data[other : other + 8 * size]))),
            )
            replaced, new = self.choice(edits)
            data[at : at + replaced] = new
        return bytes(data)

    def text(self, usual):
        """Swaps whole words and numbers, so that the rest still parses."""
        pieces = re.split(rb"([-+\w.]+)", usual)
        for _ in range(self.choice((1, 1, 2, 6)) if len(pieces) > 1 else 0):
            places = [self.randrange(1, len(pieces), 2) for _ in range(3)]
            at = next((each for each in places if pieces[each][-1:].isdigit()), places[0])
            pieces[at] = self.choice(WORDS if self.chance(0.8) else pieces)
        return self.data(b"".join(pieces)) if self.chance(0.2) else b"".join(pieces)

    def table(self, section, *, extreme=False):
        """Values for a few keys of a settings class: within 30 times the defaults or, if `extreme`, at any limit."""
        return self._setting(inspect.type_info(section), None, extreme)

    def _setting(self, kind, default, extreme):
        match kind:
            case inspect.StructType():
                chosen = (each for each in kind.fields if each.required or self.chance(0.25))
                table = {each.name: self._setting(each.type, each.default, extreme) for each in chosen}
                return {name: value for name, value in table.items() if value is not None}
            case inspect.UnionType():
                return self._setting(kind.types[0], default, extreme)
            case inspect.TupleType():
                return [self._setting(each, None, extreme) for each in kind.item_types]
            case inspect.VarTupleType():
                items = (self._setting(kind.item_type, None, extreme) for _ in range(self.randint(1, 4)))
                return [each for each in items if each is not None]
            case inspect.LiteralType():
                return self.choice(kind.values)
            case inspect.BoolType():
                return self.chance(0.5)
            case inspect.IntType() | inspect.FloatType():
                usual = default if default and default is not msgspec.NODEFAULT else 1
                value = self.choice(EXTREMES) if extreme and self.chance(0.5) else usual * 30 ** self.uniform(-1, 1)
                value = min(max(value, kind.ge or 0), math.inf if kind.le is None else kind.le)
                return int(min(value, LARGEST_COUNT)) if isinstance(kind, inspect.IntType) else value
        return None  # paths, ports and addresses stay as they are
