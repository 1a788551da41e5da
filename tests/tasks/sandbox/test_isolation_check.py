import pytest

from ownbench.schemas.errors import OwnbenchError
from ownbench.tasks.sandbox.docker.isolation_check import prove_seal

pytestmark = pytest.mark.slow


def test_the_seal_is_proven_and_an_open_network_would_be_noticed(docker):
    assert prove_seal().startswith("an agent reaches the gateway")
    with pytest.raises(OwnbenchError, match="reaches a server outside it"):
        prove_seal(network="bridge")
