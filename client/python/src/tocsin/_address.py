import os
import re
from urllib.parse import quote

_DEFAULT_ADDRESS = "127.0.0.1:7446"
_UNIX = re.compile(r"unix:(?://)?(.+)", re.IGNORECASE)
_TCP = re.compile(r"(?:http://)?([\w.-]+|\[[0-9a-f:.]+\]):(\d{1,5})/?", re.IGNORECASE | re.ASCII)


def grpc_target(address: str | None) -> str:
    """Spells an address in gRPC's name syntax."""
    text = (address or os.environ.get("TOCSIN_ADDRESS") or _DEFAULT_ADDRESS).strip()
    if unix := _UNIX.fullmatch(text):
        return f"unix://{quote(os.path.abspath(unix[1]))}"
    if (tcp := _TCP.fullmatch(text)) and 0 < int(tcp[2]) < 65536:
        return f"dns:///{tcp[1]}:{tcp[2]}"
    if "@" in text:
        raise ValueError("address holds a user name or password: leave them out")
    raise ValueError(f"address {text!r} is not valid: use HOST:PORT, http://HOST:PORT or unix:PATH")
