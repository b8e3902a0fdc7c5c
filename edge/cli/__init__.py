"""The `noctule` command.

A command is a module with a docstring, `configure(parser)` and `run(args)`. Only the chosen one is imported.
"""

import argparse
import gc
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

from noctule.firmware_bridge.errors import NoctuleError

_OWN = "demo simulate run ground doctor settings decode track score replay check verify bench"
COMMANDS = {name: f"noctule.edge.cli.{name}" for name in _OWN.split()}
HELP_COLUMNS = 80
EXTRAS = {
    "scipy": "calibrate",
    "matplotlib": "calibrate",
    "torch": "export",
    "paho": "mqtt",
    "cryptography": "tak",
    "bleak": "ble",
    "dpkt": "raw",
    "packaging": "flash",
    "tqdm": "export",
    "threadpoolctl": "export",
    "onnx": "export",
    "onnxscript": "export",
    "litert_torch": "export-tflite",
    "ai_edge_quantizer": "export-tflite",
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # To find the terminal's width, argparse would load shutil and three compression libraries.
        super().__init__(formatter_class=partial(argparse.HelpFormatter, width=HELP_COLUMNS), **options)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    # Before NumPy loads. The matrices are tiny, and idle BLAS threads spin on cores that a board needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="noctule: %(message)s")
    logging.getLogger("noctule").setLevel(logging.INFO)
    try:
        with _uncollected():
            parser = make_parser(arguments[0] if arguments else "")
        args = parser.parse_args(arguments or ["--help"])
        status: int | None = args.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        return 141
    except NoctuleError as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        return _fail(f"this needs {error.name}; in Noctule's clone, run: pip install '.[{EXTRAS[error.name]}]'")
    return status or 0


def add_commands(parser: argparse.ArgumentParser, modules: dict[str, str]) -> None:
    """Gives `parser` one subcommand for each module."""
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, module_name in modules.items():
        module = import_module(module_name)
        summary = (module.__doc__ or "").partition("\n")[0]
        subparser = subparsers.add_parser(name, help=summary, description=module.__doc__)
        subparser.set_defaults(run=getattr(module, "run", None))
        module.configure(subparser)


def make_parser(chosen: str) -> argparse.ArgumentParser:
    """With only the chosen command, or with all if there is no such."""
    parser = _Parser(prog="noctule", description="Track and forecast moving things.")
    modules = COMMANDS
    if chosen not in modules:
        from importlib.metadata import entry_points, version  # slow, so the node's own commands skip it

        modules = modules | {entry.name: entry.value for entry in entry_points(group="noctule.commands")}
        parser.add_argument("--version", action="version", version=f"noctule {version('noctule')}")
    add_commands(parser, {chosen: modules[chosen]} if chosen in modules else modules)
    return parser


@contextmanager
def _uncollected() -> Iterator[None]:
    """What is imported within stays for good, so no collection walks it: not now, not in flight, and not at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _fail(message: str) -> int:
    print(f"noctule: error: {message}", file=sys.stderr)
    return 1
