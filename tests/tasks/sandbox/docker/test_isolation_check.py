import pytest

from ownbench.schemas.errors import OwnbenchError
from ownbench.tasks.sandbox.docker.isolation_check import check_isolation

pytestmark = pytest.mark.slow


def test_the_seal_is_proven_and_an_open_network_would_be_noticed(docker):
    assert check_isolation().startswith("an agent reaches the gateway")
    with pytest.raises(OwnbenchError, match="reaches a server outside it"):
        check_isolation(network="bridge")
