"""Twins of the real servo arms, beside mujoco.sysid: python -m benchmarks.twins [--alone] [CASE...]

It needs `pip install "mujoco[sysid]"`. The peer fits each joint's gain, damping, armature, friction, delay
and offset in the twin's own MJCF, from round starting values. It runs until it stops by itself, or for
twelve times as long as the twin took, and its best result so far is scored. --alone leaves it out.
"""

import contextlib
import logging
import sys
import tempfile
import time
from pathlib import Path

import mujoco
import numpy as np
from mujoco import sysid

import torquefit as tf
from tests.shared import SERVO_CASES, SERVOS, scorer
from torquefit.kernels import thread_count

PATIENCE = 12
LONGEST_DELAY = 0.3
score = scorer(SERVOS)


def clocks():
    """Wall and CPU seconds."""
    return np.array([time.perf_counter(), time.process_time()])


def parameters(robot, joints):
    """Logarithms of the gain and of three ratios to it, then the delay and the offset in tenths."""
    found = sysid.ParameterDict()
    for joint in joints:
        gain = np.log(robot._arm.urdf.joints[joint].effort or 1.0)
        start = np.array([gain, *np.log([0.05, 1e-3, 5e-3]), 0.3, 0.0])
        low = [gain - 5, *np.log([0.002, 1e-6, 1e-5]), 0.0, -3.0]
        high = [gain + 5, *np.log([5.0, 1.0, 1.0]), 10 * LONGEST_DELAY, 3.0]
        found.add(sysid.Parameter(joint, start, low, high))
    return found


def with_values(values, spec, delayed=False):
    """While it fits, the delays shift its signals. Actuators' histories would bloat every state."""
    for name, parameter in values.items():
        gain, ratios, (delay, offset) = (
            np.exp(parameter.value[0]),
            np.exp(parameter.value[1:4]),
            parameter.value[4:] / 10,
        )
        joint, actuator = spec.joint(name), spec.actuator(name)
        joint.damping[0], joint.armature, joint.frictionloss = gain * ratios
        actuator.gainprm[0], actuator.biasprm[:3] = gain, [gain * offset, -gain, 0]
        actuator.forcelimited = mujoco.mjtLimited.mjLIMITED_FALSE
        actuator.delay = delay * delayed
        actuator.nsample = (round(LONGEST_DELAY / spec.option.timestep) + 2) * delayed
    return spec.compile()


def sequence(model, case, log):
    data, kind = mujoco.MjData(model), mujoco.mjtState.mjSTATE_FULLPHYSICS
    for name in (name for name in log if name.endswith("_position")):
        data.joint(name.removesuffix("_position")).qpos = log[name][0]
    grid = np.arange(log["time"][0], log["time"][-1], model.opt.timestep)
    commands = np.column_stack([score.held(log, joint, grid) for joint in case.joints])
    mujoco.mj_getState(model, data, state := np.empty(mujoco.mj_stateSize(model, kind)), kind)
    positions = np.column_stack([log[f"{joint}_position"] for joint in case.joints])
    controls = sysid.TimeSeries.from_control_names(grid - grid[0], commands, model)
    return state, controls, sysid.TimeSeries.from_names(log["time"] - grid[0], positions, model)


