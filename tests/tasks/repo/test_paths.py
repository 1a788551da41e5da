import pytest

from ownbench.tasks.repo.paths import is_source, is_test


@pytest.mark.parametrize(
    "path",
    [
        "tests/data/a.bin",
        "pkg/tests/helpers.py",
        "test_a.py",
        "pkg/a_test.py",
        "app/tests.py",
        "conftest.py",
        "testing/a.py",
    ],
)
def test_tests_and_their_support_are_tests(path):
    assert is_test(path)
    assert not is_source(path)


@pytest.mark.parametrize(
    "path", ["src/pkg/testing.py", "pkg/testing/tools.py", "pkg/latest.py", "news/views.py", "pkg/templates/a.html"]
)
def test_code_and_its_data_are_source(path):
    assert is_source(path)


@pytest.mark.parametrize(
    "path", ["README.md", "docs/conf.py", ".github/ci.yml", "pyproject.toml", "uv.lock", "CHANGES"]
)
def test_docs_and_packaging_are_neither(path):
    assert not is_source(path)
    assert not is_test(path)
