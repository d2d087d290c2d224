"""Compiles the kernel: once for any processor, and on x86-64 once more for AVX2."""

import platform
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from Cython.Build import cythonize
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension

KERNEL = "moorage.placement.kernel"
FOLDER = Path("libs", *KERNEL.split("."))
# Scores must round as Go's do, so no fused multiply-add and no fast math. The other two let branches vectorise.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno"]


def build_kernel(builds: dict[str, list[str]], into: str) -> None:
    """Of each build, the name of its source and its flags. Run it from the root of the project."""
    extensions = [
        Extension(f"{KERNEL}.{name}", [str(FOLDER / f"{name}.pyx")], extra_compile_args=flags)
        for name, flags in builds.items()
    ]
    with TemporaryDirectory() as scratch:
        modules = cythonize(extensions, build_dir=scratch, force=True)  # type: ignore[no-untyped-call]
        arguments = ["build_ext", "--force", "--parallel=2", f"--build-lib={into}", f"--build-temp={scratch}"]
        distribution = Distribution({"ext_modules": modules, "script_args": arguments})
        distribution.parse_command_line()  # type: ignore[no-untyped-call]
        distribution.run_commands()


class KernelHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        builds = {"baseline": FLAGS} | ({"avx2": [*FLAGS, "-mavx2"]} if platform.machine() == "x86_64" else {})
        build_kernel(builds, "libs")
        suffix = sysconfig.get_config_var("EXT_SUFFIX")
        build_data["artifacts"] += [f"/{FOLDER}/{name}{suffix}" for name in builds]
        build_data.update(pure_python=False, infer_tag=True)
