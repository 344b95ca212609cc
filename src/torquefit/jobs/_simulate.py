"""Runs an arm in a physics engine, and gives the log that it would have saved."""

from collections.abc import Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError, suggest
from torquefit.base.files import PathLike, check_outputs, write_files
from torquefit.base.progress import notify
from torquefit.base.setup import LogSetup, SetupLike
from torquefit.logs import Episode, Episodes, Recording, only_recording, write_csv
from torquefit.model import Model
from torquefit.prepare import prepare
from torquefit.robot import Arm, Robot, arm_of

if TYPE_CHECKING:
    from torquefit.sim import Plan, Record, Stage

_MOTIONS = ("multisine", "waypoints")
FEEDFORWARDS = ("none", "gravity", "urdf")
_SECONDS, _LONGEST = 30.0, 3600.0
_DECIMALS = 9


def simulate(
    robot: Robot,
    trajectory: Episodes | str,
    *,
    feedforward: Model | str = "gravity",
    scenario: SetupLike = None,
    engine: str = "mujoco",
    seconds: float | None = None,
    seed: int = 0,
    output: PathLike | None = None,
) -> Episode:
    """The log of the arm following `trajectory` under PID. A run that diverges raises `DataError`.

    `trajectory` is an episode, or "multisine" or "waypoints" for `seconds` of random motion.
    `feedforward` is a fitted model, "urdf", "gravity" or "none". `scenario` is a scenario file, or a
    mapping with the same keys, for an arm that differs from its URDF. `engine` is "mujoco" or "gazebo".
    `seed` sets the random motion and the noise. With `output`, the log is also written there as CSV.
    """
    from torquefit import sim

    arm = arm_of(robot)
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError("seed", f"It is {seed!r}.", "Give a whole number, zero or more.")
    given = None if isinstance(trajectory, str) else _as_trajectory(only_recording(trajectory), arm)
    inputs = [
        *robot._inputs,
        *(given.files if given else ()),
        *(feedforward._files if isinstance(feedforward, Model) else ()),
        *(() if scenario is None or isinstance(scenario, Mapping) else [Path(scenario)]),
    ]
    check_outputs([] if output is None else [Path(output)], inputs)

    if given is None:
        plan, notices = _random_plan(arm, str(trajectory), seconds, seed), arm.repairs
    else:
        prepared = prepare([given], arm, "position", new_model=True)
        arm, (given,) = prepared.arm, prepared.logs
        plan, notices = _given_plan(arm, given, seconds), []
    stage = sim.Stage.load(arm, scenario)
    notify([*notices, *_not_simulated(arm, plan)])
    name = f"simulation of {given.name if given else trajectory}"
    record = sim.record(stage.run(plan, _feedforward(stage, plan, feedforward), seed, name), engine)
    notify(
        f"{name}: {joint} was at its effort limit for {share:.1%} of the time."
        for joint, share in zip(arm.names, record.saturated, strict=True)
        if share
    )
    if output is not None:
        write_files({Path(output): _log_file(record)}, inputs)
    return record.episode()


def _feedforward(stage: "Stage", plan: "Plan", feedforward: Model | str) -> Floats:
    """(steps, n): the feed-forward, without the gravity that the scenario's controller adds itself."""
    arm, added = stage.arm, stage.scenario.controller.adds_gravity
    still = np.zeros_like(plan.q)
    weight = arm.tree.torque(arm.written, plan.q, still, still)
    if isinstance(feedforward, Model):
        if feedforward.joints != arm.names:
            cause = f"The model is of {', '.join(feedforward.joints)}, not {', '.join(arm.names)}."
            mend = "Give this arm's model, and hold other joints under the setup file's [locked]."
            raise InputError("feedforward", cause, mend)
        motion = Episode(arm.names, plan.time, plan.q, velocity=plan.dq, name="the planned motion")
        # Where the controller has only the URDF's gravity, the model also supplies what that misses.
        torque = feedforward.predict(motion, gravity=added != "exact", offsets=False)
        return torque - weight if added == "urdf" else torque
    if not isinstance(feedforward, str) or feedforward not in FEEDFORWARDS:
        mend = f"{suggest(str(feedforward), FEEDFORWARDS)} Or give a model, from torquefit.load(path)."
        raise InputError("feedforward", f"'{feedforward}' is not a kind of feed-forward.", mend)
    if feedforward == "none":
        return still
    torque = weight
    if feedforward == "urdf":
        viscous, coulomb = np.array([(joint.damping, joint.friction) for joint in arm.joints]).T
        torque = arm.tree.torque(arm.written, *plan) + viscous * plan.dq + coulomb * np.tanh(plan.dq / 0.01)
    return torque if added == "none" else torque - weight


