"""Harbor's own sandboxes, chosen by name."""

import json

import pytest
from harbor.environments import factory
from harbor.models.environment_type import EnvironmentType

from ownbench.schemas.errors import SandboxUnavailableError, UsageError
from ownbench.schemas.records import REMOTE_SANDBOXES
from ownbench.schemas.requests import RunRequest
from ownbench.tasks.run.preflight import plan_and_check
from support.cloud import Cloud
from support.machine import closed_port
from support.provider import KEY, KEY_VARIABLE, Answer, Provider
from support.site import PRICES, SOLVE, containers
from support.stages import attempt


def test_each_of_harbors_sandboxes_can_be_named():
    assert set(factory.EnvironmentFactory.registered_names()) - {"docker"} <= set(REMOTE_SANDBOXES)


@pytest.mark.slow
def test_an_agent_in_a_remote_sandbox_is_metered_and_runs_only_where_its_network_can_be_restricted(
    new_site, monkeypatch
):
    def run():
        return attempt(site.workspace, plan_and_check(site.workspace, RunRequest(k=1)))

    monkeypatch.setenv(KEY_VARIABLE, KEY)
    with Provider() as provider:
        site, address = new_site(provider), f"127.0.0.1:{closed_port()}"
        site.config("far", "command", "own/m", PRICES, sandbox="daytona", command=f"env; ask && {SOLVE}")
        provider.script("m", Answer(text="OK"))
        with pytest.raises(UsageError, match="has no way to the gateway"):
            run()

        site.set("[remote_sandbox]", f'gateway_url = "http://{address}"', f'gateway_listen = "{address}"')
        with pytest.raises(SandboxUnavailableError, match=r"daytona.*(install|DAYTONA_API_KEY)"):
            run()

        site.set(f"options = {{ workspace = {json.dumps(str(site.workspace.root))} }}")
        stand_in = factory._EnvEntry(Cloud.__module__, Cloud.__name__, None)
        monkeypatch.setitem(factory._ENVIRONMENT_REGISTRY, EnvironmentType.DAYTONA, stand_in)
        with monkeypatch.context() as open_to_all:
            open_to_all.setattr(Cloud, "can_seal", False)
            with pytest.raises(SandboxUnavailableError, match="Harbor cannot use the daytona sandbox"):
                run()
        trial = run()

    assert (trial.outcome, trial.error, trial.cost_usd) == ("pass", None, 1)
    assert [(policy.network_mode, policy.allowed_hosts) for policy in Cloud.policies] == [
        ("allowlist", ["127.0.0.1"])
    ] * 2
    said = (site.workspace.run_folder(trial.run_id) / trial.trial_id / "agent/output.txt").read_text()
    assert ("OWNBENCH_GATEWAY_TOKEN" in said, KEY in said) == (True, False)
    assert not containers(site.workspace)
