import pytest

from ownbench.schemas.requests import BuildRequest, NightRequest, RunRequest


@pytest.mark.parametrize("kind", [BuildRequest, RunRequest, NightRequest])
def test_a_request_holds_only_what_its_deployment_takes(kind):
    assert kind().model_dump(mode="json").keys() == kind.model_json_schema()["properties"].keys()
