"""One module uses aiokafka's private parts, and only with the version that it was written for."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from moorage.bus.kafka import aiokafka_internals

ROOT = Path(__file__).parents[2]
INTERNALS = ROOT / "libs/moorage/bus/kafka/aiokafka_internals.py"
PUBLIC_MODULES = {"aiokafka", "aiokafka.admin", "aiokafka.errors"}
# These have an underscore, but are public parts of the standard library.
STANDARD = {"_asdict", "_exit", "_fields", "_make", "_replace"}


def import_with(version, *missing_modules):
    script = f"""
import sys, aiokafka
aiokafka.__version__ = {version!r}
sys.modules.update(dict.fromkeys({missing_modules!r}))
import moorage.bus.kafka
"""
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


@pytest.mark.parametrize("version", ["0.13.0", "0.15.0", "0.140.0"])
def test_another_version_is_refused_before_any_private_module_is_imported(version):
    assert import_with(version, "aiokafka.protocol.fetch").stderr.splitlines()[-1] == (
        f"ImportError: Moorage uses private parts of aiokafka 0.14, but {version} is installed: "
        "run `pip install 'aiokafka==0.14.*'`"
    )


def test_the_versions_that_the_pin_allows_are_accepted():
    major, minor = aiokafka_internals.WRITTEN_FOR.split(".")
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert f"aiokafka[lz4]>={major}.{minor},<{major}.{int(minor) + 1}" in dependencies
    assert import_with(f"{major}.{minor}.7").returncode == 0


def private_uses(source):
    """The numbers of the lines that import, reach into or patch a private part of aiokafka."""
    nodes = list(ast.walk(ast.parse(source)))
    imports = list(_imports(nodes))
    # Only a module that imports one of these can get hold of an object of aiokafka's.
    if not any(path.startswith(("aiokafka", "faust", "moorage.bus.kafka")) for _, _, path in imports):
        return []
    found, names = set(), {}
    for line, name, path in imports:
        if path.partition(".")[0] == "aiokafka":
            names[name] = "aiokafka" if name == "aiokafka" else path
            if not _is_public(path):
                found.add(line)
    for node in nodes:
        match node:
            case ast.Attribute(value=owner, attr=attribute, ctx=context):
                writes = not isinstance(context, ast.Load)
            case ast.Call(func=ast.Name(id="getattr" | "setattr" as call), args=[owner, ast.Constant(attribute), *_]):
                writes = call == "setattr"
            case _:
                continue
        root, dot, rest = ast.unparse(owner).partition(".")
        # A producer's `client` is an AIOKafkaClient, which is as private as a consumer's `_client`.
        hidden = attribute == "client" or (attribute.startswith("_") and not attribute.endswith("__"))
        if hidden and attribute not in STANDARD and (dot or root not in ("self", "cls")):
            found.add(node.lineno)
        if root in names and (writes or _is_private_module(f"{names[root]}{dot}{rest}.{attribute}")):
            found.add(node.lineno)
    return sorted(found)


def _imports(nodes):
    """Yields the line, the name that is bound, and the dotted path of each import."""
    for node in nodes:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            path = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
            yield node.lineno, alias.asname or alias.name.partition(".")[0], path


def _is_public(path):
    module, _, name = path.rpartition(".")
    return path in PUBLIC_MODULES or (
        module in PUBLIC_MODULES and not name.startswith("_") and not _is_private_module(path)
    )


def _is_private_module(path):
    location = Path(aiokafka_internals.aiokafka.__file__).parents[1].joinpath(*path.split("."))
    return path not in PUBLIC_MODULES and (location.is_dir() or location.with_suffix(".py").exists())


def test_no_other_module_uses_a_private_part():
    sources = [path for folder in ("libs", "services") for path in (ROOT / folder).rglob("*.py")]
    uses = {path: lines for path in sources if (lines := private_uses(path.read_text()))}
    assert uses.pop(INTERNALS)
    assert uses == {}, f"move these into {INTERNALS.name}"


@pytest.mark.parametrize(
    "source",
    [
        "from aiokafka.protocol.fetch import FetchRequest",
        "import aiokafka.client",
        "from aiokafka import conn",
        "from aiokafka.admin import config_resource",
        "import aiokafka as kafka; kafka.conn.create_conn()",
        "from aiokafka import AIOKafkaConsumer; AIOKafkaConsumer.seek = None",
        "from aiokafka import errors; setattr(errors, 'for_code', None)",
        "from moorage.bus.kafka import Cluster; admin._send_request(request)",
        "from moorage.bus.kafka import Cluster; getattr(consumer, '_client')",
        "import aiokafka; self._producer.client.close()",
        "import faust; self._consumer._fetcher",
    ],
)
def test_the_rule_finds_each_kind_of_private_use(source):
    assert private_uses(source) == [1]


def test_the_rule_allows_the_public_api():
    assert private_uses("from aiokafka import TopicPartition, errors; self._consumer.seek(errors.KafkaError)") == []
