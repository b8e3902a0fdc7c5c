import shutil
import struct
import subprocess

import pytest
from support.board import Board, flash, needs_sshd, pretend_booted, snapshot, wrap_checkout, write_wheel

from noctule.export.flashing.board.tree import Tree
from noctule.export.flashing.card import Card
from noctule.export.flashing.target import TargetPlatform


def make_card(root, python="3.11", machine=183, glibc="2.36-9+rpt2"):
    (root / "usr/bin").mkdir(parents=True)
    (root / f"usr/bin/python{python}").write_bytes(b"\x7fELF".ljust(18) + struct.pack("<H", machine))
    (root / "usr/bin/python3").symlink_to(f"/usr/bin/python{python}")
    (root / "var/lib/dpkg").mkdir(parents=True)
    packages = f"Package: libc6-dev\nVersion: 9.9\n\nPackage: libc6\nArchitecture: arm64\nVersion: {glibc}\n"
    (root / "var/lib/dpkg/status").write_text(packages)
    return root


@pytest.fixture
def card(tmp_path):
    return make_card(tmp_path / "card")


@pytest.fixture
def stage(tmp_path, card):
    write_wheel(tmp_path / "wheels", "noctule", tag="cp311-abi3-manylinux_2_28_aarch64")
    return lambda *arguments: flash("--root", card, "--wheelhouse", tmp_path / "wheels", *arguments)


def test_the_system_on_a_card_is_recognised(tmp_path):
    assert Card(make_card(tmp_path, "3.10", glibc="2.35-0ubuntu3")).inventory().target == TargetPlatform(
        "aarch64", (3, 10), (2, 35)
    )


@pytest.mark.parametrize(
    ("system", "message"),
    [({"machine": 40}, "needs a 64-bit one"), ({"python": "3.8"}, "has Python 3.8"), (None, "boot")],
)
def test_an_unsuitable_card_is_refused_untouched(tmp_path, capsys, system, message):
    before = snapshot(make_card(tmp_path, **system) if system else tmp_path)
    assert flash("--root", tmp_path, "--wheelhouse", tmp_path) == 1
    assert message in capsys.readouterr().err
    assert snapshot(tmp_path) == before


def test_staging_stays_inside_and_twice_changes_nothing(tmp_path, card, stage):
    def outside():
        return {path: found for path, found in snapshot(tmp_path).items() if not path.is_relative_to(card)}

    before = outside()
    assert stage("--sensor=/dev/ttyUSB0") == 0
    assert outside() == before
    staged = snapshot(card)
    links = [path for path in staged if path.is_symlink() and path.name != "python3"]
    assert len(links) == 3
    assert all(not link.readlink().is_absolute() and link.resolve().is_relative_to(card) for link in links)
    assert not any(
        str(tmp_path).encode() in path.read_bytes() for path in staged if path.is_file() and path not in links
    )
    assert stage("--sensor=/dev/ttyUSB0") == stage() == 0
    assert snapshot(card) == staged


@pytest.mark.parametrize("folder", ["opt", "etc", "etc/noctule", "opt/noctule/releases", "etc/systemd/system"])
def test_a_link_out_of_the_card_is_not_followed(tmp_path, card, stage, capsys, folder):
    (tmp_path / "host").mkdir()
    (card / folder).parent.mkdir(parents=True, exist_ok=True)
    (card / folder).symlink_to(tmp_path / "host")
    assert stage() == 1
    assert "outside" in capsys.readouterr().err
    assert snapshot(tmp_path / "host") == {}


def test_a_unit_and_a_command_of_the_users_own_are_left_alone(card, stage, capsys):
    own = [card / "etc/systemd/system/noctule.service", card / "usr/local/bin/noctule"]
    for path in own:
        path.parent.mkdir(parents=True)
        path.write_text("mine")
    assert stage() == 1
    assert "move it away" in capsys.readouterr().err
    assert flash("--root", card, "--uninstall") == 0
    assert [path.read_text() for path in own] == ["mine", "mine"]


def test_settings_edited_on_the_board_are_never_lost(card, stage):
    stage("--sensor=/dev/ttyUSB0")
    pretend_booted(tree := Tree(card))
    (tree.home / "current/site/settings.toml").write_text("# edited")
    assert stage() == 0
    assert not tree.pending.exists()
    assert stage("--sensor=/dev/ttyUSB0") == 0
    assert "ttyUSB0" in (tree.site(tree.pending_release) / "settings.toml").read_text()
    assert (tree.site(tree.state.good) / "settings.toml").read_text() == "# edited"


def test_two_releases_and_all_sites_are_kept_and_a_card_rolls_back(card, stage):
    tree = Tree(card)
    for number in range(3):
        stage(f"--sensor=/dev/ttyUSB{number}")
        pretend_booted(tree)
    assert (len(list(card.glob("opt/noctule/releases/*"))), len(list(card.glob("etc/noctule/sites/*")))) == (2, 3)
    assert flash("--root", card, "--rollback") == 0
    assert "ttyUSB1" in (tree.home / "current/site/settings.toml").read_text()


def test_a_damaged_record_is_named_and_can_be_uninstalled(card, stage, capsys):
    stage()
    (card / "opt/noctule/state.json").write_text("")
    assert flash("--root", card, "--status") == 1
    assert "damaged" in capsys.readouterr().err
    assert flash("--root", card, "--uninstall") == 0


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze, from the package systemd")
def test_systemd_accepts_the_units(card, stage):
    stage(f"--prefix={card}")
    units, tree = card / "etc/systemd/system", Tree(card)
    tree.activate(tree.manifest.release)
    (card / "usr/bin/python3").unlink()
    (card / "usr/bin/python3").symlink_to("/bin/sh")  # a program must be there

    def analyse(*arguments):
        return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)

    verdict = analyse("verify", "--recursive-errors=no", units / "noctule.service", units / "noctule-install.service")
    assert (verdict.returncode, verdict.stderr) == (0, "")
    assert analyse("security", "--offline=true", "--threshold=25", units / "noctule.service").returncode == 0


@needs_sshd
def test_the_first_boot_finishes_even_after_a_power_cut_and_uninstalling_keeps_the_users_files(tmp_path):
    with Board(tmp_path).serving() as board:
        wheelhouse = wrap_checkout(tmp_path / "wheels").parent
        settings = [f"--sensor={tmp_path / 'absent'}", "--trial=1"]
        assert flash("--root", board.root, f"--prefix={board.root}", "--wheelhouse", wheelhouse, *settings) == 0
        unit = board.root / "etc/systemd/system/multi-user.target.wants/noctule-install.service"
        (boot,) = [line[len("ExecStart=") :] for line in unit.read_text().splitlines() if line.startswith("ExecStart=")]
        assert boot.endswith(f" {board.root}/")

        (tmp_path / "bin/udevadm").write_text("#!/bin/sh\nkill -KILL $PPID")  # just after the switch
        assert board.shell(boot).returncode != 0
        assert board.tree.current
        assert board.tree.state.good is None
        (tmp_path / "bin/udevadm").write_text("#!/bin/sh")
        board.shell(boot, check=True)
        assert (board.tree.state.good.name, board.health.state) == (board.tree.current, "active")
        assert not unit.is_symlink()

        site = board.tree.site(board.tree.state.good)
        (recording := board.root / "var/lib/noctule/recordings/flight.mcap").write_text("precious")
        assert board.flash("--uninstall") == 0
        assert board.health.state == "inactive"
        left = {path for path in snapshot(board.root) if not path.is_dir() and "python3" not in path.name}
        assert left == {recording, site / "settings.toml"}
