"""A card that is flashed again: what stays, what goes, and what others can see."""

import itertools
import shutil
from pathlib import Path

import pytest
from support.board import (
    flash,
    gives_away,
    holding,
    killed_at,
    next_settings,
    pretend_booted,
    public_bytes,
    skip_syncs,
    snapshot,
    write_wheel,
)

from noctule.edge.inference.bundle import SHIPPED
from noctule.export.flashing.board import sites
from noctule.export.flashing.board.tree import Tree

CARD = Path("card")
SECRETS = ("signing_key_file", "mqtt.password_file", "tls.key_file", "tls.key_password_file", "tls.certificate_file")
LINK = "udpout:127.0.0.1:14551"
SITE = """
sensor = { port = "/dev/ttyUSB0", cfg = "xwr68xx" }
rssi = { map = "hall.npz", anchors.A1.position_m = [1, 2], anchors.A2.position_m = [3, 4] }
forecast = { model = "tuned", steps = 7 }
record.path = "hall.mcap"
"""
JETSON_TAG = "cp311-cp311-linux_aarch64"


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    skip_syncs(monkeypatch)
    CARD.mkdir()
    write_wheel(Path("wheels"), "noctule", requires=["onnxruntime>=1.23", "numpy", 'dpkt; extra == "raw"'])
    for name, version in {"onnxruntime": "1.23", "numpy": "2.2", "dpkt": "1.9"}.items():
        write_wheel(Path("wheels"), name, version)
    shutil.copytree(SHIPPED / "elm", "tuned")
    Path("hall.npz").write_text("a map")
    Path("site.toml").write_text(SITE)


def stage(*arguments, card=CARD):
    return flash("--root", card, "--python=3.11", "--wheelhouse=wheels", *arguments)


def config(text, name="other.toml"):
    Path(name).write_text(text)
    return f"--config={name}"


def secrets(word):
    for key in SECRETS:
        Path(key).write_text(f"{word} secret of {key}")
    return config("\n".join(f'link.{key} = "{key}"' for key in SECRETS), "links.toml")


def assert_has_the_site(card=CARD):
    settings = next_settings(card)
    assert settings.rssi.anchors.keys() == {"A1", "A2"}
    assert settings.rssi.map.read_text() == "a map"
    assert (settings.forecast.model / "model.onnx").read_bytes() == (SHIPPED / "elm/model.onnx").read_bytes()
    assert (settings.forecast.steps, settings.sensor.cfg.name) == (7, "xwr68xx")
    return settings


@pytest.mark.parametrize("booted", [False, True])
@pytest.mark.parametrize(
    ("flag", "changed"),
    [
        (f"--link={LINK}", lambda settings: settings.link.urls == (LINK,)),
        ("--sensor=/dev/ttyACM1", lambda settings: settings.sensor.port == "/dev/ttyACM1"),
        ("--protocol=ti", lambda settings: (settings.sensor.protocol, settings.sensor.port) == ("ti", "/dev/ttyUSB0")),
        ("--record=yard.mcap", lambda settings: settings.record.path.name == "yard.mcap"),
        ("--preset=surveillance", lambda settings: settings.refiner.enabled or settings.filter.range_noise_m),
    ],
)
def test_a_flag_changes_its_own_key_only(flag, changed, booted):
    assert stage("--config=site.toml", secrets("one")) == 0
    if booted:
        pretend_booted(Tree(CARD))
    for name in ("hall.npz", *SECRETS):
        Path(name).unlink()
    assert stage(flag) == 0
    settings = assert_has_the_site()
    assert changed(settings)
    assert settings.link.signing_key_file.read_text() == "one secret of signing_key_file"
    assert Path(f"{settings.link.signing_key_file}.time").resolve() == CARD.resolve() / "var/lib/noctule/signing.time"
    before = snapshot(CARD)
    assert stage(flag) == 0
    assert snapshot(CARD) == before


def test_a_file_replaces_its_own_tables_and_a_bundle_only_names_its_model(caplog):
    stage("--config=site.toml")
    Path("tuned/settings.toml").write_text('forecast.model = "."')
    assert stage("--config=tuned", config("mount.yaw_deg = 5")) == 0
    assert assert_has_the_site().mount.yaw_deg == 5
    assert stage(config("rssi.anchors.A1.position_m = [1, 2]")) == 0
    settings = next_settings(CARD)
    assert (list(settings.rssi.anchors), settings.rssi.map, settings.forecast.steps) == (["A1"], None, 7)
    assert "rssi.map, rssi.anchors.A2 will be unset" in caplog.text
    assert stage("--reset") == 0
    assert next_settings(CARD).forecast.model is None


def test_a_file_that_does_not_ask_for_steering_ends_it():
    assert stage(config('link.follow = { tag = "dog", system_id = 42 }\nmount.yaw_deg = 5')) == 0
    assert stage(f"--link={LINK}") == 0
    assert next_settings(CARD).link.follow.system_id == 42
    assert stage(config("mount.yaw_deg = 5")) == 0
    assert (next_settings(CARD).link.follow, next_settings(CARD).link.urls) == (None, (LINK,))


