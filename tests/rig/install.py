"""Installs the rig's programs into a cache on first use. `python -m tests.rig.install` does it ahead of time."""

import asyncio
import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from tests.rig.process import run
from tests.rig.truststore import java_trust_options

KUBERNETES = os.environ.get("MOORAGE_RIG_KUBERNETES") or "1.34.3"
ETCD = "3.4"
KAFKA = "4.3.1"
SLF4J = "1.7.36"
JAVA = 17
MAVEN = "3.9"
PROMETHEUS = "2.34"
COMPOSE = "5.5"
HELM = "4.2"
OLDEST_HELM = "3.19"
ZSH = "5"
FISH = "4"
NEWEST_PYTHON = "3.15"

# `pytest --quick` sets this variable. Every server's program comes from `_once`, which then refuses.
QUICK_RUN = "MOORAGE_QUICK_TESTS"

POM = f"""\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>moorage</groupId><artifactId>rig</artifactId><version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>{SLF4J}</version>
    </dependency>
  </dependencies>
</project>
"""


def kubernetes_programs() -> Path:
    """The directory of etcd, kube-apiserver, kube-controller-manager, kube-scheduler and kubectl."""
    specs = [f"kubernetes-server =={KUBERNETES}", f"kubernetes-client =={KUBERNETES}", f"etcd {ETCD}.*"]
    return _once(f"kubernetes-{KUBERNETES}-etcd-{ETCD}", functools.partial(_install_conda, specs)) / "bin"


def prometheus_program() -> Path:
    specs = [f"prometheus {PROMETHEUS}.*"]
    return _once(f"prometheus-{PROMETHEUS}", functools.partial(_install_conda, specs)) / "bin" / "prometheus"


def compose_program() -> Path:
    specs = [f"docker-compose {COMPOSE}.*"]
    return _once(f"docker-compose-{COMPOSE}", functools.partial(_install_conda, specs)) / "bin" / "docker-compose"


def helm_program(version: str = HELM) -> Path:
    specs = [f"kubernetes-helm {version}.*"]
    return _once(f"helm-{version}", functools.partial(_install_conda, specs)) / "bin" / "helm"


def shell_programs() -> Path:
    """The directory of zsh and fish."""
    specs = [f"zsh {ZSH}.*", f"fish {FISH}.*"]
    return _once(f"zsh-{ZSH}-fish-{FISH}", functools.partial(_install_conda, specs)) / "bin"


def newest_python() -> Path:
    # The build is named, because conda-forge also has one without the global interpreter lock.
    specs = [f"python {NEWEST_PYTHON}.* *_cp{NEWEST_PYTHON.replace('.', '')}"]
    return _once(f"python-{NEWEST_PYTHON}", functools.partial(_install_conda, specs)) / "bin" / "python"


def kafka_jars() -> Path:
    return _once(f"kafka-{KAFKA}-slf4j-{SLF4J}", _install_kafka) / "jars"


def java() -> Path:
    return _machine_java() or _conda_java() / "bin" / "java"


def javac() -> Path:
    return java().resolve().with_name("javac")


def _cache() -> Path:
    if chosen := os.environ.get("MOORAGE_RIG_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "moorage-rig"


def _once(name: str, install: Callable[[Path], None]) -> Path:
    if os.environ.get(QUICK_RUN):
        raise RuntimeError(f"a quick run may not use {name}: mark this test with pytest.mark.server")
    # A conda prefix cannot be renamed into place, so a marker written last says that an install is whole.
    target = _cache() / name
    marker = target / ".installed"
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.parent / f"{name}.lock"):
        if not marker.exists():
            print(f"Installing {target}", file=sys.stderr)
            shutil.rmtree(target, ignore_errors=True)
            target.mkdir()
            install(target)
            marker.touch()
    return target


def _install_conda(specs: list[str], prefix: Path) -> None:
    import rattler  # Slow to import, and most runs install nothing.

    async def install() -> None:
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
        with tempfile.TemporaryDirectory(dir=prefix) as downloads:
            await rattler.install(records, prefix, cache_dir=Path(downloads), show_progress=False)

    # On another thread, because the caller may be inside an event loop already.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, install()).result()


@functools.cache
def _machine_java() -> Path | None:
    # One test compiles a plugin for the broker, so a runtime alone will not do.
    if not (found := shutil.which("java")) or not Path(found).resolve().with_name("javac").exists():
        return None
    banner = subprocess.run([found, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(\d+)', banner)
    return Path(found) if version and int(version[1]) >= JAVA else None


def _conda_java() -> Path:
    specs = [f"openjdk {JAVA}.*", f"maven {MAVEN}.*"]
    return _once(f"openjdk-{JAVA}-maven-{MAVEN}", functools.partial(_install_conda, specs))


def _install_kafka(target: Path) -> None:
    pom = target / "pom.xml"
    pom.write_text(POM)
    maven, env = shutil.which("mvn"), {}
    if not (maven and _machine_java()):
        prefix = _conda_java()
        maven = prefix / "bin" / "mvn"
        # conda-forge's Java brings its own trust store, which lacks any private CA that this machine relies on.
        trust = java_trust_options(target / "trust.jks")
        env = {"JAVA_HOME": str(prefix / "lib" / "jvm"), "MAVEN_OPTS": f"{trust} {os.environ.get('MAVEN_OPTS', '')}"}
    run([maven, "-B", "-q", "-f", pom, "dependency:copy-dependencies", f"-DoutputDirectory={target / 'jars'}"], env=env)


if __name__ == "__main__":
    print(kubernetes_programs(), kafka_jars(), java(), prometheus_program(), compose_program(), sep="\n")
    print(helm_program(), helm_program(OLDEST_HELM), shell_programs(), sep="\n")
