"""Moorage as it is installed, away from this checkout."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
KERNEL = Path("libs/moorage/placement/kernel")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder that a wheel unpacks to. It is built from the sdist, which shows that nothing is missing from that."""
    folder = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", folder, cwd=ROOT)
    shutil.unpack_archive(next(folder.glob("*.tar.gz")), folder / "source", filter="data")
    run(
        sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=next((folder / "source").iterdir())
    )
    shutil.unpack_archive(next(folder.glob("*.whl")), folder / "site", "zip")
    return folder / "site"


def python_with(site, *arguments):
    """Without `site`, so that the checkout's own .pth file is not read."""
    path = f"{site}:{sysconfig.get_path('purelib')}"
    command = [sys.executable, "-S", *map(str, arguments)]
    return subprocess.run(command, env={"PYTHONPATH": path}, cwd=site, capture_output=True, text=True)


@pytest.mark.slow
def test_the_wheel_simulates_the_example_as_the_checkout_does(installed):
    arguments = "-m", "moorage.cli", "simulate", ROOT / "examples/quickstart.yaml"
    assert python_with(installed, *arguments).stdout == run(sys.executable, *arguments)


@pytest.mark.slow
def test_the_version_comes_from_the_installed_metadata(installed, tmp_path):
    site = shutil.copytree(installed, tmp_path / "site")
    [metadata] = site.glob("moorage-*.dist-info/METADATA")
    metadata.write_text(metadata.read_text().replace("\nVersion: ", "\nVersion: 9!", 1))
    assert python_with(site, "-m", "moorage.cli", "--version").stdout.startswith("moorage 9!")


@pytest.mark.slow
def test_a_missing_kernel_is_an_error_that_says_what_to_do(installed, tmp_path):
    site = shutil.copytree(installed, tmp_path / "site", ignore=shutil.ignore_patterns("*.so"))
    done = python_with(site, "-m", "moorage.cli", "simulate", ROOT / "examples/quickstart.yaml")
    assert (done.returncode, done.stdout) == (1, "")
    assert "compiled kernel is missing" in done.stderr


@pytest.mark.slow
def test_the_kernel_cross_compiles_for_arm64(tmp_path):
    source, target = tmp_path / "baseline.c", tmp_path / "baseline.o"
    run(sys.executable, "-m", "cython", ROOT / KERNEL / "baseline.pyx", "-o", source)
    # Debian keeps pyconfig.h apart for each processor. This machine's will do, as both are 64-bit Linux.
    (tmp_path / "aarch64-linux-gnu").symlink_to(Path("/usr/include", sysconfig.get_config_var("MULTIARCH") or ""))
    includes = f"-I{sysconfig.get_path('include')}", f"-I{tmp_path}"
    run(
        sys.executable,
        "-m",
        "ziglang",
        "cc",
        "-target",
        "aarch64-linux-gnu",
        "-O2",
        *includes,
        "-c",
        source,
        "-o",
        target,
    )
    machine = int.from_bytes(target.read_bytes()[18:20], "little")
    assert machine == 183, "the ELF header names AArch64"
