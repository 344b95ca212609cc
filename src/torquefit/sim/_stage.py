"""Turns a scenario into a run."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import msgspec
import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError, suggest
from torquefit.base.setup import SetupLike
from torquefit.logs import per_joint
from torquefit.robot import Arm
from torquefit.sim._plans import TIMESTEP, Plan
from torquefit.sim._plant import Pickup, Plant, Push, ball
from torquefit.sim._run import Run, Sensors, Tick
from torquefit.sim._scenario import Scenario, load_scenario
from torquefit.sim._servo import Gains, stable_gains


@dataclass(frozen=True, eq=False)
class Stage:
    """An arm in its scenario, ready for any number of runs."""

    arm: Arm
    scenario: Scenario
    source: str

    @classmethod
    def load(cls, arm: Arm, scenario: SetupLike) -> "Stage":
        return cls(arm, *load_scenario(scenario))

    @cached_property
    def bare(self) -> Plant:
        """The true arm, without its payloads."""
        table, plant = self.scenario.arm, Plant.of(self.arm)
        plant = replace(plant, **self._per_joint("arm", plant))
        place, names = f"{self.source}, [arm]", np.array(self.arm.names)
        for joint in names[plant.elastic & (plant.rotor_inertia == 0)]:
            raise InputError(
                place, f"'{joint}' is elastic, and its motor is massless.", "Give its rotor_inertia."
            )
        for joint in names[~plant.elastic & (plant.backlash > 0)]:
            raise InputError(place, f"'{joint}' has backlash, and is not elastic.", "Give its stiffness.")
        return plant.off_by(table.error, np.random.default_rng(table.seed)) if table.error else plant

    def run(
        self, plan: Plan, feedforward: Floats | float = 0.0, seed: int = 0, name: str = "simulation"
    ) -> Run:
        scenario, arm, control = self.scenario, self.arm, self.scenario.controller
        for kind, events in (("payload", scenario.payload), ("push", scenario.push)):
            if late := [event.time for event in events if event.time > plan.time[-1]]:
                cause = f"It comes at {late[0]:g} s, and the motion ends at {plan.time[-1]:g} s."
                raise InputError(f"{self.source}, [[{kind}]]", cause, "Give an earlier time.")
        loads = [
            Pickup(p.time, ball(arm, p.link, np.array(p.centre), p.mass, p.radius)) for p in scenario.payload
        ]
        plant = reduce(Plant.holding, [pickup.load for pickup in loads if not pickup.time], self.bare)
        heaviest = reduce(Plant.holding, [pickup.load for pickup in loads], self.bare) if loads else None
        delay = self._steps(control.delay, "[controller] delay") * TIMESTEP
        gains = stable_gains(plant, control.bandwidth, delay, heaviest)
        return Run(
            plant,
            plan,
            Gains(**self._per_joint("controller", gains)),
            feedforward,
            controller=None if control.adds_gravity == "none" else self._hold_up,
            delay=delay,
            pickups=[pickup for pickup in loads if pickup.time],
            pushes=[
                Push(p.time, p.seconds, np.array(p.force), ball(arm, p.link, np.array(p.point)))
                for p in scenario.push
            ],
            sensors=Sensors(**self._per_joint("sensors", Sensors())),
            seed=seed,
            steps_per_row=self._steps(1 / scenario.sensors.rate, "[sensors] rate"),
            name=name,
        )

    def _hold_up(self, tick: Tick) -> Floats:
        """The gravity torque that the controller adds itself, at the measured pose."""
        links = self.bare.links if self.scenario.controller.adds_gravity == "exact" else self.arm.written
        still = np.zeros((1, len(links)))
        return self.arm.tree.torque(links, tick.q[None], still, still)[0]

    def _per_joint(self, table: str, defaults: object) -> dict[str, Any]:
        """An (n,) array for each key that is also an attribute of `defaults`, which fills its gaps."""
        values, names, keys = {}, self.arm.names, msgspec.structs.asdict(getattr(self.scenario, table))
        for key in (key for key in keys if hasattr(defaults, key)):
            place, given = f"{self.source}, [{table}] {key}", keys[key]
            for name in (name for name in (given if isinstance(given, dict) else ()) if name not in names):
                raise InputError(place, f"'{name}' is not one of the moving joints.", suggest(name, names))
            own = np.array(list(per_joint(given, names, np.nan, place).values()))
            values[key] = np.where(np.isnan(own), getattr(defaults, key), own)
        return values

    def _steps(self, seconds: float, key: str) -> int:
        steps = round(seconds / TIMESTEP)
        if abs(steps * TIMESTEP - seconds) > 0.01 * TIMESTEP:
            cause = f"It comes to {seconds * 1000:.4g} ms, and a simulation takes steps of 1 ms."
            raise InputError(f"{self.source}, {key}", cause, "Make it a whole number of steps.")
        return steps
