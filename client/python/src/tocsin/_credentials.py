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


def tls_source(
    ca_file: FilePath | None, cert_file: FilePath | None, key_file: FilePath | None
) -> Callable[[], grpc.ChannelCredentials | None]:
    """What reads the files anew. It gives None if none of them is named."""
    ca = _file("tls_ca_file", ca_file, "TOCSIN_TLS_CA")
    cert = _file("tls_client_cert_file", cert_file, "TOCSIN_TLS_CLIENT_CERT")
    key = _file("tls_client_key_file", key_file, "TOCSIN_TLS_CLIENT_KEY")
    return lambda: _tls_credentials(ca, cert, key)


def _tls_credentials(ca: _File | None, cert: _File | None, key: _File | None) -> grpc.ChannelCredentials | None:
    authorities = _certificates(ca) if ca else None
    if cert and key:
        return grpc.ssl_channel_credentials(authorities, *_key_pair(key, cert))
    if cert or key:
        raise ValueError("a client certificate needs both tls_client_cert_file and tls_client_key_file")
    return grpc.ssl_channel_credentials(authorities) if ca else None


def _key_pair(key: _File, cert: _File) -> tuple[bytes, bytes]:
    pair = key.read().encode("ascii", errors="ignore"), _certificates(cert)
    try:
        # With no password given, OpenSSL would ask for one on the terminal.
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(cert.path, key.path, password="")
    except ssl.SSLError:
        raise ValueError(f"{key.field}: is not the key of {cert.field}; give it as PEM, with no passphrase") from None
    return pair


def _certificates(file: _File) -> bytes:
    pem = file.read().encode("ascii", errors="ignore")
    try:
        # grpcio would take anything, and then fail each handshake.
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem.decode())
    except (ssl.SSLError, ValueError):
        raise ValueError(f"{file.field}: holds no certificate, or a damaged one; give a PEM file") from None
    return pem
