"""The terms with a physical name, gear ripple among them, and sparse regression (PySINDy's FROLS) on them."""

import itertools
import warnings

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from torquefit.base.arrays import Flags, Floats
from torquefit.model.terms.expressions import Call, Expression, Signal
from torquefit.residual.formulas._constants import tuned
from torquefit.residual.formulas._problem import Candidate, NormalEquations, ResidualProblem
from torquefit.robot import Arm

CABLE = "cubic spring"
COUNTERBALANCE = "counterbalance"  # the drive terms have these already

RIPPLE = "gear ripple"
_BINS, _PADDING = 4096, 8
_FEWEST_CYCLES = 2  # over the joint's travel
_BINS_A_CYCLE = 6
_MOST_PEAKS = 2  # a gear's first two harmonics
_CLEAR = 4.0  # times the power of the frequencies round a peak
_NEARBY = 15  # cycles

_MOST_TERMS = 6  # a joint, from each half of the motion


def neighbours(arm: Arm, joint: int) -> list[int]:
    parents = arm.parents
    return [k for k in range(len(parents)) if parents[k] == joint or parents[joint] == k]


def direction(problem: ResidualProblem, joint: int) -> Expression:
    """The sign of motion, rounded off as the drive terms' is."""
    return Call("tanh", (problem.signal("dq", joint) / 0.01,))


def has_angle(problem: ResidualProblem, joint: int) -> bool:
    """A log of an endless joint may wrap, so its angle means nothing beyond one turn."""
    return problem.arm.joints[joint].kind != "continuous"


def displacement(problem: ResidualProblem, joint: int) -> Expression:
    """From the middle of the training motion."""
    q, middle = problem.signal("q", joint), round(float(problem.drive.centre[joint]), 2)
    return q + -middle if middle else q


def cable(problem: ResidualProblem, joint: int) -> Candidate:
    """Its one constant, the position of rest, is there to be tuned."""
    rest = round(float(problem.drive.centre[joint]), 2) or 0.01
    return Candidate(joint, Call("cube", (problem.signal("q", joint) + -rest,)), CABLE)


def library(problem: ResidualProblem, joint: int) -> list[Candidate]:
    named = [*_friction(problem, joint), *_springs(problem, joint), *_couplings(problem, joint)]
    candidates = dict.fromkeys(_products(problem, joint), "") | dict(named)
    return [Candidate(joint, expression, name) for expression, name in candidates.items()]


def _friction(problem: ResidualProblem, joint: int) -> list[tuple[Expression, str]]:
    dq, load, z = (problem.signal(name, joint) for name in ("dq", "load", "z"))
    sign, speed, load_size = direction(problem, joint), Call("abs", (dq,)), Call("abs", (load,))
    usual = float(f"{np.std(problem.samples(dq)):.1g}")
    return [
        (dq * speed, "quadratic drag"),
        (Call("cube", (dq,)), "cubic drag"),
        (speed, "drag that differs by direction"),
        (Call("tanh", (dq / usual,)), "saturating drag"),
        (sign * Call("exp", (-1.0 * Call("square", (dq / usual,)),)), "Stribeck friction"),
        (dq * load_size, "load-dependent drag"),
        (sign * load, "friction that follows the load's sign"),
        (z * load, "friction that follows the load's sign"),
        (z * Call("square", (load,)), "friction that grows with the load squared"),
        (load * load_size, "nonlinear torque gain"),
        (load_size, "torque gain that differs by sign"),
    ]


def _springs(problem: ResidualProblem, joint: int) -> list[tuple[Expression, str]]:
    shift = displacement(problem, joint)
    found: list[tuple[Expression, str]] = []
    if problem.arm.joints[joint].kind != "prismatic":
        found += [(Call(wave, (problem.angle(joint),)), COUNTERBALANCE) for wave in ("sin", "cos")]
        found += [(Call(wave, (2.0 * problem.angle(joint),)), "twice a turn") for wave in ("sin", "cos")]
    if has_angle(problem, joint):
        found += [
            (Call("square", (shift,)), "quadratic spring"),
            (cable(problem, joint).expression, CABLE),
            (problem.signal("z", joint) * shift, "position-dependent friction"),
            (problem.signal("dq", joint) * shift, "position-dependent drag"),
        ]
    return found


