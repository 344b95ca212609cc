"""What is compared: quantities that a torque shows, whatever terms and link parameters a fit chose.

The part of a torque that turns with the velocity is friction. The rest is fitted by a payload at the tool
and an offset at each joint, and what those leave over is compared by its size.

A file holds no covariance. But each quantity is linear in the torque, so a fit's held-out error bounds it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.control import Tool
from torquefit.jobs.comparison._fits import Fit
from torquefit.jobs.comparison._probe import Probe
from torquefit.model import motor_names
from torquefit.robot import inertia

Kind = Literal["friction", "tool", "offset", "other"]

_SPEEDS = (0.2, 0.6)  # of the top speed; dry friction shows at the first, and drag at the second
# Of that bound, as a standard error. The held-out error comes from eight regions, and 1/3 is about 1/√8.
_SHARE = 1 / 3
_PAYLOAD_SHARE, _REACH = 0.5, 0.1  # the prior of a changed tool: of the arm's moving mass, and in m
_INDEPENDENT = 100.0  # states that the probe is worth against that prior


@dataclass(frozen=True, eq=False)
class Quantity:
    """One figure of every fit."""

    kind: Kind
    owner: str  # a motor, a joint or the tool's link
    name: str
    unit: str
    values: Floats  # (fits,); or (fits, samples) where only the RMS of a difference has a meaning
    errors: Floats  # (fits,), standard errors
    torques: Floats  # (n,), the RMS torque of one unit at each joint

    def difference(self, fit: int, reference: int) -> float:
        """Return one fit's value less another's."""
        apart = self.values[fit] - self.values[reference]
        return float(np.sqrt(np.mean(apart**2)) if apart.ndim else apart)


def friction(fits: Sequence[Fit], probe: Probe) -> Iterator[Quantity]:
    """Yield each motor's whole steady friction at two speeds, averaged over the poses."""
    arm, still = fits[0].fitted.arm, np.zeros(probe.q.shape)
    uncoupling, errors = np.linalg.inv(arm.coupling), np.array([fit.errors for fit in fits])
    known = ~(np.isnan(errors).any(axis=0) @ (uncoupling != 0)) & (probe.top_speed > 0)
    at_motors = _SHARE * np.sqrt(np.nan_to_num(errors) ** 2 @ uncoupling**2)
    speeds = np.array([[float(f"{share * x:.2g}") for x in probe.top_speed] for share in _SPEEDS])

    def level(fit: Fit, speed: Floats) -> Floats:
        dq = probe.directions * speed @ uncoupling.T
        odd = (probe.torque(fit, dq, still) - probe.torque(fit, -dq, still)) / 2
        return np.mean(odd @ uncoupling * probe.directions, axis=0)

    levels = np.array([[level(fit, speed) for fit in fits] for speed in speeds])
    for k in np.flatnonzero(known):
        joint, owner, torques = arm.joints[k], motor_names(arm)[k], np.abs(arm.coupling[k])
        for speed, values in zip(speeds[:, k], levels[..., k], strict=True):
            name = f"friction at {speed:g} {joint.position_unit}/s"
            yield Quantity("friction", owner, name, joint.torque_unit, values, at_motors[:, k], torques)


def loads(fits: Sequence[Fit], probe: Probe, tool: Tool) -> Iterator[Quantity]:
    """Yield the tool's mass and first moments, the offsets, and the rest, each against the first fit."""
    first, errors = fits[0].fitted, np.array([fit.errors for fit in fits])
    known = np.flatnonzero(~np.isnan(errors).any(axis=0))
    states, errors, units = (probe.q, probe.dq, probe.ddq), errors[:, known], np.eye(len(first.arm.names))
    even = np.array([sum(probe.torque(fit, x * probe.dq, probe.ddq) for x in (1, -1)) / 2 for fit in fits])
    apart, regressor = (even - even[0])[..., known], tool.regressor(*states)
    offsets = np.broadcast_to(np.eye(len(known)), (len(probe.q), len(known), len(known)))
    columns = np.concatenate([regressor[:, known], offsets], axis=2)

    mass = _PAYLOAD_SHARE * first.dynamics.links[tool.chain, 0].sum()
    widths = np.append(mass * np.repeat([1.0, _REACH, _REACH**2], [1, 3, 6]), np.full(len(known), np.inf))
    weighted = columns / np.mean(errors**2, axis=0)[:, None] * _INDEPENDENT / len(probe.q)
    normal = np.einsum("sjk,sjl->kl", weighted, columns) + np.diag(widths**-2.0)
    gains = weighted @ np.linalg.inv(normal)  # from each torque to each parameter
    values = np.einsum("fsj,sjk->fk", apart, gains)
    spread = np.sqrt(errors**2 @ np.sum(gains**2, axis=0) * len(probe.q)) * _SHARE

    sizes = np.sqrt(np.mean(regressor**2, axis=0))
    for k in np.flatnonzero(sizes[known, :4].max(axis=0) > 1e-9).tolist():
        name, unit = inertia.PARAMETER_NAMES[k], inertia.PARAMETER_UNITS[k]
        yield Quantity("tool", tool.name, name, unit, values[:, k], spread[:, k], sizes[:, k])
    left = apart - np.einsum("sjk,fk->fsj", columns, values)
    for k, place in enumerate(known):
        joint, unit, own = first.arm.names[place], first.arm.joints[place].torque_unit, units[place]
        yield Quantity("offset", joint, "offset", unit, values[:, 10 + k], spread[:, 10 + k], own)
        yield Quantity("other", joint, "other torque", unit, left[..., k], _SHARE * errors[:, k], own)
