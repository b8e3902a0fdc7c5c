from noctule.edge.inference.bundle import Arrays

KERNEL_UNITS: int

class StackedLstm:
    def __init__(self, weights: bytes, inputs: Arrays, outputs: Arrays) -> None: ...
    def __call__(self, rows: int) -> None: ...
