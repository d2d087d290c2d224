"""The few parts of kubernetes-asyncio that Moorage uses, without the rest.

Its packages import some 800 generated modules, which would take a third of every process's start and go unused.
"""

# ruff: noqa: E402, I001

import sys
from importlib.util import find_spec, module_from_spec
from types import ModuleType

__all__ = ["ConfigNode", "Configuration", "InClusterConfigLoader", "KubeConfigLoader", "RESTClientObject"]


def _defer(name: str) -> ModuleType:
    """Makes a package's modules importable, and runs its own code only if something asks for a name that it lacks."""
    if name in sys.modules:
        return sys.modules[name]
    spec = find_spec(name)
    if not (spec and (loader := spec.loader)):
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    package = sys.modules[name] = module_from_spec(spec)

    def load(attribute: str) -> object:
        del vars(package)["__getattr__"]
        loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = load
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, package)
    return package


_defer("kubernetes_asyncio")
_client = _defer("kubernetes_asyncio.client")
_defer("kubernetes_asyncio.client.models")

# In this order, since each asks the package for those before it.
from kubernetes_asyncio.client.configuration import Configuration
from kubernetes_asyncio.client.rest import RESTClientObject
from kubernetes_asyncio.client.api_client import ApiClient

vars(_client).update(ApiClient=ApiClient, Configuration=Configuration)

from kubernetes_asyncio.config.incluster_config import InClusterConfigLoader
from kubernetes_asyncio.config.kube_config import ConfigNode, KubeConfigLoader
