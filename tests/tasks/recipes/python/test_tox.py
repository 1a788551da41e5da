"""Reads small tox configurations, without running tox."""

import pytest

from ownbench.schemas.errors import UnbuildableError
from ownbench.tasks.recipes.python.tox import MAX_ENVIRONMENTS, Tox


@pytest.fixture
def tox(manifests):
    return lambda text, path="tox.ini", python="3.12": Tox(manifests({path: text}), python)


@pytest.mark.parametrize(
    ("envlist", "environments"),
    [
        ("py311, docs", [["3.11"], ["docs"]]),
        ("\n  py3.11  # the oldest\n  3.12", [["3.11"], ["3.12"]]),
        ("py{311,312}-dj{42, 52}", [["3.11", "dj42"], ["3.11", "dj52"], ["3.12", "dj42"], ["3.12", "dj52"]]),
        ("py3{9-11}", [["3.9"], ["3.10"], ["3.11"]]),
    ],
)
def test_the_list_of_environments_is_expanded_into_factors(tox, envlist, environments):
    assert tox(f"[tox]\nenvlist = {envlist}").environments == environments


def test_only_versions_of_python_3_count_as_tested(tox):
    assert tox("[tox]\nenv_list = py27, py{38,312}-a, pypy3, lint").pythons == {"3.8", "3.12"}


def test_a_huge_matrix_is_cut_off(tox):
    assert len(tox("[tox]\nenvlist = a{1-999999999}-b{1-999999999}").environments) == MAX_ENVIRONMENTS


@pytest.mark.parametrize(
    ("condition", "applies"),
    [
        ("py312", True), ("py311", False), ("!py311", True), ("!py312", False), ("py311,py312", True),
        ("py{311,312}", True), ("py312-dj52", True), ("py312-dj42", False), ("py312-!dj42", True), ("docs", False),
    ],
)  # fmt: skip
def test_a_conditional_line_is_kept_only_if_its_factors_match(tox, condition, applies):
    text = f"[tox]\nenvlist = py{{311,312}}-dj{{42,52}}, docs\n[testenv]\ndeps =\n  pytest\n  {condition}: six"
    assert tox(text).setting("deps") == (["pytest", "six"] if applies else ["pytest"])


@pytest.mark.parametrize(
    ("envlist", "deps"),
    [
        ("py312-dj{42,52}", ["django==5.2"]),
        ("py312, py312-dj52", []),
        ("py312-dj{42,main}", ["django==4.2"]),
        ("py311-dj{42,52}", ["django==5.2"]),
    ],
    ids=["the last", "the simplest", "not an unreleased one", "another Python's if this one has none"],
)
def test_one_environment_is_chosen(tox, envlist, deps):
    lines = "  dj42: django==4.2\n  dj52: django==5.2\n  djmain: django-main\n  py311: old"
    assert tox(f"[tox]\nenvlist = {envlist}\n[testenv]\ndeps =\n{lines}").setting("deps") == deps


def test_a_reference_to_another_section_is_substituted(tox):
    text = "[base]\ndeps =\n  six\n  py27: mock\n[testenv]\ndeps =\n  {[base]deps}\n  {[absent]deps}\n  pytest"
    assert tox(text).setting("deps") == ["six", "pytest"]


def test_a_section_that_refers_to_itself_does_not_loop(tox):
    assert set(tox("[testenv]\ndeps =\n  six\n  {[testenv]deps}").setting("deps")) == {"six"}


@pytest.mark.parametrize("root", ["{toxinidir}/", "{tox_root}/", "{toxinidir}{/}"])
def test_paths_are_made_relative_to_the_project(tox, root):
    assert tox(f"[testenv]\ndeps = -r{root}tests/pins.txt").setting("deps") == ["-rtests/pins.txt"]


def test_a_continued_line_is_joined_and_other_substitutions_are_left_alone(tox):
    assert tox("[testenv]\ncommands = pytest\\\n  {posargs}").setting("commands") == ["pytest {posargs}"]


def test_a_section_named_for_tests_overrides_the_default_section_key_by_key(tox):
    settings = tox("[testenv]\ndeps = six\nextras = all\n[testenv:test]\ndeps = pytest\n[testenv:docs]\ndeps = furo")
    assert (settings.setting("deps"), settings.setting("extras")) == (["pytest"], ["all"])


def test_a_setting_is_found_under_any_of_its_spellings(tox):
    assert tox("[testenv]\nset_env = A=1").setting("setenv", "set_env") == ["A=1"]


INI = "envlist = py312\n[testenv]\ndeps = six\n"


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("tox.ini", f"[tox]\n{INI}"),
        ("setup.cfg", f"[tox:tox]\n{INI}"),
        ("pyproject.toml", f'[tool.tox]\nlegacy_tox_ini = """\n[tox]\n{INI}"""'),
        ("pyproject.toml", '[tool.tox]\nenv_list = ["py312"]\nenv_run_base.deps = ["six"]'),
        ("tox.toml", 'env_list = ["3.12"]\n[env_run_base]\ndeps = ["six"]'),
    ],
)
def test_every_form_of_configuration_is_read(tox, path, text):
    settings = tox(text, path)
    assert (settings.pythons, settings.setting("deps")) == ({"3.12"}, ["six"])


def test_toml_commands_and_variables_become_lines_and_replacement_tables_are_skipped(tox):
    text = (
        '[env_run_base]\ncommands = [["pytest", "-q"]]\ndeps = ["six", {replace = "ref"}]\n'
        'set_env = {A = "1", B = {replace = "env", name = "B"}}'
    )
    settings = tox(text, "tox.toml")
    assert [settings.setting(key) for key in ("commands", "deps", "set_env")] == [["pytest -q"], ["six"], ["A=1"]]


def test_a_project_without_tox_has_no_settings(tox):
    settings = tox("", "README")
    assert (settings.environments, settings.setting("deps")) == ([], [])


@pytest.mark.parametrize("path", ["tox.ini", "tox.toml"])
def test_a_malformed_file_is_named(tox, path):
    with pytest.raises(UnbuildableError) as caught:
        tox("[testenv", path).setting("deps")
    assert f"{path} is malformed" in caught.value.detail


def test_no_command_is_run(tox, tmp_path):
    command = f"touch {tmp_path / 'mark'}"
    assert tox(f"[testenv]\ncommands_pre = {command}").setting("commands_pre") == [command]
    assert not (tmp_path / "mark").exists()
