"""The faults that are tried. Each can undo itself, and knows the setup keys that do the same."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.diagnose._gains import slopes
from torquefit.diagnose._prior import LinkPrior
from torquefit.diagnose._refit import Hypothesis, rigid_torque

_MOTION, _TORQUE = ("q", "dq", "ddq", "friction"), ("torque", "weight")
LEAST_FACTOR = 2.5  # gains and masses that are less wrong than this are for the fit to find
_SUSPECTS = 8  # Between two limbs, only this many joints that fit worst are tried with each other.
PREFIXES = (1e-3, 1e3)
_TURNS = {np.pi / 2: "a quarter turn", -np.pi / 2: "a quarter turn", np.pi: "half a turn"}


@dataclass(frozen=True, eq=False)
class Fault:
    """One way in which the logs may be misread."""

    code: str
    joints: tuple[int, ...]  # none for a fault of the whole arm
    claim: str  # a clause
    setup: Mapping[str, Any]
    undo: Callable[[Hypothesis], Hypothesis]
    penalty: float = 0.0  # added to its cost, so that the commoner of two like faults is named


def candidates(prior: LinkPrior, hypothesis: Hypothesis, unexplained: Floats) -> list[Fault]:
    """Return every fault that could be undone under a hypothesis, which leaves these shares of torque."""
    families = (_signs, partial(_swaps, unexplained=unexplained), _zeros, _gravities, _scales)
    return [fault for family in families for fault in family(prior, hypothesis)]


def _signs(prior: LinkPrior, hypothesis: Hypothesis) -> Iterator[Fault]:
    names, moves = prior.arm.names, hypothesis.points.moves
    for joint, name in enumerate(names):
        ways = [
            (f"the position of {name} has", ("position", "velocity"), _MOTION, 2),
            (f"the torque of {name} has", ("torque",), ("torque",), 0),
            (
                f"position and torque of {name} have",
                ("position", "velocity", "torque"),
                (*_MOTION, "torque"),
                2,
            ),
        ]
        # A still joint's torque is not used, but its position places the links beyond it.
        for what, signals, fields, penalty in ways if moves[joint] else ways[:1]:
            claim = f"{what} the opposite sign to the URDF's axis"
            setup = {"log": {signal: {"sign": {name: -1}} for signal in signals}}
            yield Fault("sign", (joint,), claim, setup, partial(_negated, fields, [joint]), penalty)
    if moves.sum() > 1:
        claim = "every joint's torque has the opposite sign to the URDF's axis"
        undo = partial(_negated, ("torque",), range(len(names)))
        yield Fault("sign", (), claim, {"log": {"torque": {"sign": -1}}}, undo)


def _swaps(prior: LinkPrior, hypothesis: Hypothesis, unexplained: Floats) -> Iterator[Fault]:
    names, limbs = prior.arm.names, prior.arm.tree.limbs[prior.arm.bodies]
    worst = np.argsort(-unexplained)[:_SUSPECTS]
    for pair in itertools.combinations(range(len(names)), 2):
        if len(names) > _SUSPECTS and limbs[pair[0]] != limbs[pair[1]] and not np.isin(pair, worst).all():
            continue
        a, b = (names[joint] for joint in pair)
        rename, penalty = {"rename": {a: b, b: a}}, 0 if pair[1] == pair[0] + 1 else 2
        claim, undo = f"the columns of {a} and {b} are swapped", partial(_swapped, _MOTION + _TORQUE, pair)
        yield Fault("joint-order", pair, claim, {"log": rename}, undo, penalty)
        if hypothesis.points.moves[list(pair)].any():
            claim, undo = f"the torques of {a} and {b} are swapped", partial(_swapped, _TORQUE, pair)
            yield Fault("joint-order", pair, claim, {"log": {"torque": rename}}, undo, penalty + 2)


def _zeros(prior: LinkPrior, hypothesis: Hypothesis) -> Iterator[Fault]:
    tree = prior.arm.tree
    for joint, (name, body) in enumerate(zip(prior.arm.names, prior.arm.bodies, strict=True)):
        axis = tree.placements[body, :3, :3] @ tree.axes[body]
        upright = tree.parents[body] < 0 and np.linalg.norm(np.cross(axis, tree.gravity)) < 0.1
        if not (tree.slides[body] or upright):
            for angle, words in _TURNS.items():
                claim = f"the zero of {name} is {words} from the URDF's ({np.degrees(angle):+.0f}°)"
                setup = {"log": {"position": {"offset": {name: angle}}}}
                yield Fault("zero-offset", (joint,), claim, setup, partial(_turned, joint, angle), 3)


def _gravities(prior: LinkPrior, hypothesis: Hypothesis) -> Iterator[Fault]:
    strength = float(np.linalg.norm(hypothesis.tree.gravity))
    if not strength:
        return
    for axis, sign in itertools.product(range(3), (1, -1)):
        gravity = sign * strength * np.eye(3)[axis] + 0.0
        if (alike := gravity @ hypothesis.tree.gravity / strength**2) < 0.99:
            where = "upside down" if alike < -0.99 else "on its side"
            claim = f"the arm is mounted {where}, with gravity along {'+' if sign > 0 else '−'}{'xyz'[axis]}"
            undo = partial(replace, tree=replace(hypothesis.tree, gravity=gravity))
            yield Fault("mounting", (), claim, {"gravity": gravity.tolist()}, undo, 2)
    if not hypothesis.gravity_removed and prior.has_mass.any():
        claim, setup = "gravity has been taken out of the torques", {"torque": {"gravity_removed": True}}
        yield Fault("no-gravity", (), claim, {"log": setup}, partial(replace, gravity_removed=True))
    elif not prior.has_mass.any() and hypothesis.points.moves.sum() > 1:  # On one, weight is like a spring.
        claim = "gravity has been taken out of the torques. Without masses, a model can only leave it out too"
        undo = partial(replace, tree=hypothesis.tree.weightless)
        yield Fault("no-gravity", (), claim, {"gravity": [0.0] * 3}, undo)


def scale_of(prior: LinkPrior, hypothesis: Hypothesis) -> tuple[Floats, Floats, Flags]:
    """Return each torque's slope against the URDF's, its error, and whether it tells the torque's scale."""
    torque, removed = rigid_torque(prior, hypothesis)
    slope, error = slopes(hypothesis.points, torque - removed)
    return slope, error, prior.has_mass & (slope > 2.5 * error)


