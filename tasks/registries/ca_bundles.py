"""Collects certificate authorities. One that the user configures for any installer is trusted by all of them."""

import os
import re
import ssl
import tempfile
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import IO

import certifi

from ownbench.schemas.errors import UsageError

TRUST_VARIABLES = (
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO",
    "GIT_SSL_CAINFO",
)  # fmt: skip
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----")


def ca_variables_for_host(bundles: Sequence[Path]) -> dict[str, str]:
    """Returns the variables that make installers on this machine trust the system's and the user's authorities."""
    system = _system_bundle()
    if not bundles and not os.environ.get("SSL_CERT_DIR"):
        return {"UV_SYSTEM_CERTS": "1", "NODE_EXTRA_CA_CERTS": str(system)}
    trusted = _trusted(bundles)
    path = str(system) if trusted == _certificates([system]) else _temporary_file(_pem(trusted)).name
    return dict.fromkeys(TRUST_VARIABLES, path)


def private_authorities(bundles: Sequence[Path]) -> str:
    """Returns, as PEM text, the certificate authorities that this machine trusts and a public image would not."""
    return _pem(_trusted(bundles) - _certificates([Path(certifi.where())]))


def _trusted(bundles: Sequence[Path]) -> set[str]:
    for bundle in bundles:
        if not bundle.exists():
            raise UsageError(
                f"the CA bundle {bundle} does not exist.",
                "correct SSL_CERT_FILE, PIP_CERT or whichever setting names it",
            )
    system = _system_bundle()
    folders = {Path(folder) for folder in os.environ.get("SSL_CERT_DIR", "").split(os.pathsep) if folder}
    named = {*bundles, *folders} - {system, system.parent}
    return _certificates([system, *named, *(file for path in named for file in path.glob("*"))])


def _system_bundle() -> Path:
    return next(path for path in map(Path, (*_SYSTEM_BUNDLES, certifi.where())) if path.is_file())


def _certificates(paths: Iterable[Path]) -> set[str]:
    """Reads only the certificates in these files, since a bundle may contain a private key too."""
    texts = (path.read_text(errors="replace") for path in paths if path.is_file() and os.access(path, os.R_OK))
    return {"".join(body.split()) for text in texts for body in _CERTIFICATE.findall(text)}


def _pem(certificates: set[str]) -> str:
    wrapped = ("\n".join(re.findall(".{1,64}", body)) for body in sorted(certificates))
    return "".join(f"{ssl.PEM_HEADER}\n{body}\n{ssl.PEM_FOOTER}\n" for body in wrapped)


@cache
def _temporary_file(text: str) -> IO[str]:
    """Writes the text to a file that lasts as long as this process."""
    file = tempfile.NamedTemporaryFile("w", prefix="ownbench-authorities-", suffix=".pem")  # noqa: SIM115
    file.write(text)
    file.flush()
    return file
