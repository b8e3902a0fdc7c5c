import os
import sys

import pytest
from support.board import write_wheel

from noctule.export.flashing import building, wheelhouse
from noctule.export.flashing.target import TargetPlatform
from noctule.export.flashing.wheelhouse import choose, gather
from noctule.firmware_bridge.errors import NoctuleError

JETSON, PI = TargetPlatform("aarch64", (3, 10), (2, 35)), TargetPlatform("aarch64", (3, 13), (2, 41))
CONDITIONAL = ['old; python_version < "3.11"', 'paint; sys_platform == "win32"', 'heavy; extra == "export"']


def names(wheels):
    return [path.name.removesuffix(".whl") for path in wheels]


def test_each_board_gets_its_own_wheels(tmp_path):
    for tag in ("cp310-cp310-linux_aarch64", "cp311-abi3-manylinux_2_28_aarch64", "cp311-abi3-manylinux_2_28_x86_64"):
        write_wheel(tmp_path, "noctule", tag=tag, requires=["fast", *CONDITIONAL])
    write_wheel(tmp_path, "old")
    write_wheel(tmp_path, "fast", "1.0", "py3-none-manylinux2014_aarch64")
    write_wheel(tmp_path, "fast", "2.0", "py3-none-manylinux_2_39_aarch64")
    (tmp_path / "notes.txt").touch()
    assert names(choose(tmp_path, JETSON)) == [
        "fast-1.0-py3-none-manylinux2014_aarch64",
        "noctule-1.0-cp310-cp310-linux_aarch64",
        "old-1.0-py3-none-any",
    ]
    assert names(choose(tmp_path, PI)) == [
        "fast-2.0-py3-none-manylinux_2_39_aarch64",
        "noctule-1.0-cp311-abi3-manylinux_2_28_aarch64",
    ]


def test_a_late_limit_overturns_an_early_choice(tmp_path):
    write_wheel(tmp_path, "noctule", requires=["numbers", "Fussy.Library"])
    write_wheel(tmp_path, "fussy_library", requires=["numbers<2"])
    write_wheel(tmp_path, "numbers", "1.9")
    write_wheel(tmp_path, "numbers", "2.0", requires=["absent"])
    assert "numbers-1.9-py3-none-any" in names(choose(tmp_path, PI))


def test_the_second_runtime_is_optional_and_a_dependency_is_not(tmp_path, caplog):
    write_wheel(tmp_path, "noctule", requires=['lite; extra == "tflite"', 'paho; extra == "mqtt"', *CONDITIONAL])
    write_wheel(tmp_path, "paho")
    assert len(choose(tmp_path, PI)) == 2
    assert "going without [tflite]" in caplog.text
    with pytest.raises(NoctuleError, match=r"no wheel of old for aarch64, Python 3\.10"):
        choose(tmp_path, JETSON)


def test_a_cut_wheel_is_named(tmp_path):
    wheel = write_wheel(tmp_path, "noctule")
    wheel.write_bytes(wheel.read_bytes()[:40])
    with pytest.raises(NoctuleError, match="not a whole wheel"):
        choose(tmp_path, PI)


def test_pip_fetches_for_the_board_from_where_the_user_told_it_and_only_once(tmp_path, monkeypatch):
    index, folder = tmp_path / "index", tmp_path / "wheels"
    layout = {"library-1.0.dist-info/WHEEL": "Wheel-Version: 1.0"}
    write_wheel(index, "library", tag="cp310-cp310-manylinux_2_27_aarch64", requires=CONDITIONAL[:1], files=layout)
    write_wheel(index, "old", files={"old-1.0.dist-info/WHEEL": "Wheel-Version: 1.0"})
    write_wheel(folder, "noctule", requires=["library"])
    monkeypatch.setattr(wheelhouse, "build_wheel", lambda *_: None)
    for name, value in {"CONFIG_FILE": os.devnull, "NO_INDEX": "1", "FIND_LINKS": str(index)}.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    assert len(gather(folder, JETSON)) == 3
    monkeypatch.delenv("PIP_FIND_LINKS")
    assert len(gather(folder, JETSON)) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux builds")
def test_a_missing_interpreter_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(NoctuleError, match=r"needs python3\.1\d with its headers"):
        building.build_wheel(JETSON if sys.version_info >= (3, 11) else PI, tmp_path)
