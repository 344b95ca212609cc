"""A twin's servos as a Python module for mjlab or Isaac Lab."""

import pprint
import textwrap

import jinja2

from torquefit.export.twins._limits import limitations
from torquefit.twin import FittedTwin, ranges_by_name, settings_by_name


def twin_python(fitted: FittedTwin, simulator: str) -> bytes:
    """Return the module for "mjlab" or "isaaclab". The user's names stand in it only as string literals."""
    plant = fitted.export
    modules = jinja2.Environment(
        loader=jinja2.PackageLoader("torquefit.export.twins"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
    )
    modules.filters["literal"] = lambda value: pprint.pformat(value, width=100, sort_dicts=False)
    return (
        modules.get_template(f"{simulator}.py.jinja")
        .render(
            limitations=textwrap.fill(limitations(fitted), 100),
            servos=settings_by_name(plant),
            ranges=ranges_by_name(plant, fitted.export_widths),
            compensated=plant.compensated,
        )
        .encode()
    )
