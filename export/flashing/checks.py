"""Tries a new release on the board, in its own environment, before the service gets it.

As root, these imports also leave the compiled modules that the service may not write.
"""

import compileall
import logging
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from noctule.edge.cli.messages import each_message_once
from noctule.edge.inference.bundle import SHIPPED, open_bundle, shipped_bundles
from noctule.edge.inference.model import RuntimeMismatch, load_model, load_variant
from noctule.edge.inference.runtimes import RUNTIMES
from noctule.export.flashing.board.service import explain_failure
from noctule.firmware_bridge.errors import NoctuleError

RUNTIME_TIMEOUT_S = 300


def check_environment() -> None:
    """On some boards a runtime kills the process that imports it, so each is tried in a process of its own."""
    compileall.compile_dir(SHIPPED.parent, quiet=2)
    served: set[str] = set()
    problems = []
    for name, runtime in RUNTIMES.items():
        if not runtime.installed:
            continue
        try:
            served.update(_bundles_served_apart(name))
        except NoctuleError as error:
            problems.append(f"{name} does not work on this board ({error})")
            _hide(runtime.package)
    if unserved := sorted(set(shipped_bundles()) - served):
        raise NoctuleError("; ".join([f"no runtime serves the model {', '.join(unserved)}", *problems]))
    for problem in problems:
        print(f"{problem}; the node will use another")


def check_runtime(name: str) -> None:
    """Prints the shipped bundles that it answers rightly."""
    mismatches = []
    served = set()
    for bundle_name in shipped_bundles():
        bundle = open_bundle(bundle_name)
        for variant in bundle.manifest.variants:
            if variant.format == RUNTIMES[name].format:
                try:
                    load_variant(bundle, variant, name)
                    served.add(bundle_name)
                except RuntimeMismatch as error:
                    mismatches.append(error)
    if mismatches and not served:
        raise mismatches[0]
    print(*served)


def check_settings(path: str) -> None:
    """Builds the stages that the node would build only at its first frame, which a trial may never see."""
    from noctule.edge.config import load_settings
    from noctule.edge.forecasting.forecaster import make_forecaster
    from noctule.edge.link.urls import parse_url
    from noctule.edge.node.check import named_ports
    from noctule.edge.pipeline import Pipeline
    from noctule.edge.tracking.source import RadarSource

    settings = load_settings([Path(path)])
    if settings.inference.provider:
        load_model("elm", settings=settings.inference)
    named_ports(settings)
    pipeline = Pipeline(settings)
    pipeline.check()
    for number, extrinsics in enumerate(pipeline.sensor_extrinsics):
        RadarSource(settings.of_sensor(number), extrinsics)
    make_forecaster(settings.forecast, settings.inference)
    if any(parse_url(url).format == "mavlink" for url in settings.link.urls):
        import_module("noctule.edge.link.telemetry")  # pymavlink takes seconds to compile


def _bundles_served_apart(runtime: str) -> list[str]:
    command = [sys.executable, "-I", "-m", __spec__.name, "runtime", runtime]
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=RUNTIME_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        raise NoctuleError("it hangs") from None
    if result.returncode:
        problem = explain_failure(command, result.returncode, result.stderr)
        raise NoctuleError(problem.removeprefix("noctule: error: ").partition(". ")[0])  # the advice is not for a board
    return result.stdout.split()


def _hide(package: str) -> None:
    """From now on this environment finds no such package, so the node and `noctule verify` pass it over."""
    hook = Path(sysconfig.get_path("purelib"), f"without-{package}.pth")
    hook.write_text(f"import sys; sys.modules[{package!r}] = None\n")


if __name__ == "__main__":
    checks: dict[str, Callable[..., None]] = {
        "environment": check_environment,
        "runtime": check_runtime,
        "settings": check_settings,
    }
    logging.basicConfig(format="%(message)s", stream=sys.stdout)
    try:
        with each_message_once():
            checks[sys.argv[1]](*sys.argv[2:])
    except (NoctuleError, OSError) as failure:
        sys.exit(str(failure))
