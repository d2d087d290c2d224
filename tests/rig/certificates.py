"""A certificate authority of a test's own."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256

_DAY = timedelta(days=1)
_PEM = serialization.Encoding.PEM
# Of its nine flags, only key_cert_sign and crl_sign.
_SIGNS_CERTIFICATES = x509.KeyUsage(*[False] * 5, True, True, False, False)


class Authority:
    def __init__(self, name: str, *, key_identifiers: bool = True) -> None:
        """Without `key_identifiers` its certificates are like Strimzi's, which strict verification refuses."""
        self._name = name
        self._key_identifiers = key_identifiers
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.certificate = self._sign(name, self._key, x509.BasicConstraints(True, None), _SIGNS_CERTIFICATES)

    def issue(self, name: str, password: bytes = b"", *, lifetime: timedelta = _DAY) -> tuple[bytes, bytes]:
        """A certificate for CN=`name` at 127.0.0.1 and localhost, and its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1")), x509.DNSName("localhost")])
        certificate = self._sign(name, key, address, lifetime=lifetime)
        lock = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
        return certificate, key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, lock)

    def _sign(
        self, name: str, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType, lifetime: timedelta = _DAY
    ) -> bytes:
        now = datetime.now(UTC)
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (self._name, name))
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - _DAY, now + lifetime
        )
        if self._key_identifiers:
            extensions += (
                x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
                x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
            )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, SHA256()).public_bytes(_PEM)
