"""Packs the user's package index settings into build arguments, which a task's `online.sh` unpacks.

Docker supports build secrets only through BuildKit, which the SDK cannot use. But every builder keeps proxy arguments
out of an image's history, config and cache, so `FTP_PROXY` and `ftp_proxy` carry the archive.
"""

import base64
import io
import os
import shlex
import tarfile
from pathlib import Path

from ownbench.schemas.errors import UsageError
from ownbench.tasks.registries.ca_bundles import TRUST_VARIABLES, private_authorities
from ownbench.tasks.registries.credentials import sought_in_files
from ownbench.tasks.registries.settings import RegistrySettings
from ownbench.tasks.sandbox.provider import CREDENTIAL_FOUND

MARK = "ownbench:"
# Linux limits one environment variable to 128 KB.
ARGUMENT_LENGTH = 125_000
_UNPACKED = "/dev/shm/ownbench"


def build_arguments(registries: RegistrySettings) -> dict[str, str]:
    """Returns two build arguments that together hold the settings, as a tar archive in base64."""
    packed = MARK + base64.b64encode(_archive(_contents(registries))).decode()
    if len(packed) > 2 * ARGUMENT_LENGTH:
        raise UsageError(
            "your CA bundles and installers' settings are too large to hand to a Docker build.",
            "name a bundle of only your company's authorities in SSL_CERT_FILE; the public ones are trusted anyway",
        )
    return {"FTP_PROXY": packed[:ARGUMENT_LENGTH], "ftp_proxy": packed[ARGUMENT_LENGTH:]}


def _contents(registries: RegistrySettings) -> dict[str, str]:
    authorities = private_authorities(registries.bundles)
    variables = dict(registries.variables)
    if authorities:
        variables |= dict.fromkeys(TRUST_VARIABLES, f"{_UNPACKED}/bundle.pem") | {"APT_CONFIG": f"{_UNPACKED}/apt.conf"}
    return {
        "step.sh": Path(__file__).with_name("step.sh").read_text(encoding="utf-8"),
        "variables.sh": "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()),
        "bundle.pem": authorities,
        "apt.conf": f'Acquire::https::CaInfo "{_UNPACKED}/bundle.pem";\n',
        "secrets": "\n".join(sought_in_files(registries)),
        "refusal": f"{CREDENTIAL_FOUND}\n",
        **{f"home/{name}": text for name, text in registries.files.items()},
    }


def _archive(files: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in files.items():
            member, content = tarfile.TarInfo(f"ownbench/{name}"), os.fsencode(text)
            # apt downloads as an unprivileged user, which must be able to read the CA bundle.
            member.size, member.mode = len(content), 0o644 if name == "bundle.pem" else 0o600
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()
