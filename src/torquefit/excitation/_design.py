"""From an arm to a checked motion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
import yaml  # type: ignore[import-untyped]
from scipy.interpolate import BSpline
from threadpoolctl import threadpool_limits

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.progress import notify
from torquefit.excitation._collisions import TRIAL_POSES, CollisionPairs, coordinates_among, find_pairs
from torquefit.excitation._constraints import Check, Constraints
from torquefit.excitation._information import Information
from torquefit.excitation._limits import Limits, find_limits
from torquefit.excitation._moves import curve_of
from torquefit.excitation._poses import Stop, moves_of, tour_of_poses
from torquefit.excitation._search import dense_time, search
from torquefit.excitation._shapes import UNCHECKED_LINKS, Shapes, find_shapes, require_known
from torquefit.excitation._spline import Splines, states_of
from torquefit.excitation._steps import steps_and_sweeps
from torquefit.logs import Episode, write_csv
from torquefit.model import Dynamics, Fitted, Model, Results, urdf_dynamics
from torquefit.robot import Arm, grippers, with_linkages

_REFERENCE_STATES = 4000
_DECIMALS = 13  # so that the jerk, as a controller takes it from 2,000 rows a second, is not rounding
_RANGES = {"seconds": (8, 120), "rate": (10, 2000), "slow": (1, 10)}
_FEWEST_POSES, _MOST_POSES = 10, 200


@dataclass(frozen=True)
class Request:
    """What a caller chose about a motion. `torquefit.excite` explains the fields."""

    seconds: float = 30.0
    rate: float = 100.0  # Hz, of the rows that are written
    slow: float = 1.0  # how many times longer the same path takes
    after: Model | None = None
    seed: int = 0
    accept: Sequence[str] = ()
    evaluations: int = 800  # of the criterion and its gradient
    servo: bool = False  # steps and sweeps for a twin, in place of the most informative motion
    poses: int | None = None  # this many still poses for gravity, likewise
    gripper: bool = False  # whether a gripper moves too

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            if not isinstance(value := getattr(self, name), Real) or not low <= float(value) <= high:
                raise InputError(
                    name, f"It is {value!r}.", f"Give a number from {low} to {high}.", "bad-argument"
                )
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(
                "seed", f"It is {self.seed!r}.", "Give a whole number, zero or more.", "bad-argument"
            )
        if self.after is not None and not isinstance(self.after, Model):
            raise InputError(
                "after", "It is not a model.", "Read one with torquefit.load(path).", "bad-argument"
            )
        if self.servo and self.after is not None:
            cause = "It aims at a torque model's gaps, and --servo designs for a twin."
            raise InputError("after", cause, "Give one of the two.", "bad-argument")
        if self.poses is not None:
            self._check_poses(self.poses)
        for code in self.accept:
            if code != UNCHECKED_LINKS:
                cause = f"'{code}' cannot be accepted in a motion."
                raise InputError("accept", cause, f"Only {UNCHECKED_LINKS} can.", "bad-argument")

    def _check_poses(self, count: int) -> None:
        if not isinstance(count, Integral) or not _FEWEST_POSES <= count <= _MOST_POSES:
            mend = f"Give a whole number from {_FEWEST_POSES} to {_MOST_POSES}."
            raise InputError("poses", f"It is {count!r}.", mend, "bad-argument")
        given = {"seconds": self.seconds != Request.seconds, "after": self.after, "servo": self.servo}
        for name in (name for name, value in given.items() if value):
            cause = "It is for a designed motion, and --poses gives a slow tour of still poses."
            raise InputError(name, cause, "Give one of the two.", "bad-argument")

    def time(self, seconds: float) -> Floats:
        """The rows' times in s, for `seconds` at full speed. The last is at the end, or just after it."""
        return np.arange(math.ceil(round(seconds * self.slow * self.rate, 6)) + 1) / self.rate


