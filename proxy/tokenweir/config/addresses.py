"""What can be told of a host or a URL from its text alone."""

import ipaddress
import re
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach `host`. No name but `localhost` is trusted to mean that."""
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:  # its message quotes a part of the URL
        return False
    return is_valid and not re.search(r"\s", url)


def is_loopback_url(url: str) -> bool:
    return is_loopback(urlsplit(url).hostname or "")


def is_protected_url(url: str) -> bool:
    """Whether nobody on the network can change what `url` answers: it is https, or on loopback."""
    return is_http_url(url) and (urlsplit(url).scheme == "https" or is_loopback_url(url))
