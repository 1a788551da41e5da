import jinja2

from ownbench.tasks.runtime.templating import render
from support.machine import CHECKOUT


def test_every_template_parses_though_some_serve_only_rare_tasks():
    templates = [*CHECKOUT.glob("tasks/**/*.j2"), *CHECKOUT.glob("web/**/*.j2")]
    assert len([jinja2.Environment().parse(path.read_text(), filename=str(path)) for path in templates]) > 50


def test_the_shells_own_braces_survive():
    script = render("ownbench.tasks.build", "environment/dependencies/lend.sh.j2")
    assert script.startswith("#!/usr/bin/env bash\n")
    assert '"${%s:-}"' in script
