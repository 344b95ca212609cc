"""Each setting's interval, and whether the logs measured it or it was borrowed."""

from collections.abc import Iterator

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.kernels.servos import SETTINGS
from torquefit.robot import Joint
from torquefit.twin._results import Estimate, Label
from torquefit.twin._settings import DELAY, GAIN, LOGARITHMIC, PER_GAIN, Prior, unit_of, used_in

KNOWN = 0.35  # the deviation of a logarithm, up to which a 95% interval is within a factor of two
_NARROWED = 0.15  # of the usual prior's spread, for a setting that has no logarithm
_DEVIATIONS = 1.96 * np.array([-1, 1])
_IMPEDANCE = {"stiffness": "N/m", "turning_stiffness": "N·m/rad", "damping": "N·s/m"}
_IMPEDANCE |= {"turning_damping": "N·m·s/rad"}


def servo_estimates(
    joint: Joint, values: Floats, prior: Prior, own: Floats, shared: Floats
) -> Iterator[Estimate]:
    """Yield a servo's estimates, given the covariance of x by its `own` motion, and by `prior` too."""
    to_values = np.eye(len(SETTINGS))
    to_values[PER_GAIN, GAIN] = 1
    alone, together = (np.sqrt(np.diag(to_values @ x @ to_values.T).clip(0)) for x in (own, shared))
    small, lent = (
        np.where(LOGARITHMIC, KNOWN, _NARROWED * prior.usual_spread),
        prior.spread < prior.usual_spread,
    )
    for k in np.flatnonzero(used_in(values)):
        ends, relative = _DEVIATIONS * together[k], PER_GAIN[k] and own[k, k] < KNOWN**2
        low, high = (values[k] * np.exp(ends) if LOGARITHMIC[k] else values[k] + ends).tolist()
        label: Label = "not measured"
        if max(alone[k], together[k]) < small[k]:
            label = "too small to measure" if low <= 0 <= high else "measured"
        elif lent[GAIN if relative else k]:
            label = "borrowed"
        elif relative:
            label = "measured relative to the gain"
        low = max(low, 0.0) if k == DELAY else low
        yield Estimate(
            joint.name, SETTINGS[k], unit_of(SETTINGS[k], joint), float(values[k]), low, high, label
        )


def impedance_estimates(flange: str, values: Floats, covariance: Floats) -> Iterator[Estimate]:
    """Yield those of an impedance, whose x are its springs' logarithms and its dampers' ratios to them."""
    to_values = np.eye(4) + np.eye(4, k=-2)
    deviations = np.sqrt(np.diag(to_values @ covariance @ to_values.T))
    for (name, unit), value, deviation in zip(_IMPEDANCE.items(), values.tolist(), deviations, strict=True):
        low, high = (value * np.exp(_DEVIATIONS * deviation)).tolist()
        label: Label = "measured" if deviation < KNOWN else "not measured"
        yield Estimate(flange, f"impedance_{name}", unit, value, low, high, label)
