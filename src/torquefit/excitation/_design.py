"""From an arm to a checked motion."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.progress import notify
from torquefit.excitation._earlier import earlier_states
from torquefit.excitation._guard import Audit, Guard
from torquefit.excitation._information import Information
from torquefit.excitation._limits import Limits, find_limits
from torquefit.excitation._pairs import Pairs, find_pairs
from torquefit.excitation._request import Request
from torquefit.excitation._search import dense_time, search
from torquefit.excitation._shapes import Shapes, find_shapes
from torquefit.excitation._spline import Splines, states_of
from torquefit.logs import Episode
from torquefit.model import Drive, Dynamics, Fitted, terms
from torquefit.robot import Arm

_REFERENCE_STATES = 4000
_TRIAL_POSES = 300


@dataclass(frozen=True, eq=False)
class Design:
    arm: Arm
    time: Floats  # (rows,)
    states: Floats  # (3, rows, n): q, dq and ddq
    guard: Guard
    audit: Audit
    shapes: Shapes
    notices: list[str]

    @property
    def warning(self) -> str | None:
        """Which links' collisions were not checked."""
        links: dict[str, list[str]] = {}
        for link, cause in self.shapes.unchecked.items():
            links.setdefault(cause, []).append(link)
        if not links:
            return None
        listed = "; ".join(f"{', '.join(names)} ({cause})" for cause, names in links.items())
        return (
            f"COLLISIONS WERE NOT CHECKED for {listed}. These links may hit the arm, the floor or a box. "
            "Supply their shapes, or give each a box under [workspace] in the setup file."
        )

    def episode(self) -> Episode:
        q, dq, _ = self.states
        return Episode(self.arm.names, self.time, q, velocity=dq, name="designed motion")


def design(arm: Arm, description: Path, request: Request) -> Design:
    """`description` is the robot's file, from which those of its meshes are found."""
    _check_locked(arm)
    arm, notices = without_grippers(arm)
    earlier = _earlier_fit(arm, request)
    limits, shapes = find_limits(arm), find_shapes(arm, description)
    # What is allowed, and the start pose, must not depend on the seed.
    reference = limits.random_states(np.random.default_rng(0), _REFERENCE_STATES)
    pairs = find_pairs(arm, shapes, reference[0, :_TRIAL_POSES])
    notices += [*_assumptions(arm, shapes, earlier), *limits.notices, *pairs.notices]
    notify(notices)
    dynamics = earlier.dynamics if earlier else _urdf_dynamics(arm)
    guard = _guard_from_start(dynamics, limits, pairs, reference[0, :_TRIAL_POSES])

    with threadpool_limits(1):  # The matrices are small, and a seed must give one result on any core count.
        information = Information(arm, reference, _noise(dynamics, reference, earlier))
        if earlier:
            states, seconds = earlier_states(earlier.results, _REFERENCE_STATES)
            information.known += information.matrix(states) * seconds / request.seconds
        splines = Splines(request.seconds, guard.start, limits)
        curve = search(splines, information, guard, request.seed, request.evaluations)

    def played(time: Floats) -> Floats:
        states = states_of(curve, np.minimum(time / request.slow, request.seconds))
        return states / request.slow ** np.arange(3)[:, None, None]

    time = request.time()
    audit = guard.audit(played(np.union1d(dense_time(request.seconds) * request.slow, time)))
    if audit.fault:
        raise guard.error("In the motion as it would be written,", audit)
    return Design(arm, time, played(time), guard, audit, shapes, notices)


def _check_locked(arm: Arm) -> None:
    for name, position in arm.setup.locked.items():
        joint = arm.urdf.joints[name]
        low, high = joint.limits or (-np.inf, np.inf)
        if not low - 1e-3 <= position <= high + 1e-3:
            cause = f"{name} is held at {position:g}, and its range is from {low:g} to {high:g}."
            mend = f"Give its position in {joint.position_unit}."
            raise InputError(f"{arm.setup_source}, [locked]", cause, mend)


