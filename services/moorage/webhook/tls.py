"""The certificate that the webhook makes for itself, in a Secret that all replicas share."""

import logging
import ssl
import time
from base64 import b64encode
from datetime import UTC, datetime, timedelta

import msgspec

from moorage.config.webhook import WebhookSettings
from moorage.kube.objects import Objects
from moorage.model.duration import parse_duration
from moorage.model.errors import Unavailable
from moorage.model.meta import Json
from moorage.runtime.tls import Tls
from moorage.webhook.certificates import Keyring

logger = logging.getLogger(__name__)

# Seconds between looks at the Secret and the registrations.
_PERIOD = 2.0
_REGISTRATIONS = ("mutatingwebhookconfigurations", "validatingwebhookconfigurations")


class SharedSecret:
    """Any replica may take the next step. Every write is conditional, and one that loses a race reads again."""

    def __init__(self, settings: WebhookSettings, tls: Tls, objects: Objects) -> None:
        lifetime = parse_duration(settings.certificate_lifetime)
        self.period = min(_PERIOD, lifetime / 50)
        self._lifetime = timedelta(seconds=lifetime)
        self._service, self._namespace = settings.service_name, settings.namespace
        self._secret = f"{settings.service_name}-tls"
        self._tls = tls
        self._objects = objects
        # The bundle that both registrations were last seen with, and since when.
        self._published, self._published_at = b"", 0.0
        self._registered = True

    async def refresh(self) -> None:
        while not await self._attempt():
            pass

    async def _attempt(self) -> bool:
        # Read before the Secret, so that a slow replica cannot put an older bundle over a newer one.
        found = {
            plural: await self._objects.read("admissionregistration.k8s.io/v1", plural, self._service)
            for plural in _REGISTRATIONS
        }
        if (ring := await self._keyring()) is None:
            return False
        for plural, registration in found.items():
            if registration and not await self._publish(plural, registration, ring.bundle):
                return False
        if ring.bundle != self._published:
            self._published, self._published_at = ring.bundle, time.monotonic()
        was_registered, self._registered = self._registered, all(found.values())
        if was_registered and not self._registered:
            logger.warning("the webhook %s is not registered; apply k8s/base/webhook.yaml", self._service)
        return True

    async def _keyring(self) -> Keyring | None:
        secret = await self._objects.read("v1", "secrets", self._secret, self._namespace) or {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": self._secret, "namespace": self._namespace},
        }
        if secret.get("type", "Opaque") != "Opaque":
            raise Unavailable(
                f"the Secret {self._namespace}/{self._secret} is not the webhook's own, so it is left alone; "
                "mount it and set certFile and keyFile, or delete it"
            )
        try:
            stored = msgspec.convert(secret.get("data", {}), Keyring)
            # Every API server needs a moment to see a changed registration.
            trusted = stored.bundle == self._published and time.monotonic() > self._published_at + 5 * self.period
            host = f"{self._service}.{self._namespace}.svc"
            ring = stored.advanced(host, self._lifetime, datetime.now(UTC), trusted=trusted)
            if ring != stored and not await self._objects.write("secrets", secret | {"data": ring}):
                return None
            self._tls.serve(ring.certificate, ring.key)
        except (ValueError, ssl.SSLError):
            raise Unavailable(
                f"the Secret {self._namespace}/{self._secret} holds no usable certificate; "
                "delete it, and apply the manifests again"
            ) from None
        except OSError as error:
            raise Unavailable(f"the webhook cannot load its certificate: {error}") from None
        return ring

    async def _publish(self, plural: str, registration: Json, bundle: bytes) -> bool:
        encoded = b64encode(bundle).decode()
        clients = [webhook["clientConfig"] for webhook in registration.get("webhooks", ())]
        stale = [client for client in clients if client.get("caBundle") != encoded]
        for client in stale:
            client["caBundle"] = encoded
        return not stale or await self._objects.write(plural, registration) is not None
