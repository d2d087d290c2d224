"""Where a server listens and with which certificate, as the webhook and the console are both told."""

from ipaddress import ip_address

from moorage.model.meta import Struct
from moorage.model.pods import Port


class ListeningSettings(Struct, frozen=True):
    address: str = "127.0.0.1"
    port: Port = 0
    cert_file: str = ""
    key_file: str = ""

    def __post_init__(self) -> None:
        try:
            ip_address(self.address)
        except ValueError:
            raise ValueError(f"address {self.address!r:.100} is not an IP address, such as 0.0.0.0") from None
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("give both certFile and keyFile, or neither")

    @property
    def on_loopback(self) -> bool:
        return ip_address(self.address).is_loopback
