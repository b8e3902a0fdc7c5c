import pytest

from noctule.edge import NoctuleError, load_settings
from noctule.edge.config import Settings, write_settings


@pytest.fixture
def saved(tmp_path):
    def save(text, name="node.toml"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


def test_later_files_win_key_by_key_and_then_flags(saved):
    first = saved('[sensor]\nport = "/dev/a"\nbaud = 9600\n[forecast]\nsteps = 8')
    second = saved('\ufeffversion = 1\r\n[sensor]\r\nport = "/dev/b"\r\nrate_hz = 5', "site.toml")
    settings = load_settings([first, second], {"sensor": {"rate_hz": 20, "port": None}})
    assert (settings.sensor.port, settings.sensor.baud, settings.sensor.rate_hz) == ("/dev/b", 9600, 20)
    assert settings.forecast.steps == 8


def test_paths_are_relative_to_their_own_file(saved, tmp_path):
    first = saved('[sensor]\ncfg = "radar.cfg"\n[[more_sensors]]\ncfg = "other.cfg"', "a/node.toml")
    settings = load_settings([first, saved("[sensor]\nbaud = 9600", "b/node.toml")])
    assert [sensor.cfg for sensor in settings.sensors] == [tmp_path / "a/radar.cfg", tmp_path / "a/other.cfg"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[sensor]\nbuad = 9600", "unknown setting 'sensor.buad'; did you mean 'sensor.baud'"),
        ('[[filter.models]]\nkind = "CV"', "'CV' is none of its choices: ca, cs, ct, cta, cv, singer"),
        ("[sensor]\nrate = 10", "did you mean 'sensor.rate_hz'"),
        ("[Tracker]\ncoast_s = 1", "did you mean 'tracker'"),
        ("[trakcer]\ncoast_s = 1", "did you mean 'tracker'"),
        ("baud = 9600", "did you mean 'sensor.baud'"),
        ("[[more_sensors]]\nprot = 1", "did you mean 'more_sensors.port'"),
        ("[link.follow]\ntrack = 1", "did you mean 'link.follow.track_id'"),
        ("[mount]\nzzz = 1", "choose from yaw_deg, pitch_deg"),
        ('[sensor]\nbaud = "fast"', "setting 'sensor.baud': expected `int | null`, got `str`"),
        ("[sensor]\ncfg = 5", "setting 'sensor.cfg'"),
        ("[mount]\nyaw_deg = nan", "setting 'mount.yaw_deg'"),
        ("version = 3\nfuture = 1", "version 3 is unknown"),
        ("[sensor\n", "line 1"),
        ("a = " + "[" * 5000, "node.toml"),
        ("[sensor]".encode("utf-16"), "save it as UTF-8"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_setting_is_named_with_its_file(saved, text, message):
    with pytest.raises(NoctuleError, match=r"node\.toml: ") as error:
        load_settings([saved(text)])
    assert message in str(error.value)


def test_written_settings_load_again(tmp_path):
    write_settings(tmp_path / "out.toml", {"mount": {"yaw_deg": 3.5}, "node": {"name": 'a"\\ = b'}})
    settings = load_settings([tmp_path / "out.toml"])
    assert (settings.mount.yaw_deg, settings.node.name, settings.tracker) == (3.5, 'a"\\ = b', Settings().tracker)


def test_a_bundles_folder_stands_for_its_settings(tmp_path):
    (tmp_path / "settings.toml").write_text('[forecast]\nmodel = "."')
    assert load_settings([tmp_path]).forecast.model.resolve() == tmp_path.resolve()
