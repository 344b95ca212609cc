"""Computed-torque control of an arm in MuJoCo, with the URDF alone and with the fitted model."""

import numpy as np
from mujoco_arm import ROBOT, fitted_model, sines, tracking_error

PERIOD, BANDWIDTH = 0.002, 15.0  # s and rad/s
wanted, speed, rate = sines(np.arange(0, 10, PERIOD), seed=1)


def controller(inverse_dynamics):
    def control(tick, q, dq):
        ddq = rate[tick] + 2 * BANDWIDTH * (speed[tick] - dq) + BANDWIDTH**2 * (wanted[tick] - q)
        return inverse_dynamics(q, dq, ddq)

    return control


for name, inverse_dynamics in ("URDF", ROBOT.torque), ("model", fitted_model().stream(PERIOD).step):
    print(f"{name}: {tracking_error(controller(inverse_dynamics), wanted, PERIOD):.2f} mrad")
