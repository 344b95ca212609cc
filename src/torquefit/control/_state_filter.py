"""Velocities and accelerations from a loop's noisy measurements, by a causal Kalman filter."""

import copy
import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from torquefit.base.arrays import Floats
from torquefit.codegen import Compiled, Shape, trace
from torquefit.control._ticks import elapsed, follows, one_row, positive, unusable
from torquefit.model import Fitted, Model, StateLayout, fitted_of

_BANDS = 1.25  # the bandwidth over the model's band; `benchmarks/control.py` scans it on training logs
_UNKNOWN = 1e4  # the first variance of what the first rows are to set, over its usual size


class State(NamedTuple):
    """An arm's state, in the order in which `Stream.step` takes it. Each is of shape (n,)."""

    q: Floats
    dq: Floats
    ddq: Floats


class StateFilter:
    """Turns measured positions, and velocities if there are any, into a state that a model can take.

    It uses no later sample. It is compiled when it is made, so make it before the loop starts.

    Args:
        model: A fitted model of the arm.
        period: The control loop's period in s.
        bandwidth: In Hz. More gives less lag and more noise. By default, 1.25 times the model's band.

    Raises:
        InputError: If the period or the bandwidth is not a positive number.
    """

    def __init__(self, model: Model, period: float, *, bandwidth: float | None = None) -> None:
        place = "StateFilter"
        rules, tick = _compiled(fitted_of(model, place))
        self._period, self._count = positive(place, "period", period), len(model.joints)
        chosen = positive(place, "bandwidth", rules.bandwidth if bandwidth is None else bandwidth)
        self._tick = copy.copy(tick)
        self._tick.arrays["period"][()], self._tick.arrays["bandwidth"][()] = self._period, chosen

    @property
    def bandwidth(self) -> float:
        """The bandwidth in Hz."""
        return float(self._tick.arrays["bandwidth"])

    def reset(self) -> None:
        """Forget the motion so far."""
        self._tick.arrays["memory"][:] = 0.0

    def step(self, q: ArrayLike, dq: ArrayLike | None = None, dt: float | None = None) -> State:
        """Take one tick's measurements, and return the state.

        Args:
            q: Joint positions in rad or m, of shape (n,). An angle may wrap.
            dq: Joint velocities in rad/s or m/s, of shape (n,), if the robot reports them.
            dt: The seconds since the last step. By default, one period.

        Returns:
            `q` as it was given, and the filtered `dq` and `ddq`.

        Raises:
            InputError: If a shape is wrong, a value is NaN or reaches 10⁶ in size, or `dt` is not
                above zero. The filter is then left as it was.
        """
        place, arrays = "StateFilter.step", self._tick.arrays
        (arrays["q"][:],) = one_row(place, self._count, q=q)
        arrays["dq"][:] = 0.0 if dq is None else one_row(place, self._count, dq=dq)[0]
        arrays["dt"][()], arrays["has_dq"][()] = elapsed(place, dt, self._period), dq is not None
        self._tick.run()
        return State(*arrays["filtered"].copy())


class FilterRules:
    """The filter as a function of explicit state, which `StateFilter` and the C export both trace.

    The jerk is white noise. One filter follows the positions, and another the velocities if they are given.
    Time is in units of 1/ω, in which both noises have a density of one, whatever the loop's period.
    """

    def __init__(self, fitted: Fitted) -> None:
        self._band, self._turning, count = fitted.smoothing.band, fitted.arm.turning, len(fitted.arm.names)
        self.bandwidth = _BANDS * self._band
        self._layout = StateLayout(
            {"started": (), "had dq": (), "by q": (3, count + 3), "by dq": (2, count + 2)}
        )
        self.inputs: dict[str, Shape] = {"memory": (self._layout.size,), "q": (count,), "dq": (count,)}
        self.inputs |= dict.fromkeys(("has_dq", "dt", "period", "bandwidth"), ())

    def step(self, memory: Floats, q: Floats, dq: Floats, dt: Floats, **given: Floats) -> dict[str, Any]:
        """Return the (3, n) `filtered` state and the next `memory`, unless the tick is `refused`."""
        old, rate, count = self._layout.unpack(memory), math.tau * given["bandwidth"], len(q)
        goes_on = old["started"] * follows(dt, given["period"], self._band)
        step = rate * np.where(goes_on, dt, given["period"])
        turns = self._turning * np.floor((q - old["by q"][0, :count]) / math.tau + 0.5)
        wrapped = old["by q"] + np.eye(3)[:, :1] * np.concatenate([math.tau * turns, np.zeros(3)])
        by_q = _tracked(wrapped, goes_on, q, step)
        by_dq = _tracked(old["by dq"], goes_on * old["had dq"], dq / rate, step)
        speed, acceleration = np.where(given["has_dq"], by_dq[:, :count], by_q[1:, :count])
        new = {"started": 1.0, "had dq": given["has_dq"], "by q": by_q, "by dq": by_dq}
        refused = unusable(dt, q, dq)
        return {
            "filtered": np.stack([q, rate * speed, rate * rate * acceleration]),
            "memory": np.where(refused, memory, self._layout.pack(new)),
            "refused": refused,
        }


def _tracked(old: Floats, goes_on: Floats, measured: Floats, step: Floats) -> Floats:
    """One step for a signal and its derivatives. Their (order, n) mean stands beside its covariance."""
    order, count = len(old), len(measured)
    powers = np.stack([np.ones(()), step, step * step / 2][:order])
    transition = np.stack([np.concatenate([np.zeros(k), powers[: order - k]]) for k in range(order)])
    degrees = np.arange(order)[::-1]
    noise = step * powers[::-1, None] * powers[::-1] / (degrees[:, None] + degrees + 1)
    mean = np.where(goes_on, transition @ old[:, :count], np.eye(order)[:, :1] * measured)
    spread = transition @ old[:, count:] @ np.transpose(transition) + noise
    spread = np.where(goes_on, spread, np.diag([_UNKNOWN] * (order - 1) + [1.0]))
    gain = (spread[0] * step / (spread[0, 0] * step + 1))[:, None]
    return np.concatenate([mean + gain * (measured - mean[0]), spread - gain * spread[0]], axis=1)


@lru_cache(maxsize=8)
def _compiled(fitted: Fitted) -> tuple[FilterRules, Compiled]:
    rules = FilterRules(fitted)
    return rules, Compiled(trace(rules.step, rules.inputs))
