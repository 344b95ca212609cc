"""Follows a changing payload and friction while the arm runs."""

import copy
from functools import lru_cache

from numpy.typing import ArrayLike

from torquefit.base.arrays import Floats
from torquefit.codegen import Compiled, trace
from torquefit.control._adapter_rules import AdapterRules
from torquefit.control._ticks import causal, elapsed, no_finite_torque, one_row, positive
from torquefit.control._tool import Tool
from torquefit.model import Fitted, Model, Parts


class Adapter:
    """A model that follows its arm. Call `update` with each tick's measurements, and `step` for feed-forward.

    It forgets gradually, and at once when the payload or the friction jumps. At rest it learns and
    forgets nothing. A payload counts only once the motion has told it from a change of friction.
    It is compiled when it is made, so make it before the loop starts.

    Args:
        model: A fitted model of the arm.
        period: The control loop's period in s.
        memory: The seconds of motion over which it forgets.
        tool: The link on which the payload hangs. By default, the outermost.
        sensor: The link at which a force sensor measures. By default, the tool.
        gravity: Whether `step` includes the arm's own weight. The payload's is always included.
        friction: Whether `step` includes friction.
        offsets: Whether `step` includes the torque sensors' offsets.

    Raises:
        InputError: If a setting is out of range, a link does not move, or the model looks ahead or
            was fitted without some joint's torque.
    """

    def __init__(
        self,
        model: Model,
        period: float,
        *,
        memory: float = 20.0,
        tool: str | None = None,
        sensor: str | None = None,
        gravity: bool = True,
        friction: bool = True,
        offsets: bool = True,
    ) -> None:
        self._fitted = fitted = causal(model, "Adapter")
        self._period, self._memory = (
            positive("Adapter", "period", period),
            positive("Adapter", "memory", memory),
        )
        self._parts, self._count = Parts(gravity, friction, offsets), len(model.joints)
        self._rules, *compiled = _compiled(fitted, tool, sensor, self._parts)
        self._sense, self._learn, self._step = map(copy.copy, compiled)
        self.reset()

    def reset(self) -> None:
        """Return to the model as it was fitted."""
        for tick in (self._sense, self._learn, self._step):
            for array in tick.arrays.values():
                array[...] = 0.0
        self._learn.arrays["seconds"][()] = self._memory

    @property
    def tool(self) -> str:
        """The name of the link on which the payload hangs."""
        return self._rules.changes.tool.name

    @property
    def mass(self) -> float:
        """What the tool carries beyond what the model was fitted with, in kg."""
        return float(self.inertial_parameters[0])

    @property
    def inertial_parameters(self) -> Floats:
        """The payload's ten parameters in SI units and Pinocchio's order, about the tool frame's origin."""
        return self._estimate("inertial_parameters")

    @property
    def dry_friction(self) -> Floats:
        """Each motor's dry friction when it slides, in N·m or N, of shape (n,)."""
        return self._estimate("dry_friction")

    @property
    def viscous_friction(self) -> Floats:
        """Each motor's viscous friction in N·m·s/rad or N·s/m, of shape (n,)."""
        return self._estimate("viscous_friction")

    def update(
        self,
        q: ArrayLike,
        dq: ArrayLike,
        ddq: ArrayLike,
        torque: ArrayLike,
        dt: float | None = None,
        wrench: ArrayLike | None = None,
    ) -> None:
        """Learn from one tick's measurements.

        Args:
            q: Joint positions in rad or m, of shape (n,).
            dq: Joint velocities in rad/s or m/s, of shape (n,).
            ddq: Joint accelerations in rad/s² or m/s², of shape (n,). A noisy difference will do.
            torque: The whole measured torque in N·m or N, gravity included, of shape (n,).
            dt: The seconds since the last update. By default, one period.
            wrench: The force in N and the moment in N·m that the surroundings put on the sensor's
                link, along its axes, of shape (6,).

        Raises:
            InputError: If a shape is wrong, a value is NaN or reaches 10⁶ in size, or `dt` is not
                above zero. The adapter is then left as it was.
        """
        place = "Adapter.update"
        rows = one_row(place, self._count, q=q, dq=dq, ddq=ddq, torque=torque)
        step = elapsed(place, dt, self._period)
        self._sense.arrays["wrench"][:] = 0.0 if wrench is None else one_row(place, 6, wrench=wrench)[0]
        self._follow(step, *rows)

    def step(self, q: ArrayLike, dq: ArrayLike, ddq: ArrayLike, dt: float | None = None) -> Floats:
        """Return the adapted torque for a planned state, as `Stream.step` does the fitted one.

        Args:
            q: Joint positions in rad or m, of shape (n,).
            dq: Joint velocities in rad/s or m/s, of shape (n,).
            ddq: Joint accelerations in rad/s² or m/s², of shape (n,).
            dt: The seconds since the last step. By default, one period.

        Returns:
            The feed-forward in N·m or N, of shape (n,).

        Raises:
            InputError: As `update` does. The adapter is then left as it was.
            DataError: If the model gives no finite torque. Its memory starts afresh.
        """
        place, arrays = "Adapter.step", self._step.arrays
        arrays["q"][:], arrays["dq"][:], arrays["ddq"][:] = one_row(place, self._count, q=q, dq=dq, ddq=ddq)
        arrays["dt"][()] = elapsed(place, dt, self._period)
        self._share(arrays)
        self._step.run()
        if arrays["failed"]:
            raise no_finite_torque(place)
        return arrays["torque"].copy()

    def _follow(self, dt: float, *row: Floats) -> Floats | None:
        """Takes q, dq, ddq and the torque. When an update is due, it gives the (2, n) filtered errors."""
        sensed, learned = self._sense.arrays, self._learn.arrays
        sensed["q"][:], sensed["dq"][:], sensed["ddq"][:], sensed["torque"][:] = row
        sensed["dt"][()] = dt
        self._sense.run()
        if sensed["teaches"]:
            learned["memory"][:] = sensed["memory"]
            self._learn.run()
            sensed["memory"][:] = learned["memory"]
            self._share(sensed)
        return sensed["errors"].copy() if sensed["due"] else None

    def _share(self, arrays: dict[str, Floats]) -> None:
        """Writes the latest estimates into another tick's inputs."""
        for name in self._rules.estimates:
            arrays[name][:] = self._learn.arrays[name]

    def _estimate(self, name: str) -> Floats:
        return self._rules.reported(self._learn.arrays["values"])[name].copy()


@lru_cache(maxsize=8)
def _compiled(
    fitted: Fitted, tool: str | None, sensor: str | None, parts: Parts
) -> tuple[AdapterRules, Compiled, Compiled, Compiled]:
    link = Tool(fitted.arm, tool)
    rules = AdapterRules(fitted, link, link if sensor is None else Tool(fitted.arm, sensor, "sensor"))
    sense, step = rules.reader.compiled(rules.sense, Parts()), rules.reader.compiled(rules.step, parts)
    return rules, sense, Compiled(trace(rules.learn, rules.learning_inputs)), step
