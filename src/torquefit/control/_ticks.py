"""What everything that runs once a control tick has in common."""

import math

import numpy as np
from numpy.typing import ArrayLike

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.kernels import relax
from torquefit.model import ABSURD, Fitted, Model, fitted_of, plausible


def causal(model: Model, place: str) -> Fitted:
    if fitted_of(model, place).dynamics.look_ahead:
        cause = "The model's network needs the motion that is still to come."
        raise InputError(place, cause, "Fit a causal one, such as --architecture gru.", code="unsupported")
    return model._fitted


def positive(place: str, name: str, value: float) -> float:
    if not 0 < value < math.inf:
        mend = "Give a finite number above zero."
        raise InputError(f"{place}, {name}", f"It is {value}.", mend, code="bad-argument")
    return float(value)


def per_joint(place: str, name: str, value: ArrayLike, count: int, zero: bool = False) -> Floats:
    """A setting that is one number for all joints or one for each, and above zero unless `zero`."""
    values = np.array(value, dtype=float)
    if (
        values.shape not in ((), (count,))
        or not (np.isfinite(values) & (values >= 0) & (zero | (values > 0))).all()
    ):
        least = "zero or more" if zero else "above zero"
        mend = f"Give one finite number {least}, or {count}."
        raise InputError(f"{place}, {name}", f"It is {values.tolist()}.", mend, code="bad-argument")
    return values * np.ones(count)


def one_row(place: str, count: int, finite: bool = True, **signals: ArrayLike) -> list[Floats]:
    """Each signal as a (1, count) array."""
    rows = []
    for name, signal in signals.items():
        rows.append(np.array(signal, dtype=float)[None])
        if rows[-1].shape != (1, count):
            raise InputError(
                place, f"{name} has shape {rows[-1].shape[1:]}.", f"Give {count} numbers.", code="bad-shape"
            )
        if finite and not plausible(rows[-1]):
            raise InputError(
                place,
                f"{name} is not finite, or absurdly large.",
                "Skip this tick, or stop the arm.",
                code="not-finite",
            )
    return rows


def elapsed(place: str, dt: float | None, period: float) -> Floats:
    if dt is not None and not 0 < dt < ABSURD:
        raise InputError(place, f"dt is {dt}.", "Give the seconds since the last tick.", code="bad-argument")
    return np.array([period if dt is None else dt], dtype=float)


class LowPass:
    """A causal first-order filter down the rows of arrays, which continues from call to call."""

    def __init__(self, hertz: float) -> None:
        self._rate = 2 * math.pi * hertz
        self._last: Floats | None = None

    def __call__(self, signal: Floats, dt: Floats) -> Floats:
        flat = np.ascontiguousarray(signal.reshape(len(signal), -1))
        retained = np.exp(-self._rate * dt)[:, None] * np.ones_like(flat)
        filtered = relax(flat, retained, np.zeros(flat.shape[1]) if self._last is None else self._last)
        self._last = filtered[-1].copy()
        return filtered.reshape(signal.shape)


class SpikeFilter:
    """Controllers do log single wild rows. A value beyond `limits` from the median of the last three
    becomes that median."""

    def __init__(self, limits: Floats | float) -> None:
        self._limits = limits
        self._recent: Floats | None = None

    def __call__(self, *signals: Floats) -> Floats:
        """(signals, rows, n), as `limits` is (signals, n)."""
        rows = np.stack(signals, axis=1)
        self._recent = np.concatenate([rows[[0, 0]] if self._recent is None else self._recent[-2:], rows])
        a, b = self._recent[:-2], self._recent[1:-1]
        median = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), rows))
        return np.where(np.abs(rows - median) > self._limits, median, rows).swapaxes(0, 1)
