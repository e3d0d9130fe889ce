"""What the address and key of a service must be like, for Label Studio and for chat models."""

from urllib.parse import urlsplit


def is_web_address(url: str) -> bool:
    """HTTP or HTTPS, with a host and with no login."""
    address = urlsplit(url)
    return (
        address.scheme in ("http", "https") and bool(address.hostname) and "@" not in address.netloc
    )


def is_local(url: str) -> bool:
    """Whether it is on this machine, which no proxy can reach."""
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


def fits_a_header(key: str) -> bool:
    return key.isascii() and key.isprintable()
