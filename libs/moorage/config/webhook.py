"""The `webhook` block of the Configuration."""

from ipaddress import ip_address
from typing import Annotated

from msgspec import Meta

from moorage.model.duration import parse_duration
from moorage.model.meta import Struct
from moorage.rules.field_validation import DNS_LABEL

# In seconds. A certificate tells the time in whole seconds, and a rotation needs several.
_SHORTEST_LIFETIME = 10
_LONGEST_LIFETIME = 100 * 365 * 86400


class WebhookSettings(Struct, frozen=True):
    address: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 9443
    # Without these it makes its own certificates, each valid for `certificate_lifetime`.
    cert_file: str = ""
    key_file: str = ""
    certificate_lifetime: str = "8760h"
    # Also the name of the two registrations, and with "-tls" of the Secret.
    service_name: str = "moorage-webhook"
    namespace: str = "moorage-system"
    trusted_users: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        try:
            ip_address(self.address)
        except ValueError:
            raise ValueError(f"address {self.address!r:.100} is not an IP address, such as 0.0.0.0") from None
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("give both certFile and keyFile, or neither")
        for field, name in (("serviceName", self.service_name), ("namespace", self.namespace)):
            if not DNS_LABEL.fullmatch(name):
                raise ValueError(f"{field} {name!r:.100} is not a name of up to 63 small letters, digits and '-'")
        try:
            lifetime = parse_duration(self.certificate_lifetime)
        except ValueError as error:
            raise ValueError(f"certificateLifetime: {error}") from None
        if not _SHORTEST_LIFETIME <= lifetime <= _LONGEST_LIFETIME:
            raise ValueError("certificateLifetime must be from 10 seconds to 100 years")
