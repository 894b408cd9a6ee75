import os
import re
from urllib.parse import quote

_DEFAULT_ADDRESS = "127.0.0.1:7446"
_UNIX = re.compile(r"unix:(?://)?(.+)", re.IGNORECASE)
_TCP = re.compile(r"(?:https?://)?([\w.-]+|\[[0-9a-f:.]+\]):(\d{1,5})/?", re.IGNORECASE | re.ASCII)


def _spelled(address: str | None) -> str:
    return (address or os.environ.get("TOCSIN_ADDRESS") or _DEFAULT_ADDRESS).strip()


def uses_tls(address: str | None, has_ca: bool) -> bool:
    """With a CA, a bare HOST:PORT means TLS, so that a token never goes out in plain text by a slip."""
    text = _spelled(address)
    if has_ca and text.lower().startswith(("http://", "unix:")):
        raise ValueError(f"address {text!r} has no TLS, but a CA is given: use https://HOST:PORT or leave the CA out")
    return has_ca or text.lower().startswith("https://")


def grpc_target(address: str | None) -> str:
    """Spells an address in gRPC's name syntax."""
    text = _spelled(address)
    if unix := _UNIX.fullmatch(text):
        return f"unix://{quote(os.path.abspath(unix[1]))}"
    if (tcp := _TCP.fullmatch(text)) and 0 < int(tcp[2]) < 65536:
        return f"dns:///{tcp[1]}:{tcp[2]}"
    if "@" in text:
        raise ValueError("address holds a user name or password: leave them out")
    raise ValueError(f"address {text!r} is not valid: use HOST:PORT, http(s)://HOST:PORT or unix:PATH")