def peer(robot, case, folder, seconds):
    """Returns its errors, the `clocks` that it took, and whether it stopped by itself."""
    spec, values = mujoco.MjSpec.from_file(str(folder / "robot.xml")), parameters(robot, case.joints)
    for joint in case.joints:
        kinds = {"type": mujoco.mjtSensor.mjSENS_JOINTPOS, "objtype": mujoco.mjtObj.mjOBJ_JOINT}
        spec.add_sensor(name=f"{joint}_position", objname=joint, **kinds)
    model = with_values(values, spec)
    parts = map(list, zip(*(sequence(model, case, log) for log in case.train), strict=True))
    logs = sysid.ModelSequences("arm", spec, [str(k) for k in range(len(case.train))], *parts)

    def differences(own, played, logged, *rest, **more):
        # Its default divides by each position's size, which would weigh the logs by their poses.
        pairs = zip(case.joints, played.data.T, strict=True)
        late = [np.interp(logged.times - own[joint].value[4] / 10, played.times, x) for joint, x in pairs]
        return np.column_stack(late) - logged.data, played, logged

    residual = sysid.build_residual_fn(
        models_sequences=[logs],
        build_model=with_values,
        modify_residual=differences,
        n_threads=thread_count(),
    )
    began, best, finished = clocks(), (np.inf, values.as_vector()), False

    def watched(x, own):
        nonlocal best
        if (clocks() - began)[0] > seconds:
            raise TimeoutError
        result = residual(x, own)
        if x.size == len(x):
            best = min(
                best, (np.sum(np.concatenate(result[0]) ** 2), x.ravel().copy()), key=lambda pair: pair[0]
            )
        return result

    with contextlib.suppress(TimeoutError), contextlib.redirect_stdout(None):
        # Its default step is too small to see past dry friction.
        sysid.optimize(values, watched, verbose=False, eps=1e-2)
        finished = True
    took = clocks() - began
    values.update_from_vector(best[1])
    with_values(values, spec, delayed=True)
    (folder / "peer.xml").write_text(spec.to_xml())
    return case.errors(score.in_mujoco(folder / "peer.xml", case.joints)), took, finished


def covered(twin, tests):
    inside = []
    for log in tests:
        low, high = np.quantile([own.play(log) for own in twin.sample(40)], [0.05, 0.95], axis=0)
        real = log.position[:, [log.joints.index(joint) for joint in twin.joints]]
        inside.append(((low <= real) & (real <= high))[:, np.isin(twin.joints, list(twin.servos))])
    return np.concatenate(inside).mean()


def show(name, own, file, other, share, wall, cpu, their_wall, their_cpu, remark=""):
    ours = f"{name:16} {own:5.2f} {file:5.2f} {share:8.0%} {wall:6.1f} {cpu:6.1f}"
    theirs = (
        f" | {other:5.2f} {their_wall:6.0f} {their_cpu:6.0f}  {their_wall / wall:.1f}, {their_cpu / cpu:.1f}"
    )
    print(ours if alone else ours + theirs + remark, flush=True)


logging.disable(logging.WARNING)
alone, table = "--alone" in sys.argv, []
print("case              twin  MJCF  covered   wall    CPU | sysid   wall    CPU  times as long")
for name in [word for word in sys.argv[1:] if word != "--alone"] or SERVO_CASES:
    case, robot = score.Case(SERVOS / "cases" / name), tf.Robot.load(SERVOS / "cases" / name / "robot.urdf")
    train, tests = (tf.read(case.folder / part) for part in ("train", "test"))
    if not table:
        tf.fit_twin(robot, train)  # The kernels are compiled or loaded before anything is timed.
    began = clocks()
    twin = tf.fit_twin(robot, train)
    seconds, lag = clocks() - began, case.errors(score.baseline(case))
    with tempfile.TemporaryDirectory() as scratch:
        tf.export_twin(twin, Path(scratch) / "robot.xml")
        exported = case.errors(score.in_mujoco(Path(scratch) / "robot.xml", case.joints))
        theirs, took, finished = (
            (lag, seconds, True) if alone else peer(robot, case, Path(scratch), PATIENCE * seconds[0])
        )
    ours = 1e3 * np.array(tf.evaluate(twin, tests)["twin"])
    table.append(
        [
            *(score.geometric_mean(x / lag) for x in (ours, exported, theirs)),
            covered(twin, tests),
            *seconds,
            *took,
        ]
    )
    show(name, *table[-1], "" if finished else ", and was stopped")
columns = np.transpose(table)
show("all", *map(score.geometric_mean, columns[:3]), columns[3].mean(), *columns[4:].sum(axis=1))
