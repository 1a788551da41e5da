import pytest

from ownbench.schemas.errors import OwnbenchError
from ownbench.tasks.sandbox.docker.isolation_check import check_isolation

pytestmark = pytest.mark.slow


def test_a_container_with_no_network_passes_the_check_and_one_with_a_network_fails_it(docker):
    assert check_isolation().startswith("an agent reaches the gateway")
    with pytest.raises(OwnbenchError, match="reaches a server outside it"):
        check_isolation(network="bridge")
