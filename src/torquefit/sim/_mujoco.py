"""MuJoCo as the engine: whole runs in its own loop, or a step at a time."""

import mujoco
import numpy as np
from mujoco.rollout import Rollout

from torquefit.base.arrays import Floats
from torquefit.base.progress import track
from torquefit.sim._divergence import check_following
from torquefit.sim._loop import State
from torquefit.sim._mujoco_model import add_servos, compiled, describe, motor_names, places
from torquefit.sim._plans import TIMESTEP, Plan
from torquefit.sim._run import Run, Trace

_STEPS_AT_ONCE = 10_000
_WHOLE_STATE = mujoco.mjtState.mjSTATE_FULLPHYSICS


def roll(run: Run) -> Trace:
    """With MuJoCo's own servos and friction. It releases the GIL, so runs gain from threads."""
    (model, data, controls), plan, count = servoed(run), run.plan, len(run.plant.links)
    motors = places(model, motor_names(run.plant))
    states = roll_out(model, data, controls)
    check_following(run, states[:, 1 + motors], 0)
    position, velocity, action = np.split(states[:, 1:], [model.nq, 2 * model.nq], axis=1)
    q, dq, integral = position[:, motors], velocity[:, motors], np.zeros((len(states), count))
    integral[:, run.gains.ki > 0] = action[:, : model.na]
    torque = run.gains.torque(plan.q - q[:-1], integral[:-1], plan.dq - dq[:-1]) + run.feedforward
    link = np.add.reduceat(position, motors, axis=1) if model.nq > count else q
    return Trace(q, dq, link, np.clip(torque, -run.plant.effort, run.plant.effort), np.zeros_like(torque))


def servoed(run: Run) -> tuple[mujoco.MjModel, mujoco.MjData, Floats]:
    """The model, its starting state, and the (steps, 3n) inputs of its servos."""
    add_servos(spec := describe(run.plant), motor_names(run.plant), run.gains, run.plant.effort)
    data = _at_start(model := compiled(spec), run)
    data.act[:] = run.gains.integral_for(run.holding_torque(run.planned_torque[0]))[run.gains.ki > 0]
    return model, data, servo_inputs(run.plan, run.planned_torque)


def servo_inputs(plan: Plan, feedforward: Floats) -> Floats:
    return np.stack([plan.q, plan.dq, feedforward], axis=-1).reshape(len(plan.q), -1)


def roll_out(model: mujoco.MjModel, data: mujoco.MjData, controls: Floats) -> Floats:
    """Time, positions, velocities and integrals: of `data`, and after each step. NaN once MuJoCo gives up."""
    states = np.empty((len(controls) + 1, mujoco.mj_stateSize(model, _WHOLE_STATE)))
    mujoco.mj_getState(model, data, states[0], _WHOLE_STATE)
    with Rollout() as engine:
        for first in track(range(0, len(controls), _STEPS_AT_ONCE), "Simulating"):
            part = states[first : first + _STEPS_AT_ONCE + 1]
            engine.rollout(model, data, part[0], controls[first : first + _STEPS_AT_ONCE], state=part[1:])
            # After a warning, a rollout repeats its last state.
            if len(stopped := np.flatnonzero(~(np.diff(part[:, 0]) > 0))):
                states[first + stopped[0] :] = np.nan
                break
    return states


class MujocoStepper:
    """Friction stays MuJoCo's own, which truly sticks; its level is set before each step."""

    def __init__(self, run: Run) -> None:
        self._plant, self._varies = run.plant, run.plant.friction_varies
        self._model = compiled(describe(run.plant))
        self._data = _at_start(self._model, run)
        self._motors = places(self._model, motor_names(run.plant))
        # (n, MuJoCo's joints): a link's position is its motor's, and its spring's if it has one.
        self._owners = (self._model.dof_bodyid == self._model.dof_bodyid[self._motors, None]).astype(float)
        self._pickups = sorted(run.pickups, key=lambda pickup: pickup.time)
        self._load = run.plant.gravity(run.plan.q[0])

    def state(self) -> State:
        position, velocity = self._data.qpos, self._data.qvel
        return State(position[self._motors], velocity[self._motors], self._owners @ position)

    def step(self, torque: Floats, pushed: Floats) -> None:
        while self._pickups and self._pickups[0].time < self._data.time + TIMESTEP / 2:
            self._pick_up(self._pickups.pop(0).load)
        model, data, motors, plant = self._model, self._data, self._motors, self._plant
        applied = pushed @ self._owners
        applied[motors] += torque
        data.qfrc_applied = applied
        before = data.qvel[motors]
        if self._varies:
            model.dof_frictionloss[motors] = plant.dry_friction(before, self._load)
        mujoco.mj_step(model, data)
        if self._varies:
            after = data.qvel[motors]
            spent = plant.viscous * after + plant.rotor_inertia * (after - before) / TIMESTEP
            self._load = torque + data.qfrc_constraint[motors] - spent

    def _pick_up(self, load: Floats) -> None:
        self._plant, before = self._plant.holding(load), self._data
        self._model = compiled(describe(self._plant))
        self._data = data = mujoco.MjData(self._model)
        data.time, data.qpos, data.qvel = before.time, before.qpos, before.qvel


def _at_start(model: mujoco.MjModel, run: Run) -> mujoco.MjData:
    data, motors, elastic = mujoco.MjData(model), places(model, motor_names(run.plant)), run.plant.elastic
    data.qpos[motors], data.qvel[motors] = run.plan.q[0], run.plan.dq[0]
    data.qpos[motors[elastic] + 1] = run.plant.sag(run.plan.q[0])[elastic]
    return data
