"""Installs, rolls back and uninstalls on the running board, as root."""

import contextlib
import fcntl
import os
import shutil
import signal
import sys
import venv
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from noctule.export.flashing.board import files, service, sites
from noctule.export.flashing.board.records import InstallState, Release, ReleaseManifest, decode_manifest
from noctule.export.flashing.board.tree import DATA, MANIFEST, Tree
from noctule.firmware_bridge.errors import NoctuleError

CHECKED = "checked"  # the last file that an environment gets
CHECKS = "noctule.export.flashing.checks"


def main() -> None:
    """Arguments: the action, the root of the tree, and the action's own."""
    action, root, *arguments = sys.argv[1:]
    for interruption in (signal.SIGHUP, signal.SIGINT):  # a lost connection must not leave the switch half made
        signal.signal(interruption, signal.SIG_IGN)
    os.umask(0o022)
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    try:
        tree = Tree(Path(root))
        with _exclusive(tree):
            ACTIONS[action](tree, *arguments)
    except (NoctuleError, OSError) as error:
        _log(f"error: {error}")
        sys.exit(1)


def install(tree: Tree, archive: str) -> None:
    try:
        manifest = decode_manifest(Path(archive, MANIFEST).read_text())
        tree.stage(manifest, lambda name: Path(archive, name).read_bytes(), restart=not service.health().running)
    finally:
        shutil.rmtree(archive)
    if tree.pending_release:
        finish(tree)


def finish(tree: Tree) -> None:
    """May be run again after a power cut at any point."""
    manifest, state = tree.manifest, tree.state
    release = manifest.release
    try:
        service.create_user(Path("/", DATA))
        _prepare_environment(tree, manifest)
        service.run("chgrp", "-hR", service.USER, tree.site(release) / sites.CARRIED)
        sites.set_access(tree.site(release), sites.OWNER_AND_GROUP)
        _log("checking the settings and their models")
        _check(tree, release, "settings", tree.site(release) / sites.SETTINGS)
        _run_trial(tree, release, manifest.trial_s, needs_data=manifest.keep_data and service.health().hears_sensor)
    except (NoctuleError, OSError) as error:
        outcome = _fall_back(tree, state.good)
        tree.tidy()  # first, as the disk may be full
        tree.state = replace(tree.state, failure=f"{release.name} failed: {error}")
        raise NoctuleError(f"{release.name} failed: {error}\n{outcome}") from None
    tree.state = InstallState(release, state.previous if release == state.good else state.good)
    tree.tidy()


def roll_back(tree: Tree, trial_s: str) -> None:
    state = tree.state
    if state.previous is None:
        raise NoctuleError("there is no earlier release to go back to")
    try:
        _run_trial(tree, state.previous, float(trial_s), needs_data=False)
    except NoctuleError as error:
        raise NoctuleError(f"{state.previous.name} failed: {error}\n{_fall_back(tree, state.good)}") from None
    tree.state = InstallState(state.previous, state.good)
    tree.tidy()


def uninstall(tree: Tree) -> None:
    service.stop()
    tree.uninstall()
    service.reload()


def _prepare_environment(tree: Tree, manifest: ReleaseManifest) -> None:
    """Needs neither pip nor ensurepip, which Raspberry Pi OS may lack."""
    release = manifest.release
    folder = tree.environment(release)
    if (folder / CHECKED).exists():
        return
    _log("unpacking the wheels")
    venv.create(folder, clear=True, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    wheels = {tree.pending / name: digest for name, digest in manifest.part("pending").items() if name.endswith(".whl")}
    for wheel, digest in wheels.items():
        if files.sha256(wheel.read_bytes()) != digest:
            raise NoctuleError(f"{wheel.name} is not the one that was sent; flash again")
        try:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(packages)
        except zipfile.BadZipFile as error:
            raise NoctuleError(f"{wheel.name}: {error}") from None
    for library in list(packages.glob("*.data/p[ul][ra][et]lib")):  # purelib and platlib; scripts are of no use here
        shutil.copytree(library, packages, copy_function=os.rename, dirs_exist_ok=True)
    _log("checking the shipped models on each runtime")
    _check(tree, release, "environment")
    os.sync()
    (folder / CHECKED).touch()


def _check(tree: Tree, release: Release, *arguments: str | Path) -> None:
    for line in service.run(tree.environment(release) / "bin/python", "-I", "-m", CHECKS, *arguments).splitlines():
        _log(line)


def _run_trial(tree: Tree, release: Release, trial_s: float, *, needs_data: bool) -> None:
    _log(f"starting {release.name}, and watching it for {trial_s:g} s")
    _switch(tree, release)
    service.pass_trial(trial_s, needs_data=needs_data)


def _switch(tree: Tree, release: Release | None) -> None:
    service.stop()  # first, as a running node imports through the link that is about to move
    tree.activate(release)
    os.sync()
    service.reload()
    if release is not None:
        service.start()


def _fall_back(tree: Tree, good: Release | None) -> str:
    if good is None:
        _switch(tree, None)
        return "No release is running, as there was none before."
    if tree.current != good.name or not service.health().running:
        _switch(tree, good)
    return f"The board keeps {good.name}, which is {service.health().state}."


@contextlib.contextmanager
def _exclusive(tree: Tree) -> Iterator[None]:
    tree.home.mkdir(parents=True, exist_ok=True)
    lock = os.open(tree.home, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise NoctuleError("another installation is running on this board; try again when it has ended") from None
    yield
    os.close(lock)


def _log(text: str) -> None:
    with contextlib.suppress(OSError):  # whoever listened may have gone
        os.write(sys.stderr.fileno(), f"board: {text}\n".encode())


ACTIONS: dict[str, Callable[..., None]] = {
    "install": install,
    "finish": finish,
    "rollback": roll_back,
    "uninstall": uninstall,
}
