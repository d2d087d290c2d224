"""TLS and SASL. The files are read again for every connection, so a rotated secret needs no restart."""

import ssl
from pathlib import Path
from typing import Any

from moorage.model.kafka import KafkaSettings, Tls


class BadSecret(OSError):
    """A file cannot be used. It is an OSError so that aiokafka tries again, as it must halfway through a rotation."""


class Security:
    def __init__(self, settings: KafkaSettings) -> None:
        self.tls = settings.tls
        self.sasl = settings.sasl
        self.protocol = ("SASL_" if self.sasl else "") + ("SSL" if self.tls else "PLAINTEXT")
        self._context: tuple[list[bytes], ssl.SSLContext] | None = None

    def for_client(self) -> dict[str, Any]:
        """The arguments for an aiokafka client.

        A client never reloads its arguments, so this object is passed in place of each value that comes from a file.
        `aiokafka_internals` swaps in the current values whenever the client opens a connection.
        """
        return self._arguments(self if self.tls else None, self, self)

    def for_connection(self) -> dict[str, Any]:
        """The arguments for one connection, with the files' current contents. Raises `BadSecret`."""
        context = self._current_context(self.tls) if self.tls else None
        if (sasl := self.sasl) is None:
            return self._arguments(context, None, None)
        username = _line("sasl.usernameFile", sasl.username_file) if sasl.username_file else sasl.username
        return self._arguments(context, username, _line("sasl.passwordFile", sasl.password_file))

    def _arguments(self, context: object, username: object, password: object) -> dict[str, Any]:
        arguments = {"security_protocol": self.protocol, "ssl_context": context}
        if self.sasl:
            arguments |= {
                "sasl_mechanism": self.sasl.mechanism,
                "sasl_plain_username": username,
                "sasl_plain_password": password,
            }
        return arguments

    def _current_context(self, tls: Tls) -> ssl.SSLContext:
        files = {"tls.caFile": tls.ca_file, "tls.certFile": tls.cert_file, "tls.keyFile": tls.key_file}
        contents = [_read(field, path) for field, path in files.items() if path]
        # The context is cached, because loading a CA bundle blocks the event loop for tens of milliseconds.
        if self._context is None or self._context[0] != contents:
            self._context = contents, _context(tls)
        return self._context[1]


def _context(tls: Tls) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
    except ssl.SSLError:
        raise BadSecret(f"kafka.tls.caFile: {tls.ca_file} holds no certificate in PEM") from None
    # These are Java's rules. Python's differ by version: 3.13 wants an Authority Key Identifier, which Strimzi omits.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    if not tls.cert_file:
        return context

    def key_password() -> str:
        # Without this OpenSSL would ask on the terminal.
        if not tls.key_password_file:
            raise BadSecret(f"kafka.tls.keyFile: {tls.key_file} is encrypted, so give keyPasswordFile")
        return _line("tls.keyPasswordFile", tls.key_password_file)

    try:
        context.load_cert_chain(tls.cert_file, tls.key_file, key_password)
    except ssl.SSLError:
        opened = f" that {tls.key_password_file} opens" if tls.key_password_file else ""
        raise BadSecret(
            f"kafka.tls: {tls.cert_file} and {tls.key_file} are not a certificate and its key in PEM{opened}"
        ) from None
    return context


def _read(field: str, path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise BadSecret(f"kafka.{field}: cannot read {path}: {error.strerror}") from None


def _line(field: str, path: str) -> str:
    """Spaces may be part of a password, but a line's end never is."""
    try:
        lines = _read(field, path).decode("utf-8-sig").strip("\r\n")
    except UnicodeDecodeError:
        raise BadSecret(f"kafka.{field}: {path} is not UTF-8 text") from None
    if not lines:
        raise BadSecret(f"kafka.{field}: {path} is empty")
    if "\n" in lines:
        raise BadSecret(f"kafka.{field}: {path} must hold one line")
    return lines