def _assumptions(arm: Arm, shapes: Shapes, earlier: Fitted | None) -> list[str]:
    """What the checks rest on, and the written motion does not show."""
    notices = []
    if held := ", ".join(f"{name} = {position:g}" for name, position in arm.setup.locked.items()):
        notices.append(f"The motion leaves out the locked joints, and is checked only with {held}.")
    if shapes.floor is None and arm.setup.workspace.floor is None:
        notices.append(
            "Gravity is not along −z, so the floor and what the arm is mounted on were NOT checked. "
            "The setup file's [workspace] floor and boxes give them."
        )
    if not earlier and (guessed := arm.written[:, 0] < arm.prior[:, 0] / 2).any():
        links = ", ".join(arm.joints[k].child for k in np.flatnonzero(guessed))
        notices.append(f"{links}: The URDF gives no mass, so the torque that was checked is a guess.")
    return notices


def without_grippers(arm: Arm) -> tuple[Arm, list[str]]:
    """Joints that mimic another cannot be commanded apart, so they and their leaders are held."""
    tied = {name for joint in arm.joints if joint.mimics for name in (joint.name, joint.mimics[0])}
    held, free = ([name for name in arm.names if (name in tied) == side] for side in (True, False))
    if not held:
        return arm, []
    if not free:
        raise InputError(arm.urdf.source, "Every joint is tied to another by <mimic>.", "Remove those tags.")
    notice = f"{', '.join(held)}: These are tied by <mimic>, so they are held still. [locked] says where."
    return arm.with_only(free), [notice]


def _earlier_fit(arm: Arm, request: Request) -> Fitted | None:
    if request.after is None:
        return None
    if request.after.joints != arm.names:
        cause = f"The model's joints are {', '.join(request.after.joints)}; not {', '.join(arm.names)}."
        raise InputError("after", cause, "Give a model of this robot, and hold other joints under [locked].")
    request.after._fitted.dynamics.require_physics("after")
    # The model's torque is what is checked, so it must be that of the arm as it now stands.
    ours, theirs = arm.tree, request.after._fitted.arm.tree
    for part, slack in (("gravity", 0.1), ("placements", 0.01), ("axes", 0.01)):
        if not np.allclose(getattr(ours, part), getattr(theirs, part), atol=slack):
            cause = f"The model's {'gravity' if part == 'gravity' else 'geometry'} differs from the robot's."
            raise InputError("after", cause, "Give the URDF, gravity and [locked] that it was fitted with.")
    return request.after._fitted


def _urdf_dynamics(arm: Arm) -> Dynamics:
    friction = terms.Viscous(side="joint"), terms.Coulomb(side="joint")
    coefficients = np.array([(joint.damping, joint.friction) for joint in arm.joints]).T
    return Dynamics(Drive(arm, friction, arm.prior, np.zeros(len(arm.names))), arm.prior, coefficients)


def _noise(dynamics: Dynamics, reference: Floats, earlier: Fitted | None) -> Floats:
    """Each joint's torque noise, up to a common factor. A stronger drive is taken to be noisier."""
    noise = np.array([joint.effort for joint in dynamics.drive.arm.joints])
    if earlier:
        noise = np.array(earlier.results.validation.model)
    elif noise.min() <= 0:
        noise = dynamics.drive.arm.tree.torque(dynamics.links, *reference).std(axis=0)
    return np.maximum(noise / noise.max(), 0.01)


def _guard_from_start(dynamics: Dynamics, limits: Limits, pairs: Pairs, poses: Floats) -> Guard:
    """Joints without a given start take the middle of their range, or the nearest pose that is allowed."""
    offsets = np.vstack([np.zeros(len(limits.start)), poses - limits.middle]) * (1 - max(limits.margin, 0.2))
    offsets = np.vstack([offsets / 2, offsets])
    nearest_first = offsets[np.argsort(np.linalg.norm(offsets / (limits.upper - limits.lower), axis=1))]
    starts = np.where(np.isnan(limits.start), limits.middle + nearest_first, limits.start)
    still = np.zeros_like(starts)
    guard = Guard(dynamics, limits, pairs, starts[0])
    states = np.array([starts, still, still])
    if (faulty := guard.audit(states).faulty).all():
        lead = "No pose to start from was found. At the first one tried,"
        lead = lead if np.isnan(limits.start).any() else "At the start pose,"
        raise guard.error(lead, guard.audit(states[:, :1]))
    return Guard(dynamics, limits, pairs, starts[np.argmin(faulty)])
