import contextlib
import os
import re
import ssl
import time
from collections.abc import Callable
from pathlib import Path

import grpc

FilePath = str | os.PathLike[str]

_REREAD_SECONDS = 1
_TOKEN = re.compile(r"[!-~]+")
_TOKEN_RULE = "a token is ASCII letters, digits and punctuation, with no spaces"


class _File:
    """Its errors name the argument or the variable but not the path, which may be a secret given by mistake."""

    def __init__(self, field: str, path: FilePath) -> None:
        self.field = field
        self.path = path

    def read(self) -> str:
        try:
            return Path(self.path).read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            reason = error.strerror
        raise ValueError(f"{self.field}: cannot be read ({reason}); give the path of a readable file")


def _file(argument: str, path: FilePath | None, variable: str) -> _File | None:
    if path is not None:
        return _File(argument, path)
    return _File(variable, os.environ[variable]) if os.environ.get(variable) else None


def _checked(token: str, field: str) -> str:
    if not _TOKEN.fullmatch(token):
        raise ValueError(f"{field}: is not a token; {_TOKEN_RULE}")
    return token


class _TokenFile:
    def __init__(self, file: _File) -> None:
        self._file = file
        self._token = self._read()
        self._read_at = time.monotonic()

    def _read(self) -> str:
        for number, line in enumerate(map(str.strip, self._file.read().split("\n")), 1):
            if line and not line.startswith("#"):
                return _checked(line, f"{self._file.field}, line {number}")
        raise ValueError(f"{self._file.field}: holds no token; write one on each line")

    def __call__(self) -> str:
        if time.monotonic() - self._read_at >= _REREAD_SECONDS:
            self._read_at = time.monotonic()
            # The file may be in mid-rewrite. The server judges whether the last token is still good.
            with contextlib.suppress(ValueError):
                self._token = self._read()
        return self._token


def token_source(token: str | None, token_file: FilePath | None) -> Callable[[], str] | None:
    """What gives the current token, if there is one."""
    if token is not None and token_file is not None:
        raise ValueError("token and token_file are both given: leave one out")
    if token is not None:
        fixed = _checked(token.strip(), "token")
    elif file := _file("token_file", token_file, "TOCSIN_TOKEN_FILE"):
        return _TokenFile(file)
    elif variable := os.environ.get("TOCSIN_TOKEN"):
        fixed = _checked(variable.strip(), "TOCSIN_TOKEN")
    else:
        return None
    return lambda: fixed


def tls_credentials(ca_file: FilePath | None) -> grpc.ChannelCredentials | None:
    """Credentials that trust the authorities in the file, if one is named."""
    file = _file("tls_ca_file", ca_file, "TOCSIN_TLS_CA")
    if file is None:
        return None
    pem = file.read().encode("ascii", errors="ignore")
    try:
        # grpcio would take anything, and then fail each handshake.
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem.decode())
    except (ssl.SSLError, ValueError):
        raise ValueError(f"{file.field}: holds no certificate, or a damaged one; give a PEM file") from None
    return grpc.ssl_channel_credentials(pem)
