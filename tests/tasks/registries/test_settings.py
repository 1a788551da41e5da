import base64
import tomllib
from pathlib import Path

import pytest

from ownbench.schemas.errors import UsageError
from ownbench.tasks.registries import installer_environment, redact
from ownbench.tasks.registries.ca_bundles import private_authorities
from ownbench.tasks.registries.settings import read_registry_settings
from support.network import forget_network_settings

SECRET = "s3cr3t/of+the+user"
QUOTED = "s3cr3t%2Fof%2Bthe%2Buser"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture
def user(monkeypatch, tmp_path):
    """Sets a variable or, given a name with a dot, writes that file in the home folder."""
    forget_network_settings(monkeypatch, tmp_path)

    def state(name, text):
        if "." not in name:
            monkeypatch.setenv(name, text)
            return None
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return state


@pytest.mark.parametrize(
    ("name", "text", "variable", "value"),
    [
        ("PIP_INDEX_URL", "https://a.test/", "UV_DEFAULT_INDEX", "https://a.test/"),
        ("UV_DEFAULT_INDEX", "company=https://a.test/", "PIP_INDEX_URL", "https://a.test/"),
        ("pip.conf", "[install]\nextra_index_url =\n http://a\n http://b", "UV_EXTRA_INDEX_URL", "http://a http://b"),
        ("pip.conf", "[global]\ntrusted-host = a.test", "UV_INSECURE_HOST", "a.test"),
        (".config/uv/uv.toml", '[[index]]\nurl = "https://a/"\ndefault = true', "PIP_INDEX_URL", "https://a/"),
        ("HTTPS_PROXY", "http://a.test:3128", "https_proxy", "http://a.test:3128"),
        ("npm_config_registry", "https://a.test/", "npm_config_registry", "https://a.test/"),
        (".config/go/env", "GOPRIVATE=a.test/*\n", "GOPRIVATE", "a.test/*"),
        (".cargo/credentials.toml", '[registries.our-own]\ntoken = "t"', "CARGO_REGISTRIES_OUR_OWN_TOKEN", "t"),
    ],
)
def test_a_setting_reaches_the_installers_that_would_not_read_it(user, name, text, variable, value):
    user(name, text)
    assert installer_environment()[variable] == value


def test_pips_index_does_not_displace_the_one_that_uv_was_given(user):
    user("PIP_INDEX_URL", "https://pip.test/")
    user(".config/uv/uv.toml", 'index-url = "https://uv.test/"')
    assert "UV_DEFAULT_INDEX" not in installer_environment()


def test_an_installer_gets_the_token_that_npmrc_names_and_no_other_key(user):
    user(".npmrc", "//a.test/:_authToken=${COMPANY_PASS}\nprefix=/home/me\n")
    for name in ("COMPANY_PASS", "ANTHROPIC_API_KEY", "GITHUB_TOKEN", "GOOGLE_API_KEY", "UV_PUBLISH_TOKEN"):
        user(name, SECRET)
    assert [name for name, value in installer_environment().items() if value == SECRET] == ["COMPANY_PASS"]
    assert read_registry_settings().files[".npmrc"] == "//a.test/:_authToken=${COMPANY_PASS}\n"
    assert redact(f"sent {SECRET}") == "sent ****"


def test_only_the_sources_of_cargos_settings_are_passed_on(user):
    sources = '[source.crates-io]\nreplace-with = "ours"\n[registries.ours]\nindex = "sparse+https://a.test/"\n'
    user(".cargo/config.toml", f'{sources}[build]\nrustc-wrapper = "sccache"\n')
    assert tomllib.loads(read_registry_settings().files[".cargo/config.toml"]) == tomllib.loads(sources)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("PIP_INDEX_URL", f"https://me:{QUOTED}@a.test/"),
        ("GOPROXY", f"https://b.test,https://{QUOTED}@a.test,direct"),
        ("https_proxy", f"me:{QUOTED}@a.test:3128"),
        ("UV_INDEX_COMPANY_PASSWORD", SECRET),
        ("CARGO_REGISTRIES_OURS_TOKEN", f"Bearer {SECRET}"),
        ("pip.conf", f"[global]\nindex-url = https://me:{QUOTED}@a.test/"),
        (".netrc", f"machine a.test\n login me\n password {SECRET}\n"),
        (".npmrc", f"//a.test/:_authToken = {SECRET}"),
        (".npmrc", f'//a.test/:_password="{encoded(SECRET)}"'),
        (".npmrc", f"_auth={encoded(f'me:{SECRET}')}"),
        (".yarnrc.yml", f"npmScopes:\n  ours:\n    npmAuthToken: {SECRET}\n"),
        (".cargo/config.toml", f'[registries.ours]\ntoken = "{SECRET}"'),
        (".gitconfig", f'[url "https://me:{QUOTED}@a.test/"]\ninsteadOf = https://a.test/'),
    ],
)
def test_a_credential_is_hidden_wherever_it_was_given(user, name, text):
    user(name, text)
    assert redact(f"me sent {SECRET}, or {QUOTED}.") == "me sent ****, or ****."


def test_the_credentials_of_any_url_are_hidden(user):
    assert redact("GET https://a:b@c@d.test/x@y by me@d.test") == "GET https://****@d.test/x@y by me@d.test"


def test_an_authority_named_for_one_installer_is_trusted_by_all_without_its_private_key(user):
    certificate = "-----BEGIN CERTIFICATE-----\nb3Vycw==\n-----END CERTIFICATE-----\n"
    bundle = user("ours.pem", f"{certificate}-----BEGIN PRIVATE KEY-----\na2V5\n-----END PRIVATE KEY-----\n")
    user("pip.conf", f"[global]\ncert = {bundle}")
    on_host = Path(installer_environment()["SSL_CERT_FILE"]).read_text()
    for trusted in (on_host, private_authorities(read_registry_settings().bundles)):
        assert certificate in trusted
        assert "a2V5\n" not in trusted
    assert on_host.count("BEGIN CERTIFICATE") > 50


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [("pip.conf", SECRET, "is malformed"), ("NODE_EXTRA_CA_CERTS", "/no/such.pem", "/no/such.pem does not exist")],
)
def test_a_broken_setting_is_named_and_not_quoted(user, name, text, cause):
    user(name, text)
    with pytest.raises(UsageError, match=cause) as raised:
        installer_environment()
    assert SECRET not in raised.value.cause
