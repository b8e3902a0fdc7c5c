"""Reads a file of `torch.export.save` as data.

PyTorch's own loader unpickles parts of such a file, evaluates others as Python, and loads any compiled library in it.
So it is given a copy that holds only raw tensors and a graph of PyTorch's own operators under plain names.
"""

import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import torch

from noctule.edge.inference.bundle import MAX_FILE_BYTES
from noctule.export.formats import quiet, summary
from noctule.firmware_bridge.errors import NoctuleError

GRAPH, SAMPLE_INPUTS = "models/model.json", "data/sample_inputs/model.pt"
_INDEXES = ("data/weights/model_weights_config.json", "data/constants/model_constants_config.json")
_RAW = re.compile(r"archive_format|archive_version|byteorder|\.data/version|data/(weights/weight|constants/tensor)_\d+")
_NAME = re.compile(r"[\w.+-]*", re.ASCII)
_SIZE_TERMS = "Integer|Rational|Add|Mul|Max|Min|(Python)?Mod|(Floor|Ceil)Div|(E|Une)quality|(Strict)?(Less|Greater)Than"
_TEXTS = {  # what the text under each of these keys may be; any other must be a name
    "target": re.compile(
        r"torch\.ops\.aten\.(?!from_file)_?[a-z]\w*\.[a-zA-Z]\w*|torch\.sym_[a-z]+"
        r"|_operator\.(getitem|add|sub|mul|floordiv|truediv|mod|neg|eq|ne|lt|le|gt|ge)"
    ),
    "expr_str": re.compile(rf"(Symbol\('[a-z]+\d+'(, [a-z]+=(True|False))*\)|({_SIZE_TERMS})\(|true|false|[-\d), ])*"),
    "as_string": re.compile(r"[\w .,:<>=()+*/-]*"),
}
_CONTAINERS = (None, "builtins.tuple", "builtins.list", "builtins.dict", "collections.OrderedDict")


def read(path: Path) -> torch.export.ExportedProgram:
    try:
        with zipfile.ZipFile(path) as archive:
            plain = _plain_copy(archive)
        with quiet():
            return torch.export.load(plain)
    except OSError:
        raise
    except _NotDataError as found:
        advice = "name its Python code as FILE.py:NAME, or save it as ONNX"
        raise NoctuleError(f"{path} holds {found}, and loading that could run code; {advice}") from None
    except Exception as error:  # the archive's, JSON's and PyTorch's share no narrower base
        problem = f"not a file of torch.export.save that PyTorch {torch.__version__} reads ({summary(error)})"
        raise NoctuleError(f"{path}: {problem}; save it again with that version") from None


class _NotDataError(Exception):
    """Its text names a part of the file."""


def _plain_copy(archive: zipfile.ZipFile) -> io.BytesIO:
    if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    members = {name.partition("/")[2]: name for name in archive.namelist()}  # all lie in one folder
    if GRAPH not in members:
        raise ValueError("it holds no graph")
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as plain:
        for name, member in members.items():
            if name == GRAPH or name in _INDEXES:
                plain.writestr(f"model/{name}", json.dumps(_checked(json.loads(archive.read(member)))))
            elif _RAW.fullmatch(name):
                plain.writestr(f"model/{name}", archive.read(member))
        plain.writestr(f"model/{SAMPLE_INPUTS}", b"")
    copy.seek(0)
    return copy


def _checked(value: Any, key: str = "") -> Any:
    """Parsed JSON without its annotations and shape guards, and with its tensors on the CPU."""
    if key in ("metadata", "guards_code"):
        return type(value)()
    if key in ("device", "as_device"):
        return {"type": "cpu", "index": None}
    if key == "use_pickle" and value:
        raise _NotDataError("a pickled object")
    if key in ("in_spec", "out_spec") and value:
        _check_container(json.loads(value)[1])
    elif isinstance(value, dict):
        return {_checked(name): _checked(item, name) for name, item in value.items()}
    elif isinstance(value, list):
        return [_checked(item, key) for item in value]
    elif isinstance(value, str) and not _TEXTS.get(key, _NAME).fullmatch(value):
        raise _NotDataError(f"{'the operator' if key == 'target' else 'the text'} {value!r:.80}")
    return value


def _check_container(spec: dict[str, Any]) -> None:
    if spec["type"] not in _CONTAINERS:
        raise _NotDataError(f"an object of the class {spec['type']!r:.80}")
    _checked(json.loads(spec["context"] or "null"))
    for child in spec["children_spec"]:
        _check_container(child)
