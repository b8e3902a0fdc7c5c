"""Maps the four source folders into the `noctule` namespace and compiles their Cython kernels."""

import os
import shutil
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

FOLDERS = ("firmware_bridge", "edge", "calibration", "export")
STAGE = Path("build/pxd")
# One copy of Cython's memoryview code serves all kernels: less to compile, load and keep in memory.
SHARED_RUNTIME = Path("firmware_bridge/_cyutility.c")
CHECKED = bool(os.environ.get("NOCTULE_CHECKED"))
FLAGS = [] if os.name == "nt" else ["-O3", "-fno-math-errno", "-fno-trapping-math", "-g" if CHECKED else "-g0"]


def find(pattern: str) -> list[Path]:
    return sorted(path for folder in FOLDERS for path in Path(folder).rglob(pattern))


def dotted(path: Path) -> str:
    return ".".join(("noctule", *path.with_suffix("").parts))


def stage_declarations() -> None:
    """Cython ignores `package_dir`, so it gets the .pxd files under their installed names."""
    for path in find("*.pxd") + find("__init__.py"):
        staged = STAGE / "noctule" / path
        staged.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, staged)


stage_declarations()
setup(
    packages=[dotted(path.parent) for path in find("__init__.py")],
    package_dir={f"noctule.{folder}": folder for folder in FOLDERS},
    include_package_data=True,
    exclude_package_data={"": ["*.c", "*.pyx"]},
    ext_modules=cythonize(
        [Extension(dotted(path), [str(path)], extra_compile_args=FLAGS) for path in [SHARED_RUNTIME, *find("*.pyx")]],
        build_dir="build/cython-checked" if CHECKED else "build/cython",
        include_path=[str(STAGE)],
        shared_utility_qualified_name=dotted(SHARED_RUNTIME),
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
