"""Runs a kubeconfig's exec plugin, and keeps its answer while that is good.

The library's own runner tells a plugin nothing of the cluster, and writes each key that it gets to a file.
"""

import asyncio
import math
import os
import time
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from datetime import datetime

import msgspec
from cryptography import x509

from moorage.kube.kubeconfig import Cluster, Exec

# A credential is renewed after this share of the time that it had left when it came.
_RENEW_AFTER = 0.8
# In seconds. While the server rejects every credential, each request asks for another.
_LEAST_INTERVAL = 1.0


class Issued(msgspec.Struct, frozen=True, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None

    def __post_init__(self) -> None:
        if bool(self.client_certificate_data) != bool(self.client_key_data):
            raise ValueError("clientCertificateData and clientKeyData must come together")
        if not self.token and not self.client_key_data:
            raise ValueError("it has neither a token nor a certificate")

    @property
    def expiry(self) -> float:
        times = [self.expiration_timestamp] if self.expiration_timestamp else []
        if self.client_certificate_data:
            times.append(x509.load_pem_x509_certificate(self.client_certificate_data.encode()).not_valid_after_utc)
        return min((each.timestamp() for each in times), default=math.inf)


class _Answer(msgspec.Struct, rename="camel"):
    api_version: str
    status: Issued


class ExecPlugin:
    def __init__(self, settings: Exec) -> None:
        # By the wall clock.
        self.renew_at = math.inf
        self._settings = settings
        self._issued: Issued | None = None
        self._ran_at = -math.inf

    async def issue(self, cluster: Cluster, authority: bytes, *, rejected: bool) -> Issued:
        """Runs the plugin if its last answer is about to expire, or was `rejected`. Raises ValueError if it fails."""
        if self._issued is None or rejected or time.time() >= self.renew_at:
            await asyncio.sleep(max(self._ran_at + _LEAST_INTERVAL - time.monotonic(), 0))
            self._ran_at = time.monotonic()
            issued = self._decode(await self._run(cluster, authority))
            now = time.time()
            self._issued, self.renew_at = issued, now + (issued.expiry - now) * _RENEW_AFTER
        return self._issued

    async def _run(self, cluster: Cluster, authority: bytes) -> bytes:
        settings = self._settings
        interactive = settings.interactive_mode != "Never" and os.isatty(0)
        if settings.interactive_mode == "Always" and not interactive:
            raise ValueError("exec.interactiveMode is Always, but standard input is not a terminal")
        spec: dict[str, object] = {"interactive": interactive}
        if settings.provide_cluster_info:
            spec["cluster"] = _cluster_info(cluster, authority)
        question = msgspec.json.encode({"apiVersion": settings.api_version, "kind": "ExecCredential", "spec": spec})
        variables = {each.name: each.value for each in settings.env} | {"KUBERNETES_EXEC_INFO": question.decode()}
        try:
            process = await asyncio.create_subprocess_exec(
                settings.command,
                *settings.args,
                env=os.environ | variables,
                stdin=None if interactive else DEVNULL,
                stdout=PIPE,
                # A plugin prompts on standard error.
                stderr=None if interactive else PIPE,
            )
        except OSError as error:
            raise ValueError(f"cannot run {settings.command}: {error.strerror}. {settings.install_hint}") from None
        try:
            output, complaint = await process.communicate()
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        if process.returncode:
            said = (complaint or b"").decode(errors="replace")[-1000:]
            raise ValueError(f"{settings.command} returned {process.returncode}. {said}")
        return output

    def _decode(self, output: bytes) -> Issued:
        settings = self._settings
        try:
            answer = msgspec.json.decode(output, type=_Answer)
        except msgspec.DecodeError as error:
            raise ValueError(f"{settings.command} printed no usable ExecCredential: {error}") from None
        if answer.api_version != settings.api_version:
            raise ValueError(f"{settings.command} answered in {answer.api_version}, not {settings.api_version}")
        return answer.status


def _cluster_info(cluster: Cluster, authority: bytes) -> dict[str, object]:
    optional = {
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": authority,
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    given = {key: value for key, value in optional.items() if value}
    return {"server": cluster.server, **given, "config": cluster.exec_config}
