"""Chooses the proxy for the API server by kubectl's rules. Python's own rules know no address ranges."""

import os
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL


def proxy_for(server: URL, proxy_url: str) -> URL | None:
    """`proxy_url` is the kubeconfig's, and wins over the environment. Raises ValueError for an unusable proxy."""
    field, value = "proxy-url", proxy_url
    if not value:
        field = f"{server.scheme.upper()}_PROXY"
        value = _variable(field)
        if not value or _is_direct(server):
            return None
    proxy = URL(value if "://" in value else f"http://{value}")
    if proxy.scheme not in ("http", "https"):
        raise ValueError(f"{field}: Moorage does not support {proxy.scheme} proxies, only http and https")
    return proxy


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _is_direct(server: URL) -> bool:
    host, address = server.raw_host or "", None
    with suppress(ValueError):
        address = ip_address(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    for entry in _variable("NO_PROXY").lower().split(","):
        pattern, port = _split_port(entry.strip())
        matches = pattern == "*" or (_covers(pattern, address) if address else _names(pattern, host))
        if matches and port in ("", str(server.port)):
            return True
    return False


def _split_port(entry: str) -> tuple[str, str]:
    if entry.startswith("["):
        address, _, port = entry[1:].partition("]")
        return address, port.removeprefix(":")
    host, _, port = entry.partition(":")
    # An IPv6 address without brackets has no port.
    return (entry, "") if ":" in port else (host, port)


def _covers(pattern: str, address: IPv4Address | IPv6Address) -> bool:
    try:
        return address in ip_network(pattern, strict=False)
    except ValueError:
        return False


def _names(pattern: str, host: str) -> bool:
    """A domain stands for itself and its subdomains. After "." or "*." it stands only for the subdomains."""
    if pattern.startswith((".", "*.")):
        return host.endswith(pattern.removeprefix("*"))
    return bool(pattern) and f".{host}".endswith(f".{pattern}")
