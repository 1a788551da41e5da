"""Finds out which coding agent to pay for, measured on your own merged pull requests.

`ownbench.open(".ownbench")` returns a `Workspace`, whose methods build tasks, run trials and read the results.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ownbench.api import OwnbenchError, Workspace, init, open  # noqa: A004

    __version__: str

__all__ = ["OwnbenchError", "Workspace", "__version__", "init", "open"]

# These libraries send telemetry unless they are told not to before they are imported.
for _name, _value in {
    "DO_NOT_TRACK": "1",
    "HARBOR_TELEMETRY": "off",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",  # or it takes keys from any .env file that it finds
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}.items():
    os.environ.setdefault(_name, _value)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Imports the API on first use, so that importing one module of ownbench stays fast."""
        if name == "__version__":
            return import_module("importlib.metadata").version("ownbench")
        if name in __all__:
            return getattr(import_module("ownbench.api"), name)
        raise AttributeError(f"module 'ownbench' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
