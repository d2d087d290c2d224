"""The `console` block of the Configuration."""

from moorage.config.listening import ListeningSettings
from moorage.model.pods import Port


class ConsoleSettings(ListeningSettings, frozen=True):
    port: Port = 8090
    # A proxy ends TLS, so plain HTTP may be served on any address.
    behind_proxy: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.on_loopback or self.cert_file or self.behind_proxy):
            raise ValueError(
                f"tokens would reach {self.address} unencrypted: give certFile and keyFile, "
                "or behindProxy: true if a proxy ends TLS"
            )