def _log_file(record: "Record") -> bytes:
    columns = {"time": record.time}
    for signal in ("position", "velocity", "torque", "command"):
        values = getattr(record, signal).round(_DECIMALS)
        columns |= {f"{joint}_{signal}": x for joint, x in zip(record.joints, values.T, strict=True)}
    return write_csv(columns)


def tracking_error(episode: Episode) -> Floats:
    """(n,): the RMS of the command less the position."""
    assert episode.command is not None
    return np.sqrt(np.mean(np.square(episode.command - episode.position), axis=0))


def _random_plan(arm: Arm, kind: str, seconds: float | None, seed: int) -> "Plan":
    from torquefit import sim

    if kind not in _MOTIONS:
        mend = f"{suggest(kind, _MOTIONS)} Or give an episode, from torquefit.read(path)."
        raise InputError("trajectory", f"'{kind}' is not a kind of random motion.", mend)
    seconds = _SECONDS if seconds is None else seconds
    if not isinstance(seconds, Real) or not 1 <= float(seconds) <= _LONGEST:
        raise InputError("seconds", f"It is {seconds!r}.", f"Give a number from 1 to {_LONGEST:g}.")
    make = sim.multisine if kind == "multisine" else sim.waypoints
    return make(arm, seconds, np.random.default_rng(seed))


def _as_trajectory(log: Recording, arm: Arm) -> Recording:
    """The setup's [log] keys describe what the arm saves, and not the file that `excite` wrote for it."""
    log, columns = log.on(arm, arm.setup), log.source.columns
    planned = [name.removesuffix("_acceleration") for name in columns if name.endswith("_acceleration")]
    own = {f"{joint}_{signal}" for joint in planned for signal in ("position", "velocity", "acceleration")}
    designed = set(columns) == {"time", *own} or log.source.format == "arrays"
    return log.with_setup(LogSetup()) if designed else log


def _given_plan(arm: Arm, given: Recording, seconds: float | None) -> "Plan":
    from torquefit import sim

    if seconds is not None:
        raise InputError("seconds", "It is for random motion, and a trajectory was given.", "Leave it out.")
    table = given.load_every_row(arm.names, ["position"])
    time, steps = table["time"], np.diff(table["time"], prepend=-np.inf)
    if (steps < 0).any():
        place = f"{given.name}, {given.source.row_word} {table['numbers'][np.argmax(steps < 0)]}"
        raise InputError(place, "Its time steps back.", "Give one motion, in the order of time.")
    if not 0.1 <= time[-1] - time[0] <= _LONGEST:
        cause = f"It lasts {time[-1] - time[0]:g} s, and a simulation from 0.1 to {_LONGEST:g} s."
        raise InputError(given.name, cause, "Check the unit of its time, or split it.")
    position, wraps = table["position"][steps > 0], [joint.kind == "continuous" for joint in arm.joints]
    return sim.along(time[steps > 0], np.where(wraps, np.unwrap(position, axis=0), position))


def _not_simulated(arm: Arm, plan: "Plan") -> list[str]:
    notices = [
        f"The motion takes {joint.name} past its limits, where a real arm would stop and this one does not."
        for joint, q in zip(arm.joints, plan.q.T, strict=True)
        if joint.limits and not joint.limits[0] - 1e-3 <= q.min() <= q.max() <= joint.limits[1] + 1e-3
    ]
    notices += [
        f"{joint.name} mimics {joint.mimics[0]}, but moves on its own here. A setup file's [locked] holds it."
        for joint in arm.joints
        if joint.mimics
    ]
    if not np.array_equal(arm.coupling, np.eye(len(arm.names))):
        notices.append("The transmission's coupling is not simulated: each joint has a motor of its own.")
    return notices
