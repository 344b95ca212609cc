"""The control loop in Python, for any engine: slower than MuJoCo's own, and open to any controller."""

from collections import deque
from typing import NamedTuple, Protocol

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.progress import track
from torquefit.sim._divergence import check_following, diverged
from torquefit.sim._plans import TIMESTEP, Plan
from torquefit.sim._run import Run, Tick, Trace

_STEPS_PER_CHECK = 250
_RUNAWAY = 1e6  # of any position or speed


class State(NamedTuple):
    q: Floats  # (n,), of the motors
    dq: Floats
    link: Floats


class Stepper(Protocol):
    """An engine, with the arm at the start of its plan."""

    def state(self) -> State: ...

    def step(self, torque: Floats, pushed: Floats) -> None: ...


def drive(run: Run, engine: Stepper) -> Trace:
    steps, count = run.plan.q.shape
    q, dq, link = np.empty((3, steps + 1, count))
    trace, servo = Trace(q, dq, link, *np.zeros((2, steps, count))), _Servo(run)
    q[0], dq[0], link[0] = engine.state()
    for first in track(range(0, steps, _STEPS_PER_CHECK), "Simulating"):
        last = min(first + _STEPS_PER_CHECK, steps)
        for k in range(first, last):
            trace.torque[k] = servo.torque(k, trace)
            for push in run.pushes:
                if 0 <= (k + 0.5) * TIMESTEP - push.time < push.seconds:
                    trace.pushed[k] += push.torque(run.plant.arm, link[k])
            engine.step(trace.torque[k], trace.pushed[k])
            q[k + 1], dq[k + 1], link[k + 1] = state = engine.state()
            if not state.dq @ state.dq < _RUNAWAY**2:
                check_following(run, q[first : k + 1], first)
                raise diverged(run, k, "its speed ran away")
        check_following(run, q[first:last], first)
    return trace


class _Servo:
    """The law of MuJoCo's PID actuator, with the run's controller and delay."""

    def __init__(self, run: Run) -> None:
        self._run, self._planned = run, run.planned_torque
        self._velocity_noise, self._torque_noise = run.noise(len(run.plan.q))
        self._integral: Floats = np.zeros(len(run.plant.links))
        self._windup = run.gains.integral_for(run.plant.effort)
        self._late, self._on_the_way = round(run.delay / TIMESTEP), deque[Floats]()

    def torque(self, step: int, trace: Trace) -> Floats:
        """What reaches the motors at this step."""
        run, gains, effort = self._run, self._run.gains, self._run.plant.effort
        given = self._planned[step] + self._ask(step, trace) if run.controller else self._planned[step]
        if step == 0:
            self._integral = gains.integral_for(run.holding_torque(given))
        error = run.plan.q[step] - trace.q[step]
        torque = gains.torque(error, self._integral, run.plan.dq[step] - trace.dq[step]) + given
        self._integral += TIMESTEP * error * (self._integral * np.sign(error) < self._windup)
        self._on_the_way.extend([torque.clip(-effort, effort)] * (1 if step else 1 + self._late))
        return self._on_the_way.popleft()

    def _ask(self, step: int, trace: Trace) -> Floats:
        run = self._run
        assert run.controller
        q, dq = run.sensors.counted(trace.q[step]), trace.dq[step] + self._velocity_noise[step]
        felt = trace.torque[step - 1] + self._torque_noise[step - 1] if step else run.plant.gravity(q)
        wanted = Plan(run.plan.q[step], run.plan.dq[step], run.plan.ddq[step])
        torque = run.controller(Tick(step, step * TIMESTEP, q, dq, felt, wanted))
        if not np.isfinite(torque).all():
            raise diverged(run, step, "its controller gave a torque that is not finite")
        return torque
