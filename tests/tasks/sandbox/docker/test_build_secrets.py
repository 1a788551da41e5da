import base64
import io
import random
import ssl
import subprocess
import tarfile

import pytest

from ownbench.schemas.errors import UsageError
from ownbench.tasks.registries.settings import RegistrySettings
from ownbench.tasks.sandbox.docker.build_secrets import ARGUMENT_LENGTH, MARK, build_arguments
from support.network import TOKEN

pytestmark = pytest.mark.usefixtures("home")


def unpacked(arguments):
    """Reads the arguments as a task's online.sh does, and returns each file's mode and text."""
    assert arguments["FTP_PROXY"].startswith(MARK)
    packed = base64.b64decode(arguments["FTP_PROXY"].removeprefix(MARK) + arguments["ftp_proxy"])
    with tarfile.open(fileobj=io.BytesIO(packed), mode="r:gz") as archive:
        return {m.name.removeprefix("ownbench/"): (m.mode, archive.extractfile(m).read().decode()) for m in archive}


def texts(variables=None, files=None, bundles=()):
    arguments = build_arguments(RegistrySettings(variables or {}, files or {}, bundles))
    return {name: text for name, (_, text) in unpacked(arguments).items()}


def incompressible(size):
    return random.Random(0).randbytes(size).hex()


def test_a_variable_reaches_the_build_step_unchanged_whatever_characters_it_has():
    value = 'it\'s $HOME and `pwd`\n"café"'
    script = texts({"NPM_TOKEN": value})["variables.sh"] + "printenv NPM_TOKEN"
    assert subprocess.check_output(["sh", "-c", script]).decode() == f"{value}\n"


def test_config_files_are_packed_and_their_long_credentials_are_listed_for_the_search():
    npmrc = f"//index.example/:_authToken={TOKEN}\n"
    files = texts({"NODE_AUTH_TOKEN": "short"}, {".npmrc": npmrc})
    assert (files["home/.npmrc"], files["secrets"]) == (npmrc, TOKEN)


def test_only_the_ca_bundle_is_readable_by_other_users():
    files = unpacked(build_arguments(RegistrySettings({}, {".netrc": "machine index.example"}, ())))
    assert {name: mode for name, (mode, _) in files.items() if mode != 0o600} == {"bundle.pem": 0o644}


def test_a_private_authority_is_trusted_and_the_key_in_its_bundle_is_left_out(tmp_path):
    certificate = ssl.DER_cert_to_PEM_cert(b"the company's authority")
    key = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n"
    (tmp_path / "company.pem").write_text(certificate + key)
    files = texts(bundles=(tmp_path / "company.pem",))
    assert (certificate in files["bundle.pem"], "PRIVATE KEY" in files["bundle.pem"]) == (True, False)
    assert "export SSL_CERT_FILE=/dev/shm/ownbench/bundle.pem\n" in files["variables.sh"]


def test_settings_that_are_too_large_for_one_argument_continue_in_the_second():
    text = incompressible(100_000)
    arguments = build_arguments(RegistrySettings({}, {".npmrc": text}, ()))
    assert 0 < len(arguments["ftp_proxy"]) <= len(arguments["FTP_PROXY"]) == ARGUMENT_LENGTH
    assert unpacked(arguments)["home/.npmrc"][1] == text


def test_settings_that_are_too_large_for_both_arguments_are_refused():
    with pytest.raises(UsageError, match="too large"):
        build_arguments(RegistrySettings({}, {".npmrc": incompressible(200_000)}, ()))
