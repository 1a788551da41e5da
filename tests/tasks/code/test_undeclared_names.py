import pytest

from ownbench.tasks.code.undeclared_names import undeclared_names
from ownbench.tasks.code.uses import uses_in


@pytest.mark.parametrize(
    ("reference", "tests"),
    [
        ({"a.py": 'options.get("retries")'}, {"test_a.py": "run(retries=2)"}),
        ({"a.py": "clock.retries()"}, {"test_a.py": 'patch("a.clock.retries")'}),
        ({"a.js": "f(options.retries)"}, {"a.test.js": "run({ retries: 2 })"}),
        ({"a.rs": 'fn f() { g("retries"); }'}, {"tests/a.rs": "#[job(retries)]\nstruct A;"}),
        ({"a.rb": "def retries\nend"}, {"a_spec.rb": "job.retries"}),
    ],
)
def test_a_name_without_a_parsed_definition_is_found_unless_the_base_has_it(parse_change, reference, tests):
    for base, expected in (({}, {"retries"}), ({"old.txt": '"retries"'}, set())):
        change = parse_change(base, reference, tests)
        assert undeclared_names(change, change.tests(), uses_in(change.tests())) == expected
