"""Detects, builds and runs Rust projects."""

import hashlib
import io
import json
import shutil
import subprocess
import sys
import tarfile
import threading
import tomllib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import pytest

from ownbench.schemas.errors import UnbuildableError
from ownbench.schemas.records import SandboxKind
from ownbench.tasks.agents.baselines import BASELINE_AGENTS
from ownbench.tasks.recipes.rust import run_cargo
from ownbench.tasks.recipes.rust.features import more_features
from ownbench.tasks.recipes.rust.manifests import CargoWorkspace
from ownbench.tasks.repo.mirror import RepoMirror
from ownbench.tasks.repo.snapshot import Snapshot
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.verifier.junit import read_statuses
from support.agents import Scripted
from support.machine import missing
from support.repos import Repo
from support.stages import build_one, draft, has_canary, trial

CODE = "pub fn add(a: i32, b: i32) -> i32 { a - b }\n"
FIXED = CODE.replace("a - b", "a + b")
ADDS = "#[test]\nfn adds() { assert_eq!(calc::add(1, 2), 3); }\n"
FIX = {"src/lib.rs": FIXED, "tests/add.rs": ADDS}


def manifest(rest="", name="calc"):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n{rest}\n'


def unit_tests(**bodies):
    tests = "".join(f"    #[test]\n    fn {name}() {{ {body} }}\n" for name, body in bodies.items())
    return f"\n#[cfg(test)]\nmod tests {{\n{tests}}}\n"


def crates_of(workspace, repo, folder="."):
    repository = RepoMirror.fetch(workspace, str(repo.path))
    return CargoWorkspace(Snapshot(repository, repository.resolve("HEAD"), folder))


@pytest.fixture
def cargo():
    if not shutil.which("cargo"):
        missing("cargo")


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """Publishes a crate in a registry on this machine, which the repository knows as `own`."""
    folder = tmp_path / "registry"
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    url = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "cargo-home"))

    def publish(name, version, day, source):
        index, archive = folder / name[:2] / name[2:4] / name, folder / "dl" / name / version / "download"
        for path in (index, archive):
            path.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(archive, "w:gz") as crate:
            for path, text in (("Cargo.toml", manifest(name=name).replace("0.1.0", version)), ("src/lib.rs", source)):
                member = tarfile.TarInfo(f"{name}-{version}/{path}")
                member.size = len(text)
                crate.addfile(member, io.BytesIO(text.encode()))
        facts = {"name": name, "vers": version, "deps": [], "features": {}, "pubtime": f"{day}T00:00:00Z"}
        with index.open("a") as lines:
            print(json.dumps(facts | {"cksum": hashlib.sha256(archive.read_bytes()).hexdigest()}), file=lines)
        (folder / "config.json").write_text(json.dumps({"dl": f"{url}/dl"}))

    publish.folder, publish.config = folder, {".cargo/config.toml": f'[registries.own]\nindex = "sparse+{url}/"\n'}
    threading.Thread(target=server.serve_forever, args=(0.05,)).start()
    yield publish
    server.shutdown()
    server.server_close()


def test_features_that_code_depends_on_are_chosen_but_not_those_that_would_break_the_build(workspace, tmp_path):
    features = dict.fromkeys(("std", "json", "unused", "no_std", "simd", "tls_a", "tls_b", "for_test"), ())
    features |= {"default": ["std"], "all": ["simd"]}
    rest = "[features]\n" + "".join(f"{name} = {json.dumps(on)}\n" for name, on in features.items())
    rest += '[dependencies]\nserde = { version = "1", optional = true }\n'
    rest += '[[test]]\nname = "a"\nrequired-features = ["for_test"]\n'
    code = '#![cfg_attr(feature = "simd", feature(portable_simd))]\n'
    code += '#[cfg(all(feature = "tls_a", feature = "tls_b"))]\ncompile_error!("choose one");\n'
    code += "".join(f'#[cfg(feature = "{name}")]\nmod {name};\n' for name in ("std", "json", "no_std", "serde", "all"))
    repo = Repo(tmp_path / "calc", {"Cargo.toml": manifest(rest), "src/lib.rs": code})
    assert more_features(crates_of(workspace, repo)) == ["calc/for_test", "calc/json", "calc/serde", "calc/tls_a"]


