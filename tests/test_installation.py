"""Installed outside the checkout, ownbench has all its files and claims one import name."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from support.machine import BIN, CHECKOUT, Cli, api_example
from support.repos import Repo

pytestmark = pytest.mark.slow

PACKAGES = ("api", "cli", "flows", "schemas", "tasks", "warehouse", "web")


def uv(*arguments):
    subprocess.run([BIN / "uv", "--quiet", "--system-certs", *arguments], check=True, cwd="/")


@pytest.mark.parametrize("route", ["wheel", pytest.param("git URL", marks=pytest.mark.long)])
def test_try_and_the_api_example_work_when_installed(tmp_path, prefect_url, route):
    at_the_root = ("pyproject.toml", "README.md", "prefect.yaml")
    source = Repo(tmp_path / "source", {name: (CHECKOUT / name).read_text() for name in at_the_root})
    for package in (*PACKAGES, "src"):
        ignore = shutil.ignore_patterns("__pycache__", "*.egg-info")
        shutil.copytree(CHECKOUT / package, source.path / package, symlinks=True, ignore=ignore)
    source.commit("ownbench")
    target = f"git+{source.path.as_uri()}"
    if route == "wheel":
        uv("build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path / "dist", source.path)
        (target,) = (tmp_path / "dist").glob("*.whl")
        shipped = {name for name in zipfile.ZipFile(target).namelist() if ".dist-info/" not in name}
        files = ["__init__.py", "py.typed", *source.git("ls-files", *PACKAGES).splitlines()]
        assert shipped == {f"ownbench/{name}" for name in files}
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--python", tmp_path / "venv", "--constraints", CHECKOUT / "constraints.txt", target)
    shutil.rmtree(source.path)

    installed = Cli(tmp_path, tmp_path / "venv/bin/ownbench")
    standings = installed.json("try", "--sandbox", "local", "--limit", 1, "-k", 1, PREFECT_API_URL=prefect_url)
    assert {row["name"]: row["accuracy"] for row in standings}.items() >= {"oracle": 1, "nop": 0}.items()

    (elsewhere := tmp_path / "example").mkdir()
    example, env = [tmp_path / "venv/bin/python", "-c", api_example()], installed.env | {"PREFECT_API_URL": prefect_url}
    assert subprocess.check_output(example, cwd=elsewhere, env=env).split()[-1] == b"1.0"
