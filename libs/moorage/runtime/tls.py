"""Serving a certificate that may be replaced while the server listens."""

import logging
import ssl
from pathlib import Path
from tempfile import NamedTemporaryFile

from moorage.config.listening import ListeningSettings
from moorage.model.errors import BadInput, Unavailable

logger = logging.getLogger(__name__)


class Tls:
    """One context to listen with, which hands each new connection the latest certificate."""

    def __init__(self, server: str) -> None:
        # What messages call the server, such as "webhook".
        self.server = server
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._loaded = b""

    def serve(self, certificate: bytes, key: bytes) -> None:
        """Raises OSError, and keeps the one before, if they are unreadable or not a pair."""
        if (pem := certificate + b"\n" + key) == self._loaded:
            return
        latest = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # The ssl module reads only files. Without a password it would ask the terminal for one.
        with NamedTemporaryFile(buffering=0) as file:
            file.write(pem)
            latest.load_cert_chain(file.name, password="")
        self.context.sni_callback = lambda connection, *_: setattr(connection, "context", latest)
        if self._loaded:
            logger.info("the %s serves a new certificate", self.server)
        self._loaded = pem


class GivenFiles:
    # Seconds between looks at the files.
    period = 2.0

    def __init__(self, settings: ListeningSettings, tls: Tls) -> None:
        self._files = settings.cert_file, settings.key_file
        self._tls = tls
        self._load(BadInput)

    async def refresh(self) -> None:
        self._load(Unavailable)

    def _load(self, failure: type[Exception]) -> None:
        try:
            self._tls.serve(*(Path(file).read_bytes() for file in self._files))
        except OSError as error:
            why = "they are not a PEM certificate and its unencrypted key" if isinstance(error, ssl.SSLError) else error
            raise failure(f"the {self._tls.server} cannot use {' and '.join(self._files)}: {why}") from None
