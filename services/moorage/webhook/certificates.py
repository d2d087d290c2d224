"""The webhook's own certificates, and the steps by which one replaces another without a gap.

Each certificate has a CA of its own, whose key is thrown away. With a third of its life left, a successor is made and
its CA joins the bundle. The successor takes over once the API server trusts it. A CA leaves the bundle when it expires,
so a replica that lags behind is still trusted.
"""

from datetime import datetime, timedelta
from typing import Self

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from msgspec import field
from msgspec.structs import replace

# The API server's clock may be behind ours.
_BACKDATE = timedelta(hours=1)


class Keyring(msgspec.Struct, frozen=True, omit_defaults=True):
    """The data of the Secret, all PEM."""

    bundle: bytes = field(default=b"", name="ca.crt")
    certificate: bytes = field(default=b"", name="tls.crt")
    key: bytes = field(default=b"", name="tls.key")
    next_certificate: bytes = field(default=b"", name="next.crt")
    next_key: bytes = field(default=b"", name="next.key")

    def advanced(self, host: str, lifetime: timedelta, now: datetime, *, trusted: bool) -> Self:
        """`trusted` says that the API server has this bundle. Raises ValueError for what is not a certificate."""
        ring = self
        if ring.next_certificate and _left(ring.next_certificate, host, now) <= timedelta():
            ring = replace(ring, next_certificate=b"", next_key=b"")
        left = _left(ring.certificate, host, now)
        if not ring.next_certificate and left < lifetime / 3:
            authority, certificate, key = _issue(host, now, now + lifetime)
            ring = replace(ring, bundle=ring.bundle + authority, next_certificate=certificate, next_key=key)
            trusted = False
        if ring.next_certificate and (trusted or left <= timedelta()):
            ring = replace(
                ring, certificate=ring.next_certificate, key=ring.next_key, next_certificate=b"", next_key=b""
            )
        valid = (ca for ca in x509.load_pem_x509_certificates(ring.bundle) if ca.not_valid_after_utc > now)
        return replace(ring, bundle=b"".join(ca.public_bytes(Encoding.PEM) for ca in valid))


def _left(pem: bytes, host: str, now: datetime) -> timedelta:
    """How much longer it is good for `host`."""
    if not pem:
        return timedelta()
    certificate = x509.load_pem_x509_certificate(pem)
    names = x509.SubjectAlternativeName([x509.DNSName(host)])
    if not any(extension.value == names for extension in certificate.extensions):
        return timedelta()
    return certificate.not_valid_after_utc - now


def _issue(host: str, now: datetime, until: datetime) -> tuple[bytes, bytes, bytes]:
    """A CA, a certificate that it signed, and that certificate's key."""
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    issuer = _name(f"Moorage webhook CA {now:%Y-%m-%d %H:%M:%S}")

    def draft(subject: x509.Name, subject_key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        is_ca = subject_key is ca_key
        usage = x509.KeyUsage(
            digital_signature=True,
            key_cert_sign=is_ca,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            crl_sign=False,
            encipher_only=False,
            decipher_only=False,
        )
        return (
            x509.CertificateBuilder()
            .issuer_name(issuer)
            .subject_name(subject)
            .public_key(subject_key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - _BACKDATE)
            .not_valid_after(until)
            .add_extension(x509.BasicConstraints(ca=is_ca, path_length=None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(subject_key.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False)
        )

    authority = draft(issuer, ca_key).sign(ca_key, SHA256())
    certificate = (
        draft(_name("Moorage webhook"), key)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(ca_key, SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return authority.public_bytes(Encoding.PEM), certificate.public_bytes(Encoding.PEM), private


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])
