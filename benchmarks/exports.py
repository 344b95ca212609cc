"""Each real case's simulator files, in MuJoCo and beside the model: python -m benchmarks.exports"""

import json
import logging
import tempfile
from pathlib import Path

import mujoco
import numpy as np

import torquefit as tf
from tests.shared import ARMS, CASES, fit_case, played_errors, scorer, smoothed_tests

mean = scorer().geometric_mean


def link_differences(model, links):
    """The largest difference from the model in a body's mass, as a share, and in its centre, in mm."""
    own = np.array([x.toDynamicParameters() for x in list(model.to_pinocchio().inertias)[1:]])
    centres = own[:, 1:4] / own[:, :1] - links[:, 1:4] / links[:, :1]
    return np.abs(links[:, 0] / own[:, 0] - 1).max(), 1000 * np.linalg.norm(centres, axis=1).max()


def refit_errors(model, kind, name):
    """The errors of the fit's own equations for a file, on the very motion that MuJoCo plays."""
    (case, motions), torques = smoothed_tests(name), []
    for time, q in motions:
        dq = np.gradient(q, time, axis=0)
        states, elapsed = (q, dq, np.gradient(dq, time, axis=0)), np.gradient(time)
        torques.append(model._fitted.variants[f"{kind}_export"].torque(states, elapsed=elapsed))
    return case.errors(torques)


def speed_after_a_push(path, timestep):
    """The fastest joint's speed in the last of 30 s without gravity. All start at 1 rad/s."""
    engine = mujoco.MjModel.from_xml_path(str(path))
    engine.opt.timestep, engine.opt.gravity[:] = timestep, 0
    data, speeds = mujoco.MjData(engine), []
    data.qvel[:] = 1
    mujoco.mj_step(engine, data, round(29 / timestep))
    while data.time < 30:
        mujoco.mj_step(engine, data)
        speeds.append(np.abs(data.qvel).max())
    return max(speeds)


logging.disable(logging.WARNING)
ratios = {"mjcf": [], "plain_mjcf": []}
for name in CASES:
    with tempfile.TemporaryDirectory() as scratch:
        model, folder = fit_case(name, Path(scratch)), Path(scratch)
        tf.export_mjcf(model, folder / "plain.xml", plain=True)
        stated = tf.evaluate(model, tf.read(ARMS / "cases" / name / "test"))
        case = scorer().Case(ARMS / "cases" / name)
        scored = [stated["joints"].index(case.joints[k]) for k in case.scored]
        print(name)
        for kind, path in zip(ratios, (folder / "robot.xml", folder / "plain.xml"), strict=True):
            played, textbook = played_errors(name, path)
            ratios[kind].append(mean(played / textbook))
            to_stated = mean(played / np.array(stated[f"{kind}_export"])[scored])
            to_refit = mean(played / refit_errors(model, kind, name))
            speeds = ", ".join(f"{speed_after_a_push(path, step):.0e}" for step in (0.002, 0.005))
            print(f"  {kind:11} to textbook {ratios[kind][-1]:.3f}, to its refit {to_refit:.3f}, ", end="")
            print(f"to stated {to_stated:.2f}; rad/s left after a push, at 2 and 5 ms: {speeds}")
        for kind, values in json.loads((folder / "summary.json").read_text())["exports"].items():
            mass, centre = link_differences(model, np.array(values["links"]))
            print(f"  {kind:11} from the model: masses {mass:.3%}, centres {centre:.0f} mm")
for kind, own in ratios.items():
    print(f"all cases, {kind} to textbook: {mean(own):.3f}")
