"""Fills the templates of the source and its header."""

import math
import re
from pathlib import Path

import jinja2
import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.control import _guard as guard
from torquefit.control._ticks import ABSURD
from torquefit.export.c._step import Bodies
from torquefit.export.c._tape import literal
from torquefit.model import MEMORY_SECONDS, Fitted, Network

_EXAMPLE_TICKS, _EXAMPLE_STEP = 24, 0.03
_NOT_IN_C = ("input_mean", "input_scale", "rehearsal")  # the tape holds the first two


def to_c(fitted: Fitted, source: Path) -> dict[Path, bytes]:
    """The source and its header. Every name in them starts with the file's."""
    if source.suffix != ".c" or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", source.stem):
        cause = "The C functions take their names from this file's, and it cannot give them one."
        raise InputError(source, cause, "Use letters, digits and underscores, and end it in .c, as in arm.c.")
    network = fitted.dynamics.network
    if network and network.design.architecture not in ("mlp", "gru"):
        cause = f"The C export holds an mlp or a gru, and this model has a {network.design.architecture}."
        raise InputError(source, cause, "Fit with --architecture gru, or export --to onnx.")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("torquefit.export.c"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"text": _text, "numbers": _numbers}
    name, header, example = source.stem.replace("-", "_"), source.with_suffix(".h"), _example(fitted)
    size = max(1.0, np.abs(np.nan_to_num(example[:, 3:])).max())
    values = {
        "name": name,
        "NAME": name.upper(),
        "header": header.name,
        "joints": fitted.arm.names,
        "bodies": Bodies(fitted.dynamics),
        "series": _series,
        "network": network,
        "design": network and network.design,
        "arrays": network and _arrays(network),
        "remembered": MEMORY_SECONDS,
        "bounds": guard.Bounds.of(fitted),
        "reasons": [reason.upper().replace("-", "_") for reason in guard.REASONS],
        "absurd": ABSURD,
        "range_margin": guard.RANGE_MARGIN,
        "fade_in": guard.FADE_IN,
        "fade_out": guard.FADE_OUT,
        "stale_periods": guard.STALE_PERIODS,
        "example": example,
        "example_step": _EXAMPLE_STEP,
        "tolerance": f"{(1e-5 if network else 1e-9) * size:.1e}",
    }
    files = {source: "model.c", header: "model.h"}
    return {path: templates.get_template(own).render(values).encode("ascii") for path, own in files.items()}


def _text(text: str) -> str:
    """A string literal in which no character can end it, or start a trigraph."""
    return '"' + re.sub(rb"[^\w .-]", lambda byte: b"\\%03o" % byte[0][0], text.encode()).decode() + '"'


def _numbers(values: Floats) -> str:
    if values.ndim > 1:
        return "{" + ",\n    ".join(map(_numbers, values)) + "}"
    spelled = [f"{x:.8e}f" for x in values] if values.dtype == np.float32 else list(map(literal, values))
    return "{" + ",\n    ".join(", ".join(spelled[k : k + 8]) for k in range(0, len(spelled), 8)) + "}"


def _series(first: int, count: int, square: str) -> str:
    """Σ squareᵏ / (first + 2k)!, in Horner's form."""
    *outer, last = (literal(1 / math.factorial(first + 2 * k)) for k in range(count))
    return "".join(f"{factor} + {square} * (" for factor in outer) + last + ")" * len(outer)


def _arrays(network: Network) -> dict[str, Floats]:
    """Flat, but for the axis of the ensemble's members."""
    members = network.design.weights()
    return {
        key: (values.reshape(len(values), -1) if key in members else values.ravel()).astype(np.float32)
        for key, values in network.arrays.items()
        if key not in _NOT_IN_C
    }


def _example(fitted: Fitted) -> Floats:
    """(ticks, 5, n): a small motion with reversals, and Python's torque and uncertainty along it."""
    dynamics, count = fitted.dynamics, len(fitted.arm.names)
    rates = np.linspace(5.0, 9.0, count)
    phase = _EXAMPLE_STEP * np.arange(_EXAMPLE_TICKS)[:, None] * rates + np.arange(count)
    swing = 0.04 * np.sin(phase)
    states = dynamics.drive.centre + swing, 0.04 * rates * np.cos(phase), -swing * rates**2
    elapsed = np.full(_EXAMPLE_TICKS, _EXAMPLE_STEP)
    uncertainty = np.zeros_like(swing)
    if dynamics.network:
        uncertainty = dynamics.network_outputs(states, elapsed, {})[1]
    return np.stack([*states, dynamics.torque(states, elapsed=elapsed), uncertainty], axis=1)
