"""The move that heats the motors least, by gradients through the dynamics, played on an arm in MuJoCo.

It is planned and fed forward with the URDF alone, and with the fitted model.
"""

import jax
import numpy as np
from mujoco_arm import fitted_model, tracking_error
from scipy.interpolate import BPoly
from scipy.optimize import minimize

jax.config.update("jax_enable_x64", True)
PERIOD, SECONDS, FREE = 0.002, 2.0, 4
START, GOAL = np.array([-0.5, 0.8, 0.6]), np.array([0.8, -0.6, -0.5])

# A Bézier curve whose first and last three points are the same starts and ends at rest.
curve = BPoly(np.eye(FREE + 6)[:, None], [0, SECONDS])
BASES = [curve(np.arange(0, SECONDS, PERIOD), order) for order in range(3)]


def motion(free):
    points = jax.numpy.vstack([*[START] * 3, free.reshape(FREE, 3), *[GOAL] * 3])
    return [basis @ points for basis in BASES]


def played(dynamics):
    heat = jax.jit(jax.value_and_grad(lambda free: (dynamics.torque(*motion(free)) ** 2).mean()))
    straight = np.linspace(START, GOAL, FREE + 2)[1:-1].ravel()
    best = minimize(heat, straight, jac=True, bounds=[(-1.5, 1.5)] * straight.size)
    wanted, speed, rate = map(np.asarray, motion(best.x))
    feedforward, applied = np.asarray(dynamics.torque(wanted, speed, rate)), []

    def control(tick, q, dq):
        applied.append(feedforward[tick] + 60 * (wanted[tick] - q) + 8 * (speed[tick] - dq))
        return applied[-1]

    error = tracking_error(control, wanted, PERIOD)
    before, after = np.sqrt([heat(straight)[0], best.fun])
    used = np.sqrt(np.mean(np.square(applied)))
    return (
        f"{error:.2f} mrad; RMS torque planned down from {before:.2f} to {after:.2f} N·m, and {used:.2f} used"
    )


model = fitted_model()
print("URDF:", played(model.to_jax(urdf=True)))
print("model:", played(model.to_jax()))