@dataclass(frozen=True, eq=False)
class Design:
    """A motion that has passed its check, with what it was checked against."""

    arm: Arm
    time: Floats  # (rows,)
    states: Floats  # (3, rows, n): q, dq and ddq
    constraints: Constraints
    check: Check
    shapes: Shapes
    notices: list[str]
    stops: list[Stop]  # of a tour of still poses, and otherwise none

    @property
    def warning(self) -> str | None:
        """Which links' collisions were not checked, where the caller accepted that."""
        if not self.shapes.unchecked:
            return None
        return (
            f"COLLISIONS WERE NOT CHECKED for {self.shapes.list_unchecked()}. These links may hit the arm, "
            "the floor or an obstacle. Use this motion in simulation only."
        )

    def episode(self) -> Episode:
        """Return the positions and velocities as an episode."""
        q, dq, _ = self.states
        return Episode(self.arm.names, self.time, q, velocity=dq, name="designed motion")

    def to_csv(self) -> bytes:
        """Return a table of `time`, and each joint's position, velocity and acceleration in SI units."""
        columns = {"time": self.time}
        for signal, table in zip(("position", "velocity", "acceleration"), self._rounded(), strict=True):
            columns |= {f"{joint}_{signal}": x for joint, x in zip(self.arm.names, table.T, strict=True)}
        return write_csv(columns)

    def to_ros_yaml(self) -> bytes:
        """Return the motion as the YAML of a ROS 2 trajectory_msgs/msg/JointTrajectory."""
        points = []
        for time, (q, dq, ddq) in zip(self.time, np.swapaxes(self._rounded(), 0, 1).tolist(), strict=True):
            seconds, nanoseconds = divmod(round(time * 1e9), 10**9)
            since = {"sec": seconds, "nanosec": nanoseconds}
            points.append({"positions": q, "velocities": dq, "accelerations": ddq, "time_from_start": since})
        message = {"joint_names": list(self.arm.names), "points": points}
        dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
        text = yaml.dump(message, Dumper=dumper, default_flow_style=None, sort_keys=False, width=10_000)
        return f"# trajectory_msgs/msg/JointTrajectory; torquefit trajectory, version 1\n{text}".encode()

    def _rounded(self) -> Floats:
        return self.states.round(_DECIMALS) + 0.0  # Adding zero drops the sign of −0.


def design(arm: Arm, request: Request) -> Design:
    """Find the most informative motion that keeps to the arm's limits and clear of its obstacles.

    Raises:
        InputError: If the setup or the request is wrong.
        DataError: With the code `unchecked-links`, `collision` or `over-limit`.
    """
    _check_locked(arm)
    arm, notices = _moving_part(arm, request)
    earlier = _earlier_fit(arm, request)
    limits, shapes = find_limits(arm), find_shapes(arm)
    _check_open(arm, shapes)
    if UNCHECKED_LINKS not in request.accept:
        require_known(shapes, arm)
    # What is allowed, and the start pose, must not depend on the seed.
    reference = limits.random_states(np.random.default_rng(0), _REFERENCE_STATES)
    pairs = find_pairs(arm, shapes, reference[0, :TRIAL_POSES])
    notices += [*_assumptions(arm, earlier), *shapes.notices, *limits.notices, *pairs.notices]
    notify(notices)
    dynamics = earlier.dynamics if earlier else urdf_dynamics(arm, arm.prior)
    constraints = _constraints_from_start(dynamics, limits, pairs, reference[0, :TRIAL_POSES])

    seconds, stops = request.seconds, []
    with threadpool_limits(1):  # The matrices are small, and a seed must give one result on any core count.
        if request.poses:
            still = reference * np.array([1, 0, 0])[:, None, None]
            information = Information(arm, still, _noise(dynamics, reference, None))
            stops = tour_of_poses(constraints, information, request.poses, request.seed)
            curve, seconds = curve_of(constraints.start, moves_of(stops)), stops[-1].time
        elif request.servo:
            curve = steps_and_sweeps(constraints, seconds, request.seed)
        else:
            curve = _most_informative(constraints, reference, earlier, request)

    def played(time: Floats) -> Floats:
        states = states_of(curve, np.minimum(time / request.slow, seconds))
        return states / request.slow ** np.arange(len(states))[:, None, None]

    time = request.time(seconds)
    check = constraints.check(played(np.union1d(dense_time(seconds) * request.slow, time)))
    if check.violation:
        raise constraints.error("In the motion as it would be written,", check)
    stops = [Stop(x.position, x.time * request.slow, x.dwell * request.slow) for x in stops]
    return Design(arm, time, played(time)[:3], constraints, check, shapes, notices, stops)


