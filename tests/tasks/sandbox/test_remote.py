import pytest
from harbor.models.task.config import TaskConfig

from ownbench.schemas.errors import SandboxUnavailableError
from ownbench.schemas.settings.operations import RemoteSandboxSettings
from ownbench.tasks.sandbox import remote
from ownbench.warehouse.store.dataset import folder_digest

GATEWAY_URL = "https://gateway.example:8443/ownbench"
ONLY_GATEWAY, NOTHING, EVERYTHING = ("allowlist", ["gateway.example"]), ("no-network", None), ("public", None)
OPEN_TASK = """
[agent]
network_mode = "public"
[verifier]
environment_mode = "separate"
[verifier.environment]
network_mode = "public"
[[steps]]
name = "first"
agent = { network_mode = "public" }
"""


def test_the_options_in_the_settings_are_passed_to_harbors_sandbox():
    config = remote.environment_config("daytona", RemoteSandboxSettings(options={"region": "eu"}))
    assert (config.type.value, config.kwargs) == ("daytona", {"region": "eu"})


def test_a_sandbox_needs_the_key_named_after_it_and_any_that_the_settings_list():
    settings = RemoteSandboxSettings(key_variables=("OTHER_API_KEY",))
    assert remote.key_variables("cua-cloud", settings) == {"CUA_CLOUD_API_KEY", "OTHER_API_KEY"}


def test_a_sandbox_without_its_key_fails_the_check(monkeypatch):
    monkeypatch.delenv("E2B_API_KEY", raising=False)
    with pytest.raises(SandboxUnavailableError, match="Harbor cannot use the e2b sandbox") as refusal:
        remote.check("e2b", RemoteSandboxSettings())
    assert "`harbor environment schema e2b`" in refusal.value.fix


@pytest.mark.parametrize("kind", [ImportError, SystemExit, ValueError, RuntimeError])
def test_harbors_refusal_is_quoted_on_one_short_line(kind):
    with pytest.raises(SandboxUnavailableError) as refusal, remote.explaining_refusals("modal"):
        raise kind("install\n  the SDK" + "!" * 5000)
    assert refusal.value.cause.startswith("Harbor cannot use the modal sandbox for this run: install the SDK!")
    assert len(refusal.value.cause) < 700


def test_any_other_error_is_not_reported_as_a_refusal():
    with pytest.raises(KeyError), remote.explaining_refusals("modal"):
        raise KeyError("a bug")


@pytest.mark.parametrize(
    ("url", "installs", "while_working", "at_the_start"),
    [
        (GATEWAY_URL, False, ONLY_GATEWAY, ONLY_GATEWAY),
        (GATEWAY_URL, True, ONLY_GATEWAY, EVERYTHING),
        (None, False, NOTHING, NOTHING),
        (None, True, NOTHING, EVERYTHING),
    ],
)
def test_every_phase_reaches_at_most_the_gateway_and_only_an_installation_gets_the_network(
    make_task, tmp_path, url, installs, while_working, at_the_start
):
    copy = remote.with_network_allowlist(make_task(config=OPEN_TASK), tmp_path / "scratch", url, installs=installs)
    config = TaskConfig.model_validate_toml(copy.config.read_text())

    def policies(*parts):
        return [(part.network_mode.value, part.allowed_hosts) for part in parts]

    (step,) = config.steps
    assert policies(config.agent, config.verifier, step.agent, step.verifier) == [while_working] * 4
    assert policies(config.environment, config.verifier.environment) == [at_the_start] * 2


def test_the_stored_task_is_not_changed_and_its_copy_has_the_same_name(make_task, tmp_path):
    task = make_task(config=OPEN_TASK)
    digest = folder_digest(task.path)
    copy = remote.with_network_allowlist(task, tmp_path / "scratch", GATEWAY_URL, installs=False)
    assert (folder_digest(task.path), copy.path) == (digest, tmp_path / "scratch" / task.path.name)


def test_an_imported_task_keeps_its_build_stages(make_task, tmp_path):
    task, dockerfile = make_task(), "FROM base AS dependencies\nFROM dependencies\n"
    task.plan_file.unlink()
    (task.environment / "Dockerfile").write_text(dockerfile)
    copy = remote.with_network_allowlist(task, tmp_path / "scratch", None, installs=False)
    assert (copy.environment / "Dockerfile").read_text() == dockerfile
