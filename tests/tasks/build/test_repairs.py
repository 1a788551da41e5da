import pytest

from ownbench.tasks.build.repairs import RepairCache, Repairs, packages_missing_in


@pytest.mark.parametrize(
    ("log", "packages"),
    [
        ("  src/x.c:3:10: fatal error: libpq-fe.h: No such file or directory", ["libpq-dev"]),
        ("x.c:1:10: fatal error: 'openssl/ssl.h' file not found", ["libssl-dev"]),
        ("Error: pg_config executable not found.", ["libpq-dev"]),
        ("/bin/sh: 1: pkg-config: not found", ["pkg-config"]),
        ("setup.sh: line 3: make: command not found", ["make"]),
        ("error: command 'gcc' failed: No such file or directory", ["build-essential"]),
        (
            "FileNotFoundError: [Errno 2] No such file or directory: 'curl-config'",
            ["libcurl4-openssl-dev", "libssl-dev"],
        ),
        ("ImportError: libGL.so.1: cannot open shared object file: No such file or directory", ["libgl1"]),
        ("/usr/bin/ld: cannot find -lz: No such file or directory", ["zlib1g-dev"]),
        ("Package cairo was not found in the pkg-config search path.", ["libcairo2-dev"]),
        ("The system library `alsa` required by crate `alsa-sys` was not found.", ["libasound2-dev"]),
        ('exec: "gcc": executable file not found in $PATH', ["build-essential"]),
        ("error: linker `cc` not found", ["build-essential"]),
        ("Exception: Can not find valid pkg-config name.", ["default-libmysqlclient-dev", "pkg-config"]),
        ("fatal error: our/own.h: No such file or directory\nfrobnicate: not found", []),
        ("gcc -c x.c -include zlib.h\nmake: Nothing to be done", []),
    ],
)
def test_a_log_names_the_packages_of_what_it_misses(log, packages):
    assert packages_missing_in(f"Building.\n{log}\nDone.") == packages


def test_repairs_add_up_for_one_repository_only(workspace):
    shop, repair = RepairCache(workspace, "shop"), {"digest": {".": {"setup": ["make"]}}}
    shop.add(Repairs(packages=("make",)))
    shop.add(Repairs(packages=("cmake", "make"), by_the_author=repair))
    assert shop.read() == Repairs(packages=("cmake", "make"), by_the_author=repair)
    assert RepairCache(workspace, "other").read() == Repairs()
