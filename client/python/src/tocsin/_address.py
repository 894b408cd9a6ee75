"""The grammar of core/address.ts. test/vectors/addresses.json holds the cases that every client must pass."""

import ipaddress
import os
import re
from urllib.parse import quote

_DEFAULT_ADDRESS = "127.0.0.1:7446"
_UNIX = re.compile(r"unix:(?://)?(.*)", re.IGNORECASE | re.DOTALL)
_TCP = re.compile(r"(?:(https?)://)?([\w.-]+|\[[0-9a-f:.]+\])(?::(\d+))?/?", re.IGNORECASE | re.ASCII)
_DEFAULT_PORTS = {"http": 80, "https": 443}


def _spelled(address: str | None) -> str:
    return (address or os.environ.get("TOCSIN_ADDRESS") or _DEFAULT_ADDRESS).strip()


def _is_ipv6(text: str) -> bool:
    try:
        ipaddress.IPv6Address(text)
    except ValueError:
        return False
    return True


def uses_tls(address: str | None, has_ca: bool) -> bool:
    """With a CA, a bare HOST:PORT means TLS, so that a token never goes out in plain text by a slip."""
    text = _spelled(address)
    if has_ca and text.lower().startswith(("http://", "unix:")):
        raise ValueError(f"address {text!r} has no TLS, but a CA is given: use https://HOST:PORT or leave the CA out")
    return has_ca or text.lower().startswith("https://")


def grpc_target(address: str | None) -> str:
    """Spells an address in gRPC's name syntax."""
    text = _spelled(address)
    if (unix := _UNIX.fullmatch(text)) and unix[1]:
        return f"unix://{quote(os.path.abspath(unix[1]))}"
    if tcp := _TCP.fullmatch(text):
        scheme, host, digits = tcp.groups("")
        port = int(digits) if digits else _DEFAULT_PORTS.get(scheme.lower(), 0)
        if 0 < port < 65536 and (not host.startswith("[") or _is_ipv6(host[1:-1])):
            return f"dns:///{host}:{port}"
    if "@" in text:
        raise ValueError("address holds a user name or password: leave them out")
    message = f"address {text!r} is not valid: use HOST:PORT, http(s)://HOST:PORT or unix:PATH"
    raise ValueError(message)