def _couplings(problem: ResidualProblem, joint: int) -> list[tuple[Expression, str]]:
    found: list[tuple[Expression, str]] = []
    for other in (k for k in neighbours(problem.arm, joint) if problem.moves[k]):
        name, load = problem.arm.names[other], problem.signal("load", other)
        found += [
            (problem.signal("dq", other), f"viscous coupling to {name}"),
            (problem.signal("ddq", other), f"inertial coupling to {name}"),
            (direction(problem, other), f"friction coupling to {name}"),
            (problem.signal("z", other), f"friction coupling to {name}"),
            (load, f"crosstalk from the load of {name}"),
            (problem.signal("z", joint) * Call("abs", (load,)), f"friction from the load of {name}"),
        ]
        if has_angle(problem, other):
            found.append((displacement(problem, other), f"spring coupling to {name}"))
    return found


def _products(problem: ResidualProblem, joint: int) -> list[Expression]:
    """The second-degree polynomials of Mower and colleagues, in this joint's own signals."""
    factors: list[Expression] = [problem.signal(name, joint) for name in ("dq", "ddq", "load")]
    factors += [displacement(problem, joint)] if has_angle(problem, joint) else []
    squares: list[Expression] = [Call("square", (factor,)) for factor in factors]
    return squares + [Call("multiply", pair) for pair in itertools.combinations(factors, 2)]


def ripples(problem: ResidualProblem, joint: int, regions: Flags) -> list[Candidate]:
    """The peaks of the leftover torque's spectrum along the joint's position, in these regions."""
    angle = problem.angle(joint)
    q = problem.samples(angle)
    if not has_angle(problem, joint) or not np.ptp(q):
        return []
    # Through the filter's transpose, so that ripple which fast motion puts above the band counts for nothing.
    weights = problem.filter.T @ (problem.scale[joint] * problem.residual[joint] * regions[problem.regions])
    step = np.ptp(q) / (_BINS - 1)
    along = np.bincount(np.rint((q - q.min()) / step).astype(int), weights, _BINS)
    spectrum = np.fft.rfft(along, _BINS * _PADDING)[: _BINS * _PADDING // _BINS_A_CYCLE]
    power = np.abs(spectrum) ** 2
    usual = median_filter(power, 2 * _NEARBY * _PADDING + 1, mode="mirror")
    peaks = np.flatnonzero((power == maximum_filter1d(power, 6 * _PADDING)) & (power > _CLEAR * usual))
    peaks = peaks[peaks >= _FEWEST_CYCLES * _PADDING]
    found = []
    for peak in peaks[np.argsort(-power[peaks])][:_MOST_PEAKS]:
        frequency = float(2 * np.pi * peak / (_BINS * _PADDING * step))
        phase = float(np.angle(1j * spectrum[peak] * np.exp(-1j * frequency * q.min())))
        found.append(
            tuned(problem, Candidate(joint, Call("sin", (frequency * angle + phase,)), RIPPLE), regions)
        )
    return found


def is_ripple(expression: Expression, joint: int) -> bool:
    match expression:
        case Call("sin", (Call("add", (Call("multiply", (float(), Signal("q", channel))), float())),)):
            return channel == joint
    return False


def sparse_terms(problem: ResidualProblem, halves: Flags) -> list[list[Candidate]]:
    """For each half of the motion, the terms that explain it best."""
    candidates = [candidate for joint in problem.joints for candidate in library(problem, joint)]
    normals = NormalEquations(problem, candidates)
    found: list[list[Candidate]] = []
    for half in halves:
        reduced, _ = normals.fit(half)
        found.append([])
        for joint in problem.joints:
            own = np.flatnonzero(normals.joints == joint)
            found[-1] += [candidates[k] for k in own[_support(reduced[np.ix_(own, own)], reduced[own, -1])]]
    return found


def _support(gram: Floats, right: Floats) -> Flags:
    from pysindy import FROLS

    if not right.any():
        return right != 0
    # A square system with these normal equations stands for the thousands of rows.
    scale = np.abs(np.diag(gram)) ** -0.5
    values, vectors = np.linalg.eigh(gram * np.outer(scale, scale))
    root = np.sqrt(np.maximum(values, 1e-10))
    columns, target = root[:, None] * vectors.T, vectors.T @ (right * scale) / root
    optimizer = FROLS(max_iter=_MOST_TERMS, alpha=0.0, unbias=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of ill conditioning, which only its coefficients would feel
        optimizer.fit(columns, target / np.linalg.norm(target))
    return optimizer.history_[-1][0] != 0
