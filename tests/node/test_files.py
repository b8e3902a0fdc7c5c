import pytest

from noctule.edge.core.files import replacing


def test_an_interrupted_write_leaves_the_earlier_file_and_no_draft(tmp_path):
    path = tmp_path / "new" / "site.toml"
    with replacing(path) as file:
        file.write(b"first")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"sec")
        raise KeyboardInterrupt
    assert [(each.name, each.read_bytes()) for each in path.parent.iterdir()] == [("site.toml", b"first")]


def test_an_error_names_the_file_that_was_asked_for(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError) as caught, replacing(tmp_path / "folder"):
        pass
    assert caught.value.filename == str(tmp_path / "folder")
