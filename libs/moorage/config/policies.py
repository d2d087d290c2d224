"""Finds the policies: those of installed packages, and those of the modules that the Configuration names."""

import importlib
import importlib.util
import logging
import sys
from collections.abc import Iterator
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from moorage.config.fields import Place, decode, quoted
from moorage.manifests import Document
from moorage.model.errors import BadInput
from moorage.model.extension_points import TenantOrder
from moorage.model.policies import Policy, PolicyChoice, Registry

GROUP = "moorage.policies"

_log = logging.getLogger(__name__)


def load_policies(configuration: Document | None) -> Registry:
    try:
        return Registry([*_installed(), *(_named(configuration) if configuration else ())])
    except ValueError as error:
        raise BadInput(str(error)) from None


def check_tenant_order(choice: PolicyChoice | None, registry: Registry, place: Place) -> None:
    try:
        if choice:
            registry.make(choice, TenantOrder)  # type: ignore[type-abstract]
    except ValueError as error:
        raise place.error(str(error)) from None


def _installed() -> Iterator[type[Policy]]:
    for entry in entry_points(group=GROUP):
        try:
            found = _policies_in(entry.load())
        except (Exception, SystemExit) as error:
            # Only the queues that name its policies need stop.
            _log.warning("the policies of %s are not loaded: %s: %s", entry.value, type(error).__name__, error)
        else:
            yield from found


def _named(configuration: Document) -> Iterator[type[Policy]]:
    place, folder = Place(configuration.source) / "policyModules", Path(configuration.file).parent
    for index, name in enumerate(decode(configuration.content.get("policyModules") or (), tuple[str, ...], place)):
        try:
            found = _policies_in(_run(folder / name) if name.endswith(".py") else importlib.import_module(name))
        except (Exception, SystemExit) as error:
            raise (place / index).error(f"cannot load {quoted(name)}: {type(error).__name__}: {error}") from None
        yield from found


def _run(path: Path) -> ModuleType:
    name = str(path.resolve().with_suffix(""))
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec
        assert spec.loader
        # Annotations are resolved through sys.modules.
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _policies_in(loaded: object) -> list[type[Policy]]:
    members = vars(loaded).values() if isinstance(loaded, ModuleType) else [loaded]
    classes = (each for each in members if isinstance(each, type) and not each.__name__.startswith("_"))
    found = [each for each in classes if issubclass(each, Policy) and each is not Policy]
    if not found:
        raise TypeError("it has no subclass of moorage.policies.Policy")
    return found
