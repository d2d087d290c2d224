"""Hands Java the certificate authorities that Python trusts."""

import hashlib
import ssl
import struct
from pathlib import Path

# The store holds only public certificates, but the format demands a password for its checksum.
PASSWORD = "changeit"


def java_trust_options(store: Path) -> str:
    """Write a trust store and return the JVM options that select it, or none if Python has no CA bundle."""
    certificates = ssl.create_default_context().get_ca_certs(binary_form=True)
    if not certificates:
        return ""
    store.write_bytes(_jks(certificates))
    return f"-Djavax.net.ssl.trustStore={store} -Djavax.net.ssl.trustStorePassword={PASSWORD}"


def _jks(certificates: list[bytes]) -> bytes:
    # keytool imports one certificate for each JVM start, which takes a minute for a usual bundle.
    magic, version, trusted_certificate, created = 0xFEEDFEED, 2, 2, 0
    body = struct.pack(">III", magic, version, len(certificates))
    for index, der in enumerate(certificates):
        body += struct.pack(">I", trusted_certificate) + _text(f"ca-{index}") + struct.pack(">Q", created)
        body += _text("X.509") + struct.pack(">I", len(der)) + der
    # The format fixes this salt.
    return body + hashlib.sha1(PASSWORD.encode("utf-16-be") + b"Mighty Aphrodite" + body).digest()


def _text(value: str) -> bytes:
    return struct.pack(">H", len(value)) + value.encode()