def _most_informative(
    constraints: Constraints, reference: Floats, earlier: Fitted | None, request: Request
) -> BSpline:
    dynamics = constraints.dynamics
    information = Information(dynamics.drive.arm, reference, _noise(dynamics, reference, earlier))
    if earlier:
        states, seconds = _earlier_states(earlier.results, _REFERENCE_STATES)
        information.known += information.matrix(states) * seconds / request.seconds
    splines = Splines(request.seconds, constraints.start, constraints.limits)
    return search(splines, information, constraints, request.seed, request.evaluations)


def _check_locked(arm: Arm) -> None:
    for name, position in arm.setup.locked.items():
        joint = arm.urdf.joints[name]
        low, high = joint.limits or (-np.inf, np.inf)
        if not low - 1e-3 <= position <= high + 1e-3:
            cause = f"{name} is held at {position:g}, and its range is from {low:g} to {high:g}."
            mend = f"Give its position in {joint.position_unit}."
            raise InputError(f"{arm.setup_source}, [locked]", cause, mend, "bad-setting")


def _check_open(arm: Arm, shapes: Shapes) -> None:
    """The joints of a closed loop cannot follow paths of their own, unless <mimic> gives them all one."""
    supports = np.pad(arm.tree.supports, ((0, 0), (0, 1)))  # The base is last.
    for first, second in shapes.loops:
        in_loop = supports[:, arm.frames[first].body] != supports[:, arm.frames[second].body]
        tied = in_loop.sum() > 1 and coordinates_among(arm.tree, in_loop) == 1
        if in_loop.any() and not tied:
            names = ", ".join(np.array(arm.tree_joints)[in_loop])
            cause = f"A constraint between {first} and {second} ties these joints into a loop: {names}."
            raise InputError(arm.urdf.source, cause, "Hold them under [locked] in the setup.", "unsupported")


def _assumptions(arm: Arm, earlier: Fitted | None) -> list[str]:
    """What the checks rest on, and the written motion does not show."""
    notices = []
    if held := ", ".join(f"{name} = {position:g}" for name, position in arm.setup.locked.items()):
        notices.append(f"The motion leaves out the locked joints, and is checked only with {held}.")
    if not earlier and (guessed := arm.written[:, 0] < arm.prior[:, 0] / 2).any():
        links = ", ".join(arm.urdf.joints[arm.tree_joints[k]].child for k in np.flatnonzero(guessed))
        notices.append(f"{links}: The URDF gives no mass, so the torque that was checked is a guess.")
    return notices


def _moving_part(arm: Arm, request: Request) -> tuple[Arm, list[str]]:
    """The arm with its linkages tied and its gripper held, and notices that say so."""
    # A twin is of every servo, and an earlier model may be of the gripper too.
    held = [] if request.gripper else grippers(arm, by_name=not request.servo)
    if request.after and set(held) & set(request.after.joints):
        held = []
    arm, notices = with_linkages(arm, held), []
    if held:
        notices.append(
            f"{', '.join(held)}: These are taken for a gripper, so they are held still. "
            "[locked] says where, and --gripper moves them."
        )
    if arm.followers:
        names = ", ".join(arm.followers)
        notices.append(f"{names}: These follow their leaders by <mimic>, so the motion does not list them.")
    return arm, notices


def without_mimics(arm: Arm) -> tuple[Arm, list[str]]:
    """Return the arm with its mimic joints and their leaders held still, and a notice that says so."""
    tied = {name for joint in arm.joints if joint.mimics for name in (joint.name, joint.mimics[0])}
    held, free = ([name for name in arm.names if (name in tied) == side] for side in (True, False))
    if not held:
        return arm, []
    if not free:
        raise InputError(
            arm.urdf.source, "Every joint is tied to another by <mimic>.", "Remove those tags.", "unsupported"
        )
    notice = f"{', '.join(held)}: These are tied by <mimic>, so they are held still. [locked] says where."
    return arm.with_only(free), [notice]


