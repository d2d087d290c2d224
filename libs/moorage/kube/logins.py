"""The two places that credentials come from: kubeconfigs, and the pod's service account.

This is the only module that uses kubernetes-asyncio, which fetches tokens for both. Certificates do not go through it,
because it would load them only once, and leave their keys in temporary files.
"""

import logging
import math
import os
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config.incluster_config import InClusterConfigLoader
from kubernetes_asyncio.config.kube_config import KubeConfigLoader
from yarl import URL

from moorage.kube.exec_plugin import ExecPlugin
from moorage.kube.kubeconfig import CONTEXT_VARIABLE, Chosen, User, choose
from moorage.kube.oidc import OidcTokens
from moorage.kube.proxies import proxy_for
from moorage.kube.tls import Certificates, read_pem

log = logging.getLogger(__name__)


class Access(NamedTuple):
    """All that a request needs to reach the server and be let in."""

    server: str
    headers: tuple[tuple[str, str], ...]
    certificates: Certificates
    server_name: str | None = None
    proxy: URL | None = None
    # When to load it again at the latest, by the wall clock.
    renew_at: float = math.inf


class Login(Protocol):
    # The namespace that kubectl would use by default.
    namespace: str
    lease_namespace: str

    async def load(self, *, rejected: bool) -> Access:
        """Reads every file again. `rejected` says that the server answered the last credentials with 401."""


class ServiceAccountLogin(Login):
    def __init__(self, folder: Path) -> None:
        self.namespace = self.lease_namespace = (folder / "namespace").read_text().strip()
        self._authority = folder / "ca.crt"
        self._loader = InClusterConfigLoader(str(folder / "token"), str(self._authority), try_refresh_token=False)

    async def load(self, *, rejected: bool) -> Access:
        self._loader.load_and_set(configuration := Configuration(host=""))
        headers = _authorization_header(configuration.api_key["BearerToken"])
        return Access(str(configuration.host), headers, Certificates(self._authority.read_bytes()))


class KubeconfigLogin(Login):
    """Keeps to the context and the server that it began with, whatever `kubectl config use-context` does later."""

    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths
        self._first = chosen = choose(paths, os.environ.get(CONTEXT_VARIABLE, ""))
        for warning in chosen.warnings:
            log.warning("kubeconfig: %s", warning)
        self.namespace, self.lease_namespace = chosen.namespace or "default", "kube-system"
        self._use(chosen)

    def _use(self, chosen: Chosen) -> None:
        """These keep the tokens that they fetch, so they are replaced only when the user is."""
        self._tokens = _token_loader(chosen)
        self._plugin = ExecPlugin(chosen.user.plugin) if chosen.user.plugin else None
        self._oidc = OidcTokens(chosen.user.oidc) if chosen.user.oidc else None
        self._user = chosen.user

    async def load(self, *, rejected: bool) -> Access:
        chosen = choose(self._paths, self._first.name)
        cluster, user = chosen.cluster, chosen.user
        if cluster.server != self._first.cluster.server:
            raise ValueError(f"the context {chosen.name} now has another server, which takes a restart")
        if user != self._user:
            self._use(chosen)
        proxy = proxy_for(URL(cluster.server), cluster.proxy_url)
        authority = read_pem("certificate-authority", cluster.certificate_authority_data, cluster.certificate_authority)
        if self._plugin:
            issued = await self._plugin.issue(cluster, authority, rejected=rejected)
            authorization = issued.token and f"Bearer {issued.token}"
            certificate, key = issued.client_certificate_data.encode(), issued.client_key_data.encode()
        else:
            authorization = await self._authorization()
            certificate = read_pem("client-certificate", user.client_certificate_data, user.client_certificate)
            # The certificate's file may hold the key too.
            key = read_pem("client-key", user.client_key_data, user.client_key) or certificate
        return Access(
            cluster.server.rstrip("/"),
            (*_authorization_header(authorization), *user.impersonation_headers()),
            Certificates(authority, certificate, key, verify=not cluster.insecure_skip_tls_verify),
            cluster.tls_server_name or None,
            proxy,
            self._plugin.renew_at if self._plugin else math.inf,
        )

    async def _authorization(self) -> str:
        if self._oidc:
            return f"Bearer {await self._oidc.id_token()}"
        await self._tokens.load_and_set(configuration := Configuration(host=""))
        return str(configuration.api_key.get("BearerToken", ""))


def _authorization_header(value: str) -> tuple[tuple[str, str], ...]:
    if not (value := value.strip()).isprintable():
        raise ValueError("the token must be one line of text")
    return (("Authorization", value),) if value else ()


def _token_loader(chosen: Chosen) -> KubeConfigLoader:
    """The library's loader, on a kubeconfig that has nothing but the user's token, password or auth-provider."""
    return KubeConfigLoader(
        {
            "current-context": "only",
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
            "clusters": [{"name": "only", "cluster": {"server": chosen.cluster.server}}],
            "users": [{"name": "only", "user": _token_fields(chosen.user)}],
        }
    )


def _token_fields(user: User) -> dict[str, Any]:
    # As in kubectl, the file wins over a token beside it, since only the file can be rotated.
    if user.token_file and (not user.token or Path(user.token_file).exists()):
        return {"tokenFile": user.token_file}
    if user.token:
        return {"token": user.token}
    if provider := user.auth_provider:
        # The library adds the token that it fetches to this mapping, so it gets a copy.
        return {"auth-provider": {"name": provider.name, "config": dict(provider.config)}}
    return {"username": user.username, "password": user.password} if user.username else {}
