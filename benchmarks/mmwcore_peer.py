"""Prints mmwcore's CPU seconds from ADC words on standard input to a range-Doppler cube of the shape given.

It is a program of its own because mmwcore needs Python 3.12, and so may need another interpreter.
"""

import sys

import numpy as np
from mmwcore import core, dsp

from benchmarks.harness import race

# Once it has freed a large block, glibc keeps its pages, as in any long-lived process. mmwcore is slower until then.
np.ones(16 << 20, np.uint8)
words = np.frombuffer(sys.stdin.buffer.read(), "<i2").copy()
recipe = core.RangeDopplerPipeline(
    core.ADCDecodeSpec(core.ADCFrameSpec(*map(int, sys.argv[1:]))),
    core.RangeFFTSpec(window=core.FFTWindow.HANN),
    core.DopplerFFTSpec(window=core.FFTWindow.HANN),
)
print(*race({"mmwcore": lambda: dsp.range_doppler(words, recipe)}).values())