def _scales(prior: LinkPrior, hypothesis: Hypothesis) -> Iterator[Fault]:
    names, points = prior.arm.names, hypothesis.points
    slope, error, known = scale_of(prior, hypothesis)
    far = known & ((slope > LEAST_FACTOR * hypothesis.scale) | (slope < hypothesis.scale / LEAST_FACTOR))
    causes = "as a current, a motor-side torque or another unit would be"
    for joint in np.flatnonzero(far).tolist():
        name, scale = names[joint], np.where(np.arange(len(names)) == joint, slope, hypothesis.scale)
        claim = (
            f"the torque of {name} is about {slope[joint]:.2g} times what the URDF's masses need, {causes}"
        )
        setup: dict[str, Any] = {"log": {"torque": {"scale": {name: _rounded(1 / slope[joint])}}}}
        yield Fault("torque-scale", (joint,), claim, setup, partial(replace, scale=scale), 6)
    if not known.any() or points.moves.sum() < 2:
        return
    common = float(np.exp(np.average(np.log(slope[known]), weights=(slope / error)[known] ** 2)))
    if not 1 / LEAST_FACTOR <= common <= LEAST_FACTOR:
        claim = f"the torques are about {common:.2g} times what the URDF's masses need, {causes}"
        setup = {"log": {"torque": {"scale": _rounded(1 / common)}}}
        yield Fault("torque-scale", (), claim, setup, partial(replace, scale=np.full(len(names), common)), 3)
        if far.sum() > 1:
            scale = np.where(known, slope, common)
            claim = (
                f"the torques are {scale.min():.2g} to {scale.max():.2g} times what the URDF's masses need"
            )
            setup = {"log": {"torque": {"scale": dict(zip(names, map(_rounded, 1 / scale), strict=True))}}}
            undo = partial(replace, scale=scale)
            yield Fault("torque-scale", (), f"{claim}, {causes}", setup, undo, 3 + 1.5 * known.sum())


def _rounded(factor: float) -> float:
    """Two digits are all that a URDF's masses can give. Near a thousand, a prefix was mistaken."""
    for prefix in PREFIXES:
        if 1 / 1.6 < factor / prefix < 1.6:
            return prefix
    return float(f"{factor:.2g}")


def _negated(fields: Sequence[str], joints: Sequence[int], hypothesis: Hypothesis) -> Hypothesis:
    changed = {field: getattr(hypothesis.points, field).copy() for field in fields}
    for values in changed.values():
        values[list(joints)] *= -1
    return replace(hypothesis, points=replace(hypothesis.points, **changed))


def _swapped(fields: Sequence[str], pair: tuple[int, int], hypothesis: Hypothesis) -> Hypothesis:
    order = np.arange(len(hypothesis.scale))
    order[list(pair)] = pair[::-1]
    changed = {field: getattr(hypothesis.points, field)[order] for field in fields}
    return replace(hypothesis, points=replace(hypothesis.points, **changed))


def _turned(joint: int, angle: float, hypothesis: Hypothesis) -> Hypothesis:
    q: Floats = hypothesis.points.q.copy()
    q[joint] += angle
    return replace(hypothesis, points=replace(hypothesis.points, q=q))