def test_a_member_finds_its_workspace_and_what_it_inherits(workspace, tmp_path):
    files = {
        "Cargo.toml": '[workspace]\nmembers = ["crates/*"]\nexclude = ["crates/out"]\ndependencies.log = "0.4"\n',
        "crates/a/Cargo.toml": manifest('[dependencies]\nlog.workspace = true\nb.path = "../../b"'),
        "crates/a/template/Cargo.toml": "{{ not TOML }}",
        "crates/out/Cargo.toml": manifest(name="out"),
        "b/Cargo.toml": manifest(name="b"),
    }
    repo = Repo(tmp_path / "calc", files)
    member = crates_of(workspace, repo, "crates/a")
    assert (member.root, list(member.manifests)) == (".", [".", "b", "crates/a"])
    assert [(name, spec["version"]) for name, spec in member.external] == [("log", "0.4")]
    assert crates_of(workspace, repo, "crates/out").root == "crates/out"


@pytest.mark.parametrize("text", ["[package", "dependencies = 3\n" + manifest()])
def test_a_change_with_a_malformed_manifest_is_rejected(workspace, tmp_path, text):
    repo = Repo(tmp_path / "calc", {"Cargo.toml": text, "src/lib.rs": CODE})
    repo.commit("Fix (#1)", FIX)
    with pytest.raises(UnbuildableError) as caught:
        draft(workspace, repo, tmp_path / "task")
    assert caught.value.reason == "has a manifest that cannot be read"


def test_a_lock_file_is_kept_and_the_sandbox_learns_only_the_added_versions(workspace, tmp_path):
    def lock(*names):
        source = "registry+https://github.com/rust-lang/crates.io-index"
        return "".join(f'[[package]]\nname = "{name}"\nversion = "1.0.3"\nsource = "{source}"\n' for name in names)

    old = manifest('[dependencies]\nold = "1"')
    repo = Repo(tmp_path / "calc", {"Cargo.toml": old, "Cargo.lock": lock("old"), "src/lib.rs": CODE})
    new = {"Cargo.toml": old + 'new = "1"\n[features]\nsecret = []\n', "Cargo.lock": lock("new", "old")}
    repo.commit("Fix (#1)", FIX | new)
    folder = draft(workspace, repo, tmp_path / "task").folder.environment / "dependencies" / "1"
    assert (folder / "base/Cargo.lock").read_text() == lock("old")
    added = tomllib.loads((folder / "added/Cargo.toml").read_text())["dependencies"].values()
    assert [(spec["package"], spec["version"]) for spec in added] == [("new", "=1.0.3")]
    assert not [path for path in folder.rglob("*") if path.is_file() and "secret" in path.read_text()]


@pytest.mark.slow
def test_other_tests_still_report_after_an_abort_or_a_compile_error(cargo, tmp_path):
    documented = "/// ```\n/// assert_eq!(calc::add(2, 1), 1);\n/// ```\n///\n/// ```ignore\n/// no\n/// ```\n"
    files = {
        "Cargo.toml": manifest(
            '[workspace]\nmembers = ["derive"]\n[features]\nextra = []\n[[test]]\nname = "own"\nharness = false'
        ),
        "src/lib.rs": documented + CODE + unit_tests(a_aborts="std::process::abort()", same=""),
        "tests/broken.rs": "#[test]\nfn same() { absent(); }\n",
        "tests/gated.rs": '#![cfg(feature = "extra")]\n#[test]\n#[ignore]\nfn same() {}\n',
        "tests/own.rs": "fn main() {}\n",
        "tests/leaks.rs": 'extern "C" { fn atexit(f: extern "C" fn()); }\n'
        'extern "C" fn end() { std::process::abort() }\n'
        "#[test]\nfn same() { unsafe { atexit(end) } }\n",
        "derive/Cargo.toml": manifest("[lib]\nproc-macro = true", "derive"),
        "derive/src/lib.rs": unit_tests(same='assert!(std::path::Path::new("../derive").exists())'),
    }
    repo, report = Repo(tmp_path / "calc", files), tmp_path / "report.xml"
    command = [sys.executable, run_cargo.__file__, report, "--features=calc/extra,calc/not_yet"]
    subprocess.run(command, cwd=repo.path, check=True)
    in_both = {
        "calc tests::a_aborts": "failed",
        "calc tests::same": "passed",
        "calc::own (whole target)": "passed",
        "calc::leaks same": "passed",
        "derive tests::same": "passed",
    }
    assert read_statuses(report, "dotted", []) == {
        **in_both,
        **{f"{test} [more features]": status for test, status in in_both.items()},
        "calc::gated same [more features]": "skipped",
        "doctest src/lib.rs - add": "passed",
        **{
            f"calc::{target}{features} (outside any test)": "failed"
            for target in ("broken", "leaks")
            for features in ("", " [more features]")
        },
    }
    named = {case.get("name"): case.get("file") for case in ElementTree.parse(report).iter("testcase")}
    assert (named["derive tests::same"], named["doctest src/lib.rs - add"]) == ("derive/src/lib.rs", None)


