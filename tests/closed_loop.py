"""The demo's arm in MuJoCo, under controllers that see only its noisy measurements."""

import tomllib
from dataclasses import replace

import numpy as np

import torquefit as tf
from torquefit import sim

PERIOD = sim.TIMESTEP
LOAD = {"mass": 2.0, "centre": [0.03, -0.02, 0.08], "radius": 0.06, "link": "tool"}


class Rig:
    def __init__(self, folder):
        urdf, scenario = sim.demo_arm()
        (folder / "arm.urdf").write_bytes(urdf)
        self.robot, self.scenario = tf.Robot.load(folder / "arm.urdf"), tomllib.loads(scenario.decode())
        self.model = tf.fit(self.robot, [self.record(30, seed).episode() for seed in (1, 2)])
        gains = self.run(1, 0, controller={"bandwidth": 20.0}).gains
        self.gains = {"kp": gains.kp, "kd": gains.kd}

    def run(self, seconds, seed, **changes):
        """A random motion. `changes` replace tables of the scenario."""
        plan = sim.multisine(self.robot._arm, seconds, np.random.default_rng(seed))
        return sim.SimulatedArm.load(self.robot._arm, self.scenario | changes).run(plan, seed=seed)

    def record(self, seconds, seed, **changes):
        return sim.record(self.run(seconds, seed, **changes))

    def controlled(self, controller, seconds, seed, **changes):
        """With no servo but the `controller`."""
        run, nothing = self.run(seconds, seed, **changes), np.zeros(len(self.robot.joints))
        alone = sim.Gains(nothing, nothing, nothing)
        return sim.record(replace(run, gains=alone, controller=controller, steps_per_row=1))

    def pickup(self, seed, at=4.0, adapting=True):
        """The record of a run that picks up LOAD, and the estimated mass at each tick."""
        adapter, masses, last = tf.Adapter(self.model, PERIOD, tool="tool"), [], []
        guard = tf.Guard(adapter if adapting else self.model, PERIOD, **self.gains)

        def control(tick):
            if last and adapting:
                adapter.update(tick.q, tick.dq, (tick.dq - last.pop()) / PERIOD, tick.torque)
            last.append(tick.dq)
            masses.append(adapter.mass)
            return guard.step(*tick.wanted, tick.q, tick.dq).torque

        return self.controlled(control, at + 6, seed, payload=[LOAD | {"time": at}]), np.array(masses)


def tracking_error(record, start=0.0, end=np.inf):
    """RMS over the joints and these seconds, in rad."""
    rows = (record.time >= start) & (record.time < end)
    return np.sqrt(np.mean((record.link - record.command)[rows] ** 2))
