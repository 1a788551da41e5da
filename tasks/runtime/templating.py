"""Renders the Jinja templates in a package's `templates` folder."""

import shlex

import jinja2

from ownbench.schemas import example_models


def render(package: str, template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["quote"] = shlex.quote
    environment.globals["example_models"] = example_models
    return environment.get_template(template).render(values)
