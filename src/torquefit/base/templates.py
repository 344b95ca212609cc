"""Templates of source files. HTML has its own, in `report`, which escape what they are given."""

from collections.abc import Callable

import jinja2


def source_templates(package: str, **filters: Callable[..., object]) -> jinja2.Environment:
    """Return the templates in a package's `templates` folder. Users' text must pass one of the `filters`."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= filters
    return templates
