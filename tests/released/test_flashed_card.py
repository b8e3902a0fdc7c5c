"""A card that release 0.1.0 flashed. Its secrets were changed with each flash: first, second, third, fourth."""

import itertools
import shutil

import pytest
from released.values import differences, plain
from support.board import (
    flash,
    gives_away,
    holding,
    killed_at,
    next_settings,
    pretend_booted,
    public_bytes,
    regular_files,
    skip_syncs,
    write_wheel,
)

from noctule.export.flashing.board.tree import Tree

WORDS = ("first", "second", "third", "fourth")


@pytest.fixture
def on_card(tmp_path, monkeypatch):
    skip_syncs(monkeypatch)
    write_wheel(tmp_path / "wheels", "noctule", "0.2.0")
    return lambda card, *flags: flash("--root", card, "--python=3.11", "--wheelhouse", tmp_path / "wheels", *flags)


def keys_on(card):
    return [word for word in WORDS if holding(card, f"{word} passphrase") or holding(card, f"{word} password")]


def assert_has_its_site(card, stored, noted, word):
    settings, before = next_settings(card), noted("card")["settings"]
    assert list(differences(before["rssi"]["anchors"], plain(settings.rssi.anchors))) == []
    assert settings.rssi.map.read_bytes() == (stored / "site.map.npz").read_bytes()
    assert all(
        (settings.forecast.model / path.name).read_bytes() == path.read_bytes() for path in stored.glob("tuned/*")
    )
    assert (settings.sensor.port, str(settings.record.path)) == (before["sensor"]["port"], before["record"]["path"])
    assert settings.link.signing_key_file.read_text() == f"{word} passphrase"
    assert settings.link.mqtt.password_file.read_text() == f"{word} password\n"


def assert_tells_nothing(card, released):
    """The release named its folders by digests of the secrets, against which guesses can be tested."""
    names = [path.name for path in (*released.glob("etc/noctule/sites/*"), *released.glob("opt/noctule/releases/*"))]
    seen = public_bytes(card)
    assert [name for name in names if name.encode() in seen] == []
    assert not any(gives_away(card, f"{word} {kind}") for word in WORDS for kind in ("passphrase", "password"))


def test_its_records_are_read(stored, noted, on_card, capsys):
    assert plain(Tree(stored / "card").state) == noted("card")["state"]
    assert on_card(stored / "unbooted", "--status") == 0
    assert "to be finished at the next boot" in capsys.readouterr().out
    assert gives_away(stored / "unbooted", "fourth passphrase")


@pytest.mark.parametrize("flags", [(), ("--link=udpout:127.0.0.1:14552",)])
@pytest.mark.parametrize(("name", "word"), [("card", "third"), ("unbooted", "fourth")])
def test_an_upgrade_keeps_its_site_and_cleans_up(stored, noted, on_card, tmp_path, name, word, flags):
    card = shutil.copytree(stored / name, tmp_path / "card", symlinks=True)
    assert on_card(card, *flags) == 0
    assert_has_its_site(card, stored, noted, word)
    assert next_settings(card).link.urls == (f"udpout:127.0.0.1:{14551 + len(flags)}",)
    assert_tells_nothing(card, stored / name)
    pretend_booted(Tree(card))
    assert Tree(card).current.startswith("0.2.0-")
    assert keys_on(card) == list(dict.fromkeys(["third", word]))
    assert on_card(card, "--rollback") == 0
    assert Tree(card).current.startswith("0.1.0-")
    assert_has_its_site(card, stored, noted, "third")


@pytest.mark.parametrize("action", [(), ("--uninstall",)])
def test_a_killed_upgrade_or_uninstall_is_completed_by_the_next(stored, noted, on_card, tmp_path, action):
    for step in itertools.count(0, 5):
        card = shutil.copytree(stored / "unbooted", tmp_path / f"card{step}", symlinks=True)
        with killed_at(step, card) as refused:
            on_card(card, *action)
        if not action:  # it could boot now
            assert (card / "opt/noctule/current/site/files/link.signing_key_file/signing.key").is_file()
        assert on_card(card, *action) == 0
        assert_tells_nothing(card, stored / "unbooted")
        assert keys_on(card) == ([] if action else ["second", "third", "fourth"])
        if not action:
            assert_has_its_site(card, stored, noted, "fourth")
        if not refused:
            break
    assert step > 15


def test_uninstalling_leaves_its_sites_and_recordings_only(stored, on_card, tmp_path):
    card = shutil.copytree(stored / "unbooted", tmp_path / "card", symlinks=True)
    assert on_card(card, "--uninstall") == 0
    left = [path.relative_to(card) for path in regular_files(card)]
    assert {str(path) for path in left if path.parts[0] != "etc"} == {"var/lib/noctule/recordings/hall.mcap"}
    assert {path.name for path in left if path.parts[0] == "etc"} == {
        "site.map.npz",
        *(path.name for path in stored.glob("tuned/*")),
    }
    assert len(list(card.glob("etc/noctule/sites/*/settings.toml"))) == 4
