"""Maps the four source folders into the `noctule` namespace and compiles their Cython kernels."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, find_namespace_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

FOLDERS = ("firmware_bridge", "edge", "calibration", "export")
STAGE = Path("build/pxd")
# One copy of Cython's memoryview code serves all kernels: less to compile, load and keep in memory.
SHARED_RUNTIME = Path("firmware_bridge/_cyutility.c")
CHECKED = bool(os.environ.get("NOCTULE_CHECKED"))
# Python's own flags let signed integers wrap, which slows every indexed loop. `make fuzz` checks that none does.
OPTIMISATION = ["-O3", "-fno-math-errno", "-fno-trapping-math", "-fstrict-overflow", "-fno-wrapv"]
FLAGS = [] if os.name == "nt" else [*OPTIMISATION, "-g" if CHECKED else "-g0"]
PROJECT_FILES = ("setup.py", "pyproject.toml", "MANIFEST.in", "README.md", "LICENSE")
# Set by `noctule wheels` to a tag such as manylinux_2_28_aarch64, for a wheel that runs on other machines.
PLATFORM = os.environ.get("NOCTULE_PLATFORM")
LIMITED_API = bool(PLATFORM) and sys.version_info >= (3, 11)  # which has had buffers since then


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


def kernel(path: Path) -> Extension:
    # Built with NumPy 2's headers, which suit any 64-bit Linux, a kernel runs with NumPy 1 too.
    macros = [("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION"), *[("Py_LIMITED_API", "0x030B0000")] * LIMITED_API]
    return Extension(dotted(path), [str(path)], [np.get_include()], macros, extra_compile_args=FLAGS)


class BuildPy(build_py):
    def run(self) -> None:
        """With these files, an installed Noctule can build its own wheel for a board."""
        super().run()
        folder = Path(self.build_lib, "noctule/export/flashing/project")
        folder.mkdir(parents=True, exist_ok=True)
        for name in PROJECT_FILES:
            shutil.copy(name, folder)


class CrossBuildExt(build_ext):
    """Zig's C compiler comes as a wheel, serves every processor, and links against the glibc that it is told to."""

    def build_extensions(self) -> None:
        _, major, minor, machine = PLATFORM.split("_", 3)
        compiler = [sys.executable, "-m", "ziglang", "cc", "-target", f"{machine}-linux-gnu.{major}.{minor}"]
        self.compiler.set_executables(
            compiler_so=[*compiler, "-fPIC", "-DNDEBUG"], linker_so=[*compiler, "-shared", "-O3", "-s"]
        )
        # The host's Python headers suit any 64-bit Linux, but Debian's look for pyconfig.h under the target's name.
        alias = Path(self.build_temp, "include", f"{machine}-linux-gnu")
        alias.parent.mkdir(parents=True, exist_ok=True)
        alias.unlink(missing_ok=True)
        alias.symlink_to(f"/usr/include/{sysconfig.get_config_var('MULTIARCH')}")
        self.compiler.add_include_dir(str(alias.parent))
        self.compiler.set_library_dirs([])
        super().build_extensions()

    def get_ext_filename(self, fullname: str) -> str:
        return fullname.replace(".", "/") + (".abi3.so" if LIMITED_API else ".so")


stage_declarations()
setup(
    packages=[f"noctule.{name}" for name in find_namespace_packages(include=[f"{folder}*" for folder in FOLDERS])],
    package_dir={f"noctule.{folder}": folder for folder in FOLDERS},
    include_package_data=True,
    exclude_package_data={"": ["*.c"]},
    ext_modules=cythonize(
        [kernel(path) for path in [SHARED_RUNTIME, *find("*.pyx")]],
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
    setup_requires=["ziglang>=0.15"] if PLATFORM else [],
    cmdclass={"build_py": BuildPy, "build_ext": CrossBuildExt if PLATFORM else build_ext},
    options={
        "build_ext": {"parallel": os.cpu_count()},
        "bdist_wheel": {"plat_name": PLATFORM, "py_limited_api": LIMITED_API and "cp311"} if PLATFORM else {},
    },
)
