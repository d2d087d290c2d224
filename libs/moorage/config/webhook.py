"""The `webhook` block of the Configuration."""

from moorage.config.listening import ListeningSettings
from moorage.model.duration import parse_duration
from moorage.model.pods import Port
from moorage.rules.field_validation import DNS_LABEL

# In seconds. A certificate tells the time in whole seconds, and a rotation needs several.
_SHORTEST_LIFETIME = 10
_LONGEST_LIFETIME = 100 * 365 * 86400


class WebhookSettings(ListeningSettings, frozen=True):
    port: Port = 9443
    # Without certFile and keyFile it makes its own certificates, each valid for this long.
    certificate_lifetime: str = "8760h"
    # Also the name of the two registrations, and with "-tls" of the Secret.
    service_name: str = "moorage-webhook"
    namespace: str = "moorage-system"
    trusted_users: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for field, name in (("serviceName", self.service_name), ("namespace", self.namespace)):
            if not DNS_LABEL.fullmatch(name):
                raise ValueError(f"{field} {name!r:.100} is not a name of up to 63 small letters, digits and '-'")
        try:
            lifetime = parse_duration(self.certificate_lifetime)
        except ValueError as error:
            raise ValueError(f"certificateLifetime: {error}") from None
        if not _SHORTEST_LIFETIME <= lifetime <= _LONGEST_LIFETIME:
            raise ValueError("certificateLifetime must be from 10 seconds to 100 years")
