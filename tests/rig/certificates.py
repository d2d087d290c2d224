"""A certificate authority of a test's own."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256

_PEM = serialization.Encoding.PEM
# Of its nine flags, only key_cert_sign and crl_sign.
_SIGNS_CERTIFICATES = x509.KeyUsage(*[False] * 5, True, True, False, False)


class Authority:
    def __init__(self, name: str) -> None:
        self._name = name
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.certificate = self._sign(name, self._key, x509.BasicConstraints(True, None), _SIGNS_CERTIFICATES)

    def issue(self, name: str, password: bytes = b"") -> tuple[bytes, bytes]:
        """A certificate for CN=`name` at 127.0.0.1, and its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = self._sign(name, key, x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]))
        lock = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
        return certificate, key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, lock)

    def _sign(self, name: str, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType) -> bytes:
        now, day = datetime.now(UTC), timedelta(days=1)
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (self._name, name))
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        for extension in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, SHA256()).public_bytes(_PEM)
