import os
import tempfile

import pytest

from ownbench.tasks.registries import ca_bundles
from ownbench.tasks.task_folder import TaskFolder
from support.network import forget_network_settings


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Gives the test empty home and temporary folders, and none of this machine's indexes or authorities."""
    forget_network_settings(monkeypatch, tmp_path / "home")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)  # this turns off /etc/pip.conf too
    for name in (*ca_bundles.TRUST_VARIABLES, "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(ca_bundles, "_SYSTEM_BUNDLES", ())
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path / "home"


@pytest.fixture
def make_task(tmp_path):
    """Returns a function that writes the smallest task with ownbench's layout, from its two build scripts."""

    def write(name="task", install="", setup="", config=""):
        files = {
            "task.toml": config,
            "tests/plan.json": "{}",
            "environment/Dockerfile": "FROM base\nCOPY dependencies /\nCOPY project /\n",
            "environment/dependencies/install.sh": install,
            "environment/project/setup.sh": f"mkdir repo\n{setup}",
        }
        for path, text in files.items():
            (tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / path).write_text(text)
        return TaskFolder(tmp_path / name)

    return write