def _earlier_fit(arm: Arm, request: Request) -> Fitted | None:
    if request.after is None:
        return None
    if request.after.joints != arm.names:
        cause = f"The model's joints are {', '.join(request.after.joints)}; not {', '.join(arm.names)}."
        raise InputError(
            "after", cause, "Give a model of this robot, and hold other joints under [locked].", "mismatch"
        )
    request.after._fitted.dynamics.require_physics("after")
    # The model's torque is what is checked, so it must be that of the arm as it now stands.
    # A fit locks the followers that are too light to matter.
    followers = [name for name in arm.followers if name in request.after._fitted.arm.followers]
    ours, theirs = arm.with_only(arm.names, followers).tree, request.after._fitted.arm.tree
    for part, slack in (("gravity", 0.1), ("placements", 0.01), ("axes", 0.01)):
        own, other = getattr(ours, part), getattr(theirs, part)
        if own.shape != other.shape or not np.allclose(own, other, atol=slack):
            cause = f"The model's {'gravity' if part == 'gravity' else 'geometry'} differs from the robot's."
            raise InputError(
                "after", cause, "Give the URDF, gravity and [locked] that it was fitted with.", "mismatch"
            )
    return request.after._fitted


def _earlier_states(results: Results, count: int) -> tuple[Floats, float]:
    """A stand-in for the motion that a model was fitted on, which it does not keep; and its seconds.

    The (3, count, n) states have each joint's range, top speed and time in each direction.
    """
    random = np.random.default_rng(0)
    seconds = max(seen.seconds_forward + seen.seconds_backward for seen in results.coverage)
    states = np.zeros((3, count, len(results.coverage)))
    for k, seen in enumerate(results.coverage):
        # A joint is seldom near its extremes: they are taken as two and a half deviations.
        spread = np.clip(random.normal(0, 0.4, (3, count)), -1, 1)
        reach = (seen.highest - seen.lowest) / 2
        turn = random.uniform(0, seconds, count)
        direction = (turn < seen.seconds_forward) * 1.0 - (turn > seconds - seen.seconds_backward)
        states[0, :, k] = seen.lowest + reach * (1 + spread[0])
        states[1, :, k] = direction * seen.top_speed * np.abs(spread[1])
        # As in a sine of that reach and speed.
        states[2, :, k] = np.abs(direction) * seen.top_speed**2 / max(reach, 0.01) * spread[2]
    return states, seconds


def _noise(dynamics: Dynamics, reference: Floats, earlier: Fitted | None) -> Floats:
    """Each joint's torque noise, up to a common factor. A stronger drive is taken to be noisier."""
    noise = np.array([joint.effort for joint in dynamics.drive.arm.joints])
    if earlier:
        errors = np.array(earlier.results.validation.usual, dtype=float)
        noise = np.nan_to_num(errors, nan=np.nanmax(errors))  # A joint without a logged torque has none.
    elif noise.min() <= 0:
        noise = dynamics.drive.arm.tree.torque(dynamics.links, *reference).std(axis=0)
    return np.maximum(noise / noise.max(), 0.01)


def _constraints_from_start(
    dynamics: Dynamics, limits: Limits, pairs: CollisionPairs, poses: Floats
) -> Constraints:
    """Joints without a given start take the middle of their range, or the nearest pose that is allowed."""
    offsets = np.vstack([np.zeros(len(limits.start)), poses - limits.middle]) * (1 - max(limits.margin, 0.2))
    offsets = np.vstack([offsets / 2, offsets])
    nearest_first = offsets[np.argsort(np.linalg.norm(offsets / (limits.upper - limits.lower), axis=1))]
    starts = np.where(np.isnan(limits.start), limits.middle + nearest_first, limits.start)
    still = np.zeros_like(starts)
    constraints = Constraints(dynamics, limits, pairs, starts[0])
    states = np.array([starts, still, still, still])
    if (violating := constraints.check(states).violating).all():
        lead = "No pose to start from was found. At the first one tried,"
        lead = lead if np.isnan(limits.start).any() else "At the start pose,"
        raise constraints.error(lead, constraints.check(states[:, :1]))
    return Constraints(dynamics, limits, pairs, starts[np.argmin(violating)])