def test_edits_on_the_board_stay_with_the_files_that_they_name(capsys):
    stage()
    pretend_booted(tree := Tree(CARD))
    site = tree.site(tree.state.good)
    (site / "own.key").write_text("typed on the board")
    (site / "settings.toml").write_text('link.signing_key_file = "own.key"\nrssi.map = "/srv/hall.npz"')
    assert stage(f"--link={LINK}") == 0
    settings = next_settings(CARD)
    assert settings.link.signing_key_file.read_text() == "typed on the board"
    assert settings.rssi.map == Path("/srv/hall.npz")
    with (tree.site(tree.pending_release) / "settings.toml").open("a") as file:
        file.write("[mount]\nyaw = 5")
    assert stage("--sensor=/dev/ttyACM1") == 1
    assert "the board's settings: unknown setting 'mount.yaw'" in capsys.readouterr().err
    assert flash("--root", CARD, "--python=3.11", "--uninstall") == 0
    assert not holding(CARD, "typed on the board")


def test_what_others_can_read_does_not_depend_on_any_secret(monkeypatch):
    seen = []
    for word in ("one", "another"):
        monkeypatch.setattr(sites, "new_name", map("site{}".format, itertools.count()).__next__)
        (card := Path(word)).mkdir()
        assert stage("--config=site.toml", secrets(word), card=card) == 0
        staged = public_bytes(card)
        pretend_booted(Tree(card))
        assert stage(f"--link={LINK}", card=card) == 0
        seen.append(sorted((staged + public_bytes(card)).split()))
        assert not any(path.stat().st_mode & 0o077 for path in holding(card, "secret of"))
    assert seen[0] == seen[1]


def test_only_two_releases_keep_their_secrets_and_none_after_uninstalling():
    for word in ("first", "second", "third"):
        flag = secrets(word)
        shutil.copy("signing_key_file", "tuned/copy")
        assert stage("--config=site.toml", flag) == 0
        pretend_booted(Tree(CARD))
    assert stage(secrets("fourth")) == stage(secrets("fifth")) == 0  # the fourth never runs
    words = ("first", "second", "third", "fourth", "fifth")
    assert [word for word in words if holding(CARD, f"{word} secret")] == ["second", "third", "fifth"]
    assert flash("--root", CARD, "--python=3.11", "--rollback") == 0
    assert next_settings(CARD).link.mqtt.password_file.read_text().startswith("second")
    assert not holding(CARD, "fifth secret")
    assert flash("--root", CARD, "--python=3.11", "--uninstall") == 0
    assert not any(holding(CARD, f"{word} secret") for word in words)
    assert len(holding(CARD, "a map")) == 5


@pytest.mark.parametrize("earlier", ["nothing", "pending"])
def test_a_flash_that_is_killed_anywhere_is_completed_by_the_next(earlier):
    Path("key").write_text("old secret")
    keyed = config('link.signing_key_file = "key"\nrssi.map = "hall.npz"')
    if earlier == "pending":
        assert stage(keyed) == 0
        keyed = config('link.signing_key_file = "key"')
    Path("key").write_text("new secret")
    for step in itertools.count():
        card = shutil.copytree(CARD, Path(f"card{step}").absolute(), symlinks=True)
        with killed_at(step, card) as refused:
            stage(keyed, card=card)
        assert not gives_away(card, "new secret")
        assert stage(keyed, card=card) == 0
        unit = card / "etc/systemd/system/multi-user.target.wants/noctule-install.service"
        assert "installer.pyz finish" in unit.read_text()
        assert {path.name for path in Tree(card).pending.iterdir()} == {
            "order.json",
            *Tree(card).manifest.part("pending"),
        }
        assert next_settings(card).rssi.map.read_text() == "a map"
        assert [path.resolve() for path in holding(card / "etc", " secret")] == [
            next_settings(card).link.signing_key_file.resolve()
        ]
        assert not list(card.rglob(".*"))
        if not refused:
            break
    assert step > 15


def pending_wheels():
    return sorted(path.name.split("-py3")[0].split("-cp3")[0] for path in Tree(CARD).pending.glob("*.whl"))


def test_extras_stay_until_a_reset():
    assert stage("--extra=raw") == stage(f"--link={LINK}") == 0
    assert "dpkt-1.9" in pending_wheels()
    assert stage("--reset") == 0
    assert "dpkt-1.9" not in pending_wheels()


def test_a_provider_needs_a_wheel_that_has_it(capsys):
    library = {"onnxruntime/capi/libonnxruntime_providers_cuda.so": ""}
    own = write_wheel(Path("own"), "onnxruntime_gpu", "1.20", JETSON_TAG, ["dpkt"], library)
    wheels = ["--wheel", own, "--wheel", write_wheel(Path("own"), "numpy", "1.26")]
    assert stage(config('inference.provider = "CUDAExecutionProvider"')) == 1
    assert "onnxruntime-1.23-py3-none-any.whl) is built without CUDAExecutionProvider" in capsys.readouterr().err
    assert stage(config('inference.provider = "TensorrtExecutionProvider"'), *wheels) == 1
    assert snapshot(CARD) == {}
    assert stage(config('inference.provider = "CUDAExecutionProvider"'), *wheels) == 0
    assert pending_wheels() == ["dpkt-1.9", "noctule-1.0", "numpy-1.26", "onnxruntime_gpu-1.20"]
    assert stage() == stage(f"--link={LINK}") == 1  # which would bring the CPU's build back


def test_a_wheel_for_another_board_is_refused(capsys):
    assert stage("--wheel", write_wheel(Path("own"), "onnxruntime_gpu", tag="cp310-cp310-linux_aarch64")) == 1
    assert "no wheel for aarch64, Python 3.11" in capsys.readouterr().err
