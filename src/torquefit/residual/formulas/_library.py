"""The terms that sparse regression chooses among: physical ones, and the products of a joint's signals."""

import itertools

import numpy as np

from torquefit.model.terms.expressions import Call, Expression
from torquefit.residual.formulas._leftover import Candidate, Leftover
from torquefit.robot import Arm

CABLE = "cubic spring"
COUNTERBALANCE = "counterbalance"  # the drive terms have these already


def neighbours(arm: Arm, joint: int) -> list[int]:
    parents = arm.tree.parents
    return [k for k in range(len(parents)) if parents[k] == joint or parents[joint] == k]


def direction(leftover: Leftover, joint: int) -> Expression:
    """The sign of motion, rounded off as the drive terms' is."""
    return Call("tanh", (leftover.signal("dq", joint) / 0.01,))


def has_angle(leftover: Leftover, joint: int) -> bool:
    """A log of an endless joint may wrap, so its angle means nothing beyond one turn."""
    return leftover.arm.joints[joint].kind != "continuous"


def displacement(leftover: Leftover, joint: int) -> Expression:
    """From the middle of the training motion."""
    q, middle = leftover.signal("q", joint), round(float(leftover.drive.centre[joint]), 2)
    return q + -middle if middle else q


def cable(leftover: Leftover, joint: int) -> Candidate:
    """Its one constant, the position of rest, is there to be tuned."""
    rest = round(float(leftover.drive.centre[joint]), 2) or 0.01
    return Candidate(joint, Call("cube", (leftover.signal("q", joint) + -rest,)), CABLE)


def library(leftover: Leftover, joint: int) -> list[Candidate]:
    named = [*_friction(leftover, joint), *_springs(leftover, joint), *_couplings(leftover, joint)]
    candidates = dict.fromkeys(_products(leftover, joint), "") | dict(named)
    return [Candidate(joint, expression, name) for expression, name in candidates.items()]


def _friction(leftover: Leftover, joint: int) -> list[tuple[Expression, str]]:
    dq, load, z = (leftover.signal(name, joint) for name in ("dq", "load", "z"))
    sign, speed, burden = direction(leftover, joint), Call("abs", (dq,)), Call("abs", (load,))
    usual = float(f"{np.std(leftover.samples(dq)):.1g}")
    return [
        (dq * speed, "quadratic drag"),
        (Call("cube", (dq,)), "cubic drag"),
        (speed, "drag that differs by direction"),
        (Call("tanh", (dq / usual,)), "saturating drag"),
        (sign * Call("exp", (-1.0 * Call("square", (dq / usual,)),)), "Stribeck friction"),
        (dq * burden, "load-dependent drag"),
        (sign * load, "friction that follows the load's sign"),
        (z * load, "friction that follows the load's sign"),
        (z * Call("square", (load,)), "friction that grows with the load squared"),
        (load * burden, "nonlinear torque gain"),
        (burden, "torque gain that differs by sign"),
    ]


def _springs(leftover: Leftover, joint: int) -> list[tuple[Expression, str]]:
    shift = displacement(leftover, joint)
    found: list[tuple[Expression, str]] = []
    if leftover.arm.joints[joint].kind != "prismatic":
        found += [(Call(wave, (leftover.angle(joint),)), COUNTERBALANCE) for wave in ("sin", "cos")]
        found += [(Call(wave, (2.0 * leftover.angle(joint),)), "twice a turn") for wave in ("sin", "cos")]
    if has_angle(leftover, joint):
        found += [
            (Call("square", (shift,)), "quadratic spring"),
            (cable(leftover, joint).expression, CABLE),
            (leftover.signal("z", joint) * shift, "position-dependent friction"),
            (leftover.signal("dq", joint) * shift, "position-dependent drag"),
        ]
    return found


def _couplings(leftover: Leftover, joint: int) -> list[tuple[Expression, str]]:
    found: list[tuple[Expression, str]] = []
    for other in set(neighbours(leftover.arm, joint)) & set(leftover.joints):
        name, load = leftover.arm.names[other], leftover.signal("load", other)
        found += [
            (leftover.signal("dq", other), f"viscous coupling to {name}"),
            (leftover.signal("ddq", other), f"inertial coupling to {name}"),
            (direction(leftover, other), f"friction coupling to {name}"),
            (leftover.signal("z", other), f"friction coupling to {name}"),
            (load, f"crosstalk from the load of {name}"),
            (leftover.signal("z", joint) * Call("abs", (load,)), f"friction from the load of {name}"),
        ]
        if has_angle(leftover, other):
            found.append((displacement(leftover, other), f"spring coupling to {name}"))
    return found


def _products(leftover: Leftover, joint: int) -> list[Expression]:
    """The second-degree polynomials of Mower and colleagues, in this joint's own signals."""
    factors: list[Expression] = [leftover.signal(name, joint) for name in ("dq", "ddq", "load")]
    factors += [displacement(leftover, joint)] if has_angle(leftover, joint) else []
    squares: list[Expression] = [Call("square", (factor,)) for factor in factors]
    return squares + [Call("multiply", pair) for pair in itertools.combinations(factors, 2)]