@pytest.mark.slow
def test_with_no_lock_file_crates_are_pinned_as_of_the_merge_and_work_offline(cargo, registry, workspace, tmp_path):
    registry("first", "1.0.0", "2024-01-01", "pub const ONE: i32 = 1;")
    registry("first", "1.1.0", "2025-01-01", "// broken since")
    registry("summer", "1.0.0", "2024-01-01", FIXED)
    old = manifest('[dependencies]\nfirst = { version = "1", registry = "own" }')
    one = {"tests/one.rs": "#[test]\nfn one() { calc::add(first::ONE, 1); }\n"}
    repo = Repo(tmp_path / "calc", {"Cargo.toml": old, "src/lib.rs": CODE} | one | registry.config)
    new = {"Cargo.toml": old + 'summer = { version = "1", registry = "own" }\n', "src/lib.rs": "pub use summer::add;\n"}
    repo.commit("Fix (#1)", FIX | new)
    version, validation = build_one(workspace, repo)
    assert (version.fail_to_pass, version.pass_to_pass) == (("calc::add adds",), ("calc::one one",))
    assert has_canary(workspace, version)
    assert "Compiling first" not in (workspace.root / validation.gates[-1].log).read_text()
    shutil.rmtree(registry.folder)
    assert trial(workspace, "oracle").outcome == "pass"


@pytest.mark.slow
def test_in_docker_hidden_inline_tests_replace_the_agents_own(workspace, tmp_path, docker, monkeypatch):
    if not PROVIDERS[SandboxKind.DOCKER].can_have("rust:1-slim-bookworm"):
        missing("the image rust:1-slim-bookworm")
    same = "pub fn same(a: i32) -> i32 { a }\n" + unit_tests(keeps="assert_eq!(super::same(1), 1)")
    files = {"Cargo.toml": manifest(), "src/lib.rs": f"pub mod same;\n{CODE}", "src/same.rs": same}
    repo = Repo(tmp_path / "calc", files)
    documented = "/// ```\n/// calc::add(1, 2);\n/// ```\n"
    tests = unit_tests(adds="assert_eq!(super::add(1, 2), 3)")
    repo.commit("Fix (#1)", {"src/lib.rs": f"pub mod same;\n{documented}{FIXED}{tests}"})
    version, _ = build_one(workspace, repo, docker)
    assert (version.fail_to_pass, version.pass_to_pass) == (("calc tests::adds",), ("calc same::tests::keeps",))
    solve = f"sed -i 's/a - b/b + a/' src/lib.rs; echo '{unit_tests(adds='')}' >>src/lib.rs"
    scripts = {
        f"{solve}; cargo test": "pass",
        f"{solve}; sed -i 's/{{ a }}/{{ -a }}/; s/, 1)/, -1)/' src/same.rs; cargo test": "fail",
    }
    for script, outcome in scripts.items():
        monkeypatch.setitem(BASELINE_AGENTS, "scripted", Scripted(script, version=script))
        assert trial(workspace, "scripted", docker).outcome == outcome


def test_making_a_lock_file_runs_no_program_that_the_repository_names(workspace, tmp_path, cargo, registry):
    registry("plus", "1.0.0", "2024-01-01", "")
    (program := tmp_path / "program").write_text(f"#!/bin/sh\ntouch {tmp_path / 'mark'}\nexit 1\n")
    program.chmod(0o755)
    config = registry.config[".cargo/config.toml"] + f'credential-provider = "{program}"\n'
    config += f'[build]\nrustc = "{program}"\nrustc-wrapper = "{program}"\n'
    files = {
        "Cargo.toml": manifest('[dependencies]\nplus = { version = "1", registry = "own" }'),
        "src/lib.rs": CODE,
        "rust-toolchain.toml": f'[toolchain]\npath = "{tmp_path}"\n',
        **dict.fromkeys((".cargo/config.toml", ".cargo/config"), config),
    }
    repo = Repo(tmp_path / "calc", files)
    repo.commit("Fix (#1)", FIX)
    task = draft(workspace, repo, tmp_path / "task").folder
    assert 'name = "plus"' in (task.environment / "dependencies/1/base/Cargo.lock").read_text()
    assert not (tmp_path / "mark").exists()
