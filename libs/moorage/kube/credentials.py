"""Finds the API server and the credentials for it, and keeps them fresh.

Importing any part of kubernetes-asyncio loads some 800 generated modules, so `connect` imports this module only when
it is called.
"""

import asyncio
import logging
import math
import os
import time
from pathlib import Path

from moorage.kube.kubeconfig import kubeconfig_paths
from moorage.kube.logins import Access, KubeconfigLogin, Login, ServiceAccountLogin
from moorage.kube.tls import context_for
from moorage.model.errors import BadInput, describe

log = logging.getLogger(__name__)

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# In seconds.
REFRESH_PERIOD = 60.0
LOAD_TIMEOUT = 60.0
# A plugin may go on handing out a credential that is about to expire. It is asked ahead of time at most this often.
SHORTEST_PERIOD = 5.0
# Rejections that go on for this long, with no request let in between them, fail the probes.
LASTING = 15.0


class Credentials:
    def __init__(self, source: str, login: Login, access: Access) -> None:
        # Where the credentials came from, for error messages. For example, "kubeconfig FILE".
        self.source = source
        self.namespace, self.lease_namespace = login.namespace, login.lease_namespace
        self.access = access
        self.tls = context_for(access.certificates)
        self._login = login
        self._refreshing: asyncio.Task[None] | None = None
        # Why the last refresh failed, so that the same warning is not repeated.
        self._trouble = ""
        self._first_rejection = self._last_rejection = -math.inf

    @property
    def locked_out(self) -> bool:
        """Whether every request has lately failed on the credentials. A server that stops answering ends that."""
        recent = time.monotonic() - self._last_rejection < LASTING
        return recent and self._last_rejection - self._first_rejection >= LASTING

    def note_accepted(self) -> None:
        self._first_rejection = self._last_rejection = -math.inf

    def note_rejected(self) -> None:
        now = time.monotonic()
        if now - self._last_rejection >= LASTING:
            self._first_rejection = now
        self._last_rejection = now

    async def refresh(self, *, rejected: bool = False) -> None:
        """Loads the credentials again, or keeps the old ones if that fails. Concurrent calls do that once."""
        if self._refreshing is None or self._refreshing.done():
            self._refreshing = asyncio.create_task(self._reload(rejected))
        # A Lease's request may give up sooner than a slow plugin answers. The next request then gets the answer.
        await asyncio.shield(self._refreshing)

    async def keep_fresh(self) -> None:
        try:
            while True:
                await asyncio.sleep(min(REFRESH_PERIOD, max(self.access.renew_at - time.time(), SHORTEST_PERIOD)))
                await self.refresh()
        finally:
            if self._refreshing:
                self._refreshing.cancel()

    async def _reload(self, rejected: bool) -> None:
        try:
            access = await _load(self._login, rejected=rejected)
            # Connections are pooled by context, so a new one also retires those that were opened with the old keys.
            if access.certificates != self.access.certificates:
                self.tls = context_for(access.certificates)
            self.access, self._trouble = access, ""
        except Exception as error:
            if describe(error) != self._trouble:
                log.warning("cannot refresh the token or certificates from %s: %s", self.source, describe(error))
            self._trouble = describe(error)


async def find_credentials(kubeconfig: str | None) -> Credentials:
    """Loads credentials from the given file, else from KUBECONFIG, else from the pod's service account."""
    if paths := kubeconfig_paths(kubeconfig):
        source, advice = f"kubeconfig {os.pathsep.join(map(str, paths))}", ""
    elif os.environ.get("KUBERNETES_SERVICE_HOST"):
        source, advice = f"the service account in {SERVICE_ACCOUNT}", " Mount its token, or pass --kubeconfig FILE"
    else:
        raise BadInput("no cluster to connect to: pass --kubeconfig FILE, set KUBECONFIG, or run in a pod")
    try:
        login = KubeconfigLogin(paths) if paths else ServiceAccountLogin(SERVICE_ACCOUNT)
        return Credentials(source, login, await _load(login, rejected=False))
    except BadInput:
        raise
    # The library checks little, so a wrong auth-provider may raise anything.
    except Exception as error:
        raise BadInput(f"cannot use {source}: {describe(error)}{advice}") from None


async def _load(login: Login, *, rejected: bool) -> Access:
    async with asyncio.timeout(LOAD_TIMEOUT):
        return await login.load(rejected=rejected)
