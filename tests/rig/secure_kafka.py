"""A broker as a company would share it: TLS, SASL, and an authorizer that allows nothing unasked."""

from collections.abc import Sequence
from pathlib import Path

from tests.rig import reaper
from tests.rig.certificates import Authority
from tests.rig.kafka import Kafka

_PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"
_SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required;"


def password_of(user: str) -> str:
    return f"open sesame {user[::-1]}"


class SecureKafka(Kafka):
    """Its SSL port needs a client certificate, SASL_SSL takes every mechanism, and SASL_PLAINTEXT only SCRAM-SHA-512.

    `users` have no rights. `admin`, CN=admin and whoever uses the PLAINTEXT port have all.
    """

    def __init__(self, users: Sequence[str], *, log_dir: Path | None = None) -> None:
        folder, users = reaper.scratch_directory(), ["admin", *users]
        self.authority = Authority("Kafka CA", key_identifiers=False)
        self.ca_file = folder / "ca.crt"
        self.ca_file.write_bytes(self.authority.certificate)
        (folder / "broker.pem").write_bytes(b"".join(self.authority.issue("broker")))
        passwords = " ".join(f'user_{user}="{password_of(user)}"' for user in users)
        settings = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.ca_file,
            "listener.name.ssl.ssl.client.auth": "required",
            "listener.name.sasl_ssl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f"{_PLAIN} {passwords};",
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": _SCRAM,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": _SCRAM,
            "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.sasl_plaintext.scram-sha-512.sasl.jaas.config": _SCRAM,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:admin;User:CN=admin",
        }
        scram = [
            f'--add-scram=SCRAM-SHA-{bits}=[name={user},password="{password_of(user)}"]'
            for user in users
            for bits in (256, 512)
        ]
        listeners = ["SSL", "SASL_SSL", "SASL_PLAINTEXT"]
        super().__init__(settings, listeners=listeners, format_options=scram, log_dir=log_dir)
