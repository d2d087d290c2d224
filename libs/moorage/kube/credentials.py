"""Finds the API server and the credentials for it, in kubeconfigs or in the pod's service account.

This is the only module that uses kubernetes-asyncio. Importing any part of that library loads some 800 generated
modules, so `connect` imports this module only when it is called.
"""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
import msgspec
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.client.rest import RESTClientObject
from kubernetes_asyncio.config.incluster_config import InClusterConfigLoader
from kubernetes_asyncio.config.kube_config import ConfigNode, KubeConfigLoader
from yarl import URL

from moorage.model.errors import BadInput, describe

log = logging.getLogger(__name__)

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# In seconds.
REFRESH_PERIOD = 60.0
LOAD_TIMEOUT = 60.0

_Load = Callable[[Configuration], Awaitable[None]]


class Credentials:
    def __init__(
        self, source: str, load: _Load, configuration: Configuration, namespace: str, lease_namespace: str
    ) -> None:
        # Where the credentials came from, for error messages. For example, "kubeconfig FILE".
        self.source = source
        self.configuration = configuration
        # The namespace that kubectl would use by default.
        self.namespace = namespace
        self.lease_namespace = lease_namespace
        self._load = load
        self._refreshing = asyncio.Lock()
        self._refreshes = 0

    @property
    def authorization(self) -> str:
        """The value of the Authorization header. It is empty when a client certificate is used."""
        return str(self.configuration.api_key.get("BearerToken", "")).strip()

    def open_session(self) -> aiohttp.ClientSession:
        """An HTTP session with the cluster's TLS settings, and no limit on its connections."""
        try:
            return RESTClientObject(self.configuration, maxsize=0).pool_manager
        except OSError as error:
            raise BadInput(f"cannot use the certificates of {self.source}: {describe(error)}") from None

    async def refresh(self) -> None:
        """Reads the token again, or runs its plugin if it is about to expire. Concurrent calls do that once."""
        before = self._refreshes
        async with self._refreshing:
            if self._refreshes != before:
                return
            try:
                async with asyncio.timeout(LOAD_TIMEOUT):
                    await self._load(self.configuration)
            except Exception as error:
                log.warning("cannot refresh the token from %s: %s", self.source, describe(error))
            self._refreshes += 1

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(REFRESH_PERIOD)
            await self.refresh()


async def find_credentials(kubeconfig: str | None) -> Credentials:
    """Loads credentials from the given file, else from KUBECONFIG, else from the pod's service account."""
    if paths := _kubeconfigs(kubeconfig):
        return await _from_files(paths)
    if os.environ.get("KUBERNETES_SERVICE_HOST"):
        return await _from_service_account()
    raise BadInput("no cluster to connect to: pass --kubeconfig FILE, set KUBECONFIG, or run in a pod")


def _kubeconfigs(given: str | None) -> list[Path]:
    names = [given] if given else os.environ.get("KUBECONFIG", "").split(os.pathsep)
    paths = [Path(name).expanduser() for name in names if name]
    # As in kubectl, some of a list's files may be missing.
    return [path for path in paths if path.exists()] or paths


async def _from_service_account() -> Credentials:
    source = f"the service account in {SERVICE_ACCOUNT}"
    token, authority = str(SERVICE_ACCOUNT / "token"), str(SERVICE_ACCOUNT / "ca.crt")
    loader = InClusterConfigLoader(token, authority, try_refresh_token=False)

    async def load(configuration: Configuration) -> None:
        loader.load_and_set(configuration)

    try:
        namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
        return Credentials(source, load, await _configure(load), namespace, lease_namespace=namespace)
    except Exception as error:
        raise BadInput(f"cannot use {source}: {describe(error)} Mount its token, or pass --kubeconfig FILE") from None


async def _from_files(paths: list[Path]) -> Credentials:
    source = f"kubeconfig {os.pathsep.join(map(str, paths))}"
    merged = _merge(paths)
    try:
        loader = KubeConfigLoader(ConfigNode("the file", merged), config_base_path=None)
        load, namespace = loader.load_and_set, (loader.current_context or {})["context"].get("namespace")
        configuration = await _configure(load)
        server = URL(str(configuration.host))
    # The loader checks little, so a wrong file or a failed plugin may raise anything.
    except Exception as error:
        raise BadInput(f"cannot use {source}: {describe(error)}") from None
    if server.scheme not in ("http", "https") or not server.host:
        raise BadInput(f"cannot use {source}: the cluster's server must be a URL such as https://HOST:PORT")
    # The proxy is looked up once, because aiohttp's own lookup costs more than the rest of a request.
    if not configuration.proxy and server.host not in ("localhost", "127.0.0.1", "::1"):
        configuration.proxy = None if proxy_bypass(server.host) else getproxies().get(server.scheme)
    return Credentials(source, load, configuration, namespace or "default", lease_namespace="kube-system")


async def _configure(load: _Load) -> Configuration:
    configuration = Configuration(host="")
    configuration.trust_env = False
    # Python 3.13 would refuse cluster CAs that kubectl accepts. The chain and the name are still verified.
    configuration.disable_strict_ssl_verification = True
    async with asyncio.timeout(LOAD_TIMEOUT):
        await load(configuration)
    return configuration


class _Kubeconfig(msgspec.Struct, rename="kebab"):
    current_context: str | None = None
    clusters: list[dict[str, Any]] | None = None
    contexts: list[dict[str, Any]] | None = None
    users: list[dict[str, Any]] | None = None


def _merge(paths: list[Path]) -> dict[str, Any]:
    """The first file to set a value wins, as in kubectl.

    The library's own merger takes the last current-context, and quotes whole entries, tokens included, in its errors.
    """
    files = {str(path): _read(path) for path in paths}
    merged: dict[str, Any] = {
        "current-context": next((file.current_context for file in files.values() if file.current_context), None)
    }
    for section in ("clusters", "contexts", "users"):
        entries: dict[str, ConfigNode] = {}
        for path, file in files.items():
            for entry in getattr(file, section) or ():
                name = str(entry.get("name"))
                entries.setdefault(name, ConfigNode(f"{section}[{name}]", entry, path))
        merged[section] = list(entries.values())
    return merged


def _read(path: Path) -> _Kubeconfig:
    try:
        return msgspec.yaml.decode(path.read_bytes(), type=_Kubeconfig | None) or _Kubeconfig()
    except OSError as error:
        raise BadInput(f"cannot read kubeconfig {path}: {error.strerror}") from None
    except msgspec.DecodeError as error:
        raise BadInput(f"kubeconfig {path} is malformed: {describe(error)}") from None
