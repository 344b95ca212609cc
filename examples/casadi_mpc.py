"""Model predictive control of an arm in MuJoCo, with the URDF alone and with the fitted model.

It chooses accelerations, and the inverse dynamics holds their torques within the limits. That is better
conditioned than simulating forward through friction.
"""

import time

import casadi
import numpy as np
from mujoco_arm import fitted_model, sines, tracking_error

PERIOD, HORIZON, LIMITS = 0.01, 10, np.array([20.0, 40.0, 20.0])  # s, steps and N·m
wanted, speed, _ = sines(np.arange(0, 3, PERIOD), seed=1)


def planner(torque):
    """A function from the state and the wanted states to the first torque."""
    problem = casadi.Opti()
    ddq, start, ahead = problem.variable(3, HORIZON), problem.parameter(6), problem.parameter(6, HORIZON)
    (q, dq), cost, torques = casadi.vertsplit(start, 3), 0, []
    for k in range(HORIZON):
        torques.append(torque(q, dq, ddq[:, k]))
        problem.subject_to(problem.bounded(-LIMITS, torques[-1], LIMITS))
        q, dq = q + PERIOD * dq + PERIOD**2 / 2 * ddq[:, k], dq + PERIOD * ddq[:, k]
        cost += 1e4 * casadi.sumsqr(q - ahead[:3, k]) + 10 * casadi.sumsqr(dq - ahead[3:, k])
    problem.minimize(cost + 1e-3 * casadi.sumsqr(ddq))
    problem.solver("ipopt", {"expand": True, "print_time": False}, {"print_level": 0, "sb": "yes"})
    return problem.to_function("plan", [start, ahead], [torques[0]])


def controller(plan):
    states = np.hstack([wanted, speed])
    return lambda tick, q, dq: plan(np.append(q, dq), states[tick + 1 :][:HORIZON].T).full()


model = fitted_model()
for name, dynamics in ("URDF", model.to_casadi(urdf=True)), ("model", model.to_casadi()):
    control, followed, began = controller(planner(dynamics.torque)), wanted[:-HORIZON], time.perf_counter()
    error = tracking_error(control, followed, PERIOD)
    each = 1000 * (time.perf_counter() - began) / len(followed)
    print(f"{name}: {error:.2f} mrad; {dynamics.torque.n_instructions()} operations, {each:.1f} ms a step")
