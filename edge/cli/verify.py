"""Check model bundles against their reference outputs, on every installed runtime."""

import argparse
from pathlib import Path

from noctule.firmware_bridge.errors import NoctuleError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundles", nargs="*", metavar="BUNDLE", help="a folder or a name (default: all shipped)")
    parser.add_argument("--provider", metavar="NAME", help="ONNX Runtime's execution provider (default: the CPU's)")


def run(args: argparse.Namespace) -> None:
    from noctule.edge.inference.bundle import MANIFEST, open_bundle, shipped_bundles
    from noctule.edge.inference.model import RuntimeMismatch, load_variant
    from noctule.edge.inference.runtimes import RUNTIMES

    installed = {name: runtime for name, runtime in RUNTIMES.items() if runtime.installed}
    failures = []
    sources = [Path(name) if Path(name, MANIFEST).is_file() else name for name in args.bundles]
    sources = sources or list(shipped_bundles())
    width = max(len(str(source)) for source in sources)
    for source in sources:
        bundle = open_bundle(source)
        for name in bundle.manifest.crc32.keys() - {MANIFEST}:
            bundle.read(name)
        pairs = [
            (variant, name)
            for variant in bundle.manifest.variants
            for name, runtime in installed.items()
            if runtime.format == variant.format
        ]
        if not pairs:
            failures.append(f"no installed runtime reads {source}; Noctule's [tflite] extra brings litert")
        for variant, runtime in pairs:
            try:
                verdict = f"ok, deviation {load_variant(bundle, variant, runtime, args.provider)[1]:.1e}"
            except RuntimeMismatch as error:
                verdict = "FAILED"
                failures.append(str(error))
            print(f"{source!s:<{width}}  {variant.precision:<12} {runtime:<15} {verdict}")
    if failures:
        raise NoctuleError("; ".join(failures))
