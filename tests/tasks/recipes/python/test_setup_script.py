"""Reads small setup.py files, without running them."""

import pytest

from ownbench.tasks.recipes.python.setup_script import MAX_ITEMS


@pytest.fixture
def read(manifests):
    return lambda text: manifests({"setup.py": text, "base.txt": "six", "requirements/test.in": "six"}).setup_py


@pytest.mark.parametrize(
    "text",
    [
        "setup(install_requires=['a', 'b'])",
        "setuptools.setup(install_requires=('a', 'b'))",
        "setup(install_requires='a\\n  b')",
        "A = ['a']\nsetup(install_requires=A + ['b'])",
        "A: list = ['a']\nsetup(install_requires=[*A, 'b'])",
        "A = ['a']\nA += ['b']\nsetup(install_requires=A)",
        "A = []\nA.append('a')\nA.extend(['b'])\nsetup(install_requires=A)",
        "A = {'run': ['a', 'b']}\nsetup(install_requires=A['run'])",
        "A = dict(install_requires=['a', 'b'])\nsetup(**A)",
        "A = {}\nA['install_requires'] = ['a', 'b']\nsetup(**A)",
        "A = {}\nA.update({'install_requires': ['a', 'b']})\nsetup(**A)",
        "if __name__ == '__main__':\n    setup(install_requires=['a', 'b'])",
        "def main():\n    A = ['a', 'b']\n    setup(install_requires=A)",
        "try:\n    setup(install_requires=['a', 'b'])\nfinally:\n    pass",
    ],
)
def test_literals_and_variables_are_followed(read, text):
    script = read(text)
    assert (script.lines("install_requires"), script.is_certain) == (["a", "b"], True)


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("A = open('base.txt').read().splitlines()", "base.txt"),
        ("with open('base.txt') as file:\n    A = [line.strip() for line in file]", "base.txt"),
        ("A = (HERE / 'base.txt').read_text()", "base.txt"),
        ("A = read(os.path.join('requirements', 'test.in'))", "requirements/test.in"),
        ("A = requirements('test.in')", "requirements/test.in"),
    ],
)
def test_reading_a_requirements_file_becomes_a_reference_to_it(read, text, path):
    script = read(f"{text}\nsetup(install_requires=A)")
    assert (script.lines("install_requires"), script.is_certain) == ([f"-r {path}"], True)


@pytest.mark.parametrize(
    ("text", "known"),
    [
        ("setup(install_requires=compute())", []),
        ("setup(install_requires=['a'] + compute())", ["a"]),
        ("setup(install_requires=open('absent.txt').readlines())", []),
        ("REQUIRED = ['a']\nif old:\n    REQUIRED.append('b')\nsetup(install_requires=REQUIRED)", ["a"]),
        ("print 'Python 2'\nsetup(install_requires=['a'])", []),
    ],
)
def test_requirements_that_are_computed_are_marked_uncertain(read, text, known):
    script = read(text)
    assert (script.lines("install_requires"), script.is_certain) == (known, False)


@pytest.mark.parametrize("text", ["", "setup(name=compute())", "print 'Python 2'"])
def test_a_script_with_no_install_requires_is_certain(read, text):
    assert read(text).is_certain


def test_only_a_known_string_is_returned_as_text(read):
    script = read("NAME = 'calc'\nsetup(name=NAME, version=compute(), packages=['calc'])")
    assert [script.text(key) for key in ("name", "version", "packages", "absent")] == ["calc", None, None, None]


def test_a_marker_in_the_name_of_an_extra_moves_to_its_requirements(read):
    script = read("""setup(extras_require={'test': ['a'], 'test:os_name=="nt"': 'b', ':os_name=="nt"': ['c']})""")
    assert script.extras == {"test": ["a", 'b; os_name=="nt"'], "": ['c; os_name=="nt"']}


def test_a_list_that_keeps_doubling_is_cut_off(read):
    script = read("A = ['a']\n" + "A = A + A\n" * 64 + "setup(install_requires=A)")
    assert len(script.lines("install_requires")) == MAX_ITEMS


def test_no_code_is_run(read, tmp_path):
    write = f"open({str(tmp_path / 'mark')!r}, 'w')"
    script = read(f"import absent\n{write}\nwith {write} as file:\n    setup(name='calc', version={write})")
    assert script.text("name") == "calc"
    assert not (tmp_path / "mark").exists()
