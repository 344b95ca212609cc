"""A servo's settings: what each means, how a fit moves it, and the effects that they make up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.kernels.servos import HISTORY, SETTINGS, STEP, UNLIMITED
from torquefit.robot import Joint

LONGEST_DELAY = (HISTORY - 2) * STEP


@dataclass(frozen=True)
class Setting:
    """The fit moves x, where the value is x or exp(x), times the gain if `per_gain`.

    Positions show only ratios to the gain, so those have the priors. The figures are for a turning joint.
    """

    unit: str
    usual: float
    spread: float  # of the prior on x
    bounds: tuple[float, float]
    absent: float = 0.0  # the value of a servo that lacks it
    per_gain: bool = False
    angular: bool = False  # whether the figures shrink with a sliding joint's travel
    logarithmic: bool = True


TABLE = {
    "gain": Setting("{torque}/{position}", 1.0, 2.0, (1e-4, 1e8)),
    # Less damping than this would let the explicit gain run away.
    "damping": Setting("{torque}·s/{position}", 0.05, 1.5, (STEP, 5.0), per_gain=True),
    "armature": Setting("{torque}·s²/{position}", 1e-3, 2.0, (1e-6, 1.0), per_gain=True),
    "friction": Setting("{torque}", 0.005, 2.0, (1e-5, 1.0), per_gain=True, angular=True),
    "delay": Setting("s", 0.03, 0.1, (0.0, LONGEST_DELAY), logarithmic=False),
    "offset": Setting("{position}", 0.0, 0.03, (-1.0, 1.0), angular=True, logarithmic=False),
    "torque_limit": Setting("{torque}", 0.5, 1.5, (0.01, 20.0), UNLIMITED, per_gain=True, angular=True),
    "load_friction": Setting("", 0.1, 1.5, (1e-3, 2.0)),
    "drive_friction": Setting("", 0.1, 1.5, (1e-3, 0.8)),
    "stiction": Setting("", 0.3, 1.5, (1e-2, 10.0)),
    "stiction_speed": Setting("{position}/s", 0.1, 1.5, (5e-3, 5.0), 1.0, angular=True),
    "backlash": Setting("{position}", 0.01, 1.0, (1e-4, 0.1), angular=True),
    "deadband": Setting("{position}", 0.002, 1.0, (1e-4, 0.1), angular=True),
    "speed_limit": Setting("{position}/s", 4.0, 1.0, (0.05, 100.0), UNLIMITED, angular=True),
    "acceleration_limit": Setting("{position}/s²", 30.0, 1.5, (0.2, 3e3), UNLIMITED, angular=True),
    "command_lag": Setting("s", 0.02, 1.5, (1e-3, 2.0)),
    "integral_gain": Setting("{torque}/({position}·s)", 2.0, 1.0, (0.3, 50.0), per_gain=True),
    "feedforward": Setting("{torque}·s/{position}", 0.02, 1.5, (1e-4, 2.0), per_gain=True),
    "derivative_gain": Setting("{torque}·s/{position}", 0.05, 1.5, (1e-4, 5.0), per_gain=True),
}
assert tuple(TABLE) == SETTINGS
BASIC = SETTINGS[:6]
EFFECTS = {
    "torque limit": ("torque_limit",),
    "derivative gain": ("torque_limit", "derivative_gain"),  # without the limit, it is more damping
    "load friction": ("load_friction", "drive_friction"),
    "stiction": ("stiction", "stiction_speed"),
    "backlash": ("backlash",),
    "deadband": ("deadband",),
    "speed limit": ("speed_limit",),
    "acceleration limit": ("acceleration_limit",),
    "command lag": ("command_lag",),
    "integral gain": ("integral_gain",),
    "feedforward": ("feedforward",),
}
EXPORTED = ("torque limit", "derivative gain")  # the effects that simulators' own actuators have
GAIN, DAMPING, ARMATURE, FRICTION, DELAY, OFFSET = range(6)
ABSENT, PER_GAIN, LOGARITHMIC = (
    np.array([getattr(setting, field) for setting in TABLE.values()])
    for field in ("absent", "per_gain", "logarithmic")
)


def among(*names: str) -> Flags:
    """Return which of the settings have these names."""
    return np.array([name in names for name in SETTINGS])


def effects_in(used: Flags) -> list[str]:
    """Return the effects whose settings are all `used`."""
    return [name for name, settings in EFFECTS.items() if used[among(*settings)].all()]


def used_in(servos: Floats) -> Flags:
    """Return which of (..., settings) values a servo has. One with no gain has none."""
    return np.asarray(((servos != ABSENT) | among(*BASIC)) & (servos[..., :1] > 0))


def unit_of(name: str, joint: Joint) -> str:
    """Return a setting's unit at a joint."""
    unit = TABLE[name].unit.format(torque=joint.torque_unit, position=joint.position_unit)
    return {"N·m·s²/rad": "kg·m²", "N·s²/m": "kg"}.get(unit, unit)


def size_of(joint: Joint) -> float:
    """Return what stands for a radian at this joint: half the travel in m, if it slides."""
    if joint.kind != "prismatic":
        return 1.0
    return float(np.clip((joint.limits[1] - joint.limits[0]) / 2, 0.005, 0.5)) if joint.limits else 0.1


@dataclass(frozen=True, eq=False)
class Prior:
    """An independent normal prior on each x, within bounds."""

    centre: Floats
    spread: Floats
    low: Floats
    high: Floats
    usual_spread: Floats  # before other joints narrowed it; the scale of the fit's steps

    @classmethod
    def of(cls, size: float, gain: float) -> "Prior":
        """For a joint of this `size_of`, round a first guess of its gain."""
        sizes = np.array([size if setting.angular else 1.0 for setting in TABLE.values()])
        values = np.array([(setting.usual, *setting.bounds) for setting in TABLE.values()]).T * sizes
        values[0, GAIN] = gain
        centre, low, high = np.where(LOGARITHMIC, np.log(np.maximum(values, 1e-300)), values)
        spread = np.array([setting.spread for setting in TABLE.values()]) * np.where(LOGARITHMIC, 1, sizes)
        return cls(centre, spread, low, high, spread)

    @classmethod
    def joined(cls, priors: Sequence["Prior"]) -> "Prior":
        """Return the prior on several x, end to end."""
        return cls(*map(np.concatenate, zip(*(vars(prior).values() for prior in priors), strict=True)))

    @property
    def wide(self) -> "Prior":
        """This prior with its usual spread."""
        return replace(self, spread=self.usual_spread)

    def with_gain(self, logarithm: float, spread: float) -> "Prior":
        """Return it with another prior on the gain."""
        own = among("gain")
        return replace(
            self, centre=np.where(own, logarithm, self.centre), spread=np.where(own, spread, self.spread)
        )


def to_values(x: Floats, used: Flags) -> Floats:
    """Return the (..., settings) values that the fit's x stand for."""
    values = np.where(LOGARITHMIC, np.exp(x), x)
    return np.where(used, values * np.where(PER_GAIN, values[..., :1], 1.0), ABSENT)


def shifted(values: Floats, shifts: Floats) -> Floats:
    """Return values that are moved on their own scales: by a factor of exp(shift), or by the shift."""
    moved = np.where(LOGARITHMIC, values * np.exp(shifts), values + shifts)
    moved[..., DELAY] = moved[..., DELAY].clip(0, LONGEST_DELAY)
    moved[..., DAMPING] = np.maximum(moved[..., DAMPING], STEP * moved[..., GAIN])
    return moved
