"""A fit's report: one HTML file, with the numbers behind its plots. The page's script draws them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.identify import Excerpt
from torquefit.model import (
    LEGEND,
    Dynamics,
    Estimate,
    Fitted,
    Parts,
    Results,
    Run,
    Sample,
    described,
    equations,
    motor_names,
)
from torquefit.report._html import fill, packed
from torquefit.report._summary import advice, excitation_notes, export_values
from torquefit.robot import inertia

_MOST_POINTS = 2500


def true_value(estimate: Estimate, truth: Mapping[str, float]) -> float:
    """Return an estimate's true value, from parameters by "joint.parameter". A missing one is zero."""
    weights = estimate.weights or {f"{estimate.joint}.{estimate.name}": 1.0}
    return sum(weight * truth.get(name, 0.0) for name, weight in weights.items())


def render(fitted: Fitted, excerpts: Sequence[Excerpt], truth: Mapping[str, float] | None = None) -> bytes:
    """Return a fit's report as HTML.

    Args:
        fitted: The model.
        excerpts: Held-out rows to plot. With none, the page has no plots of torque or friction.
        truth: A simulated arm's parameters by "joint.parameter", to show beside the estimates.
    """
    arm, traces = fitted.arm, torque_traces(excerpts)
    bodies = [map(inertia.to_central, inertia.to_pseudo(x)) for x in (arm.prior, fitted.dynamics.links)]
    friction = friction_curves(fitted.dynamics, excerpts) if excerpts else []
    return fill(
        "report.html",
        arm=arm,
        results=fitted.results,
        smoothing=fitted.smoothing,
        motors=motor_names(arm),
        bodies=list(zip(arm.tree_joints, *bodies, strict=True)),
        exports={kind: export_values(fitted.variants[f"{kind}_export"]) for kind in ("urdf", "mjcf")},
        equations=equations(fitted.dynamics),
        legend=LEGEND,
        described=described,
        worst_joint=lambda run: _worst_joint(run, fitted.results),
        advice=advice(fitted),
        excitation=excitation_notes(fitted),
        true_value=truth and (lambda estimate: true_value(estimate, truth)),
        logs=list(traces),
        moved=any(seen.seconds_forward + seen.seconds_backward for seen in fitted.results.coverage),
        plots={
            "traces": list(traces.values()),
            "friction": friction,
            "units": [(joint.torque_unit, joint.position_unit) for joint in arm.joints],
            "samples": residual_samples(fitted.samples),
        },
    )


def _worst_joint(run: Run, results: Results) -> tuple[float, str]:
    """A run's errors are without the network, so they are held against those without it."""
    stated = dict(zip(results.validation.joints, results.validation.usual, strict=True))
    stated |= {own.joint: own.physical for own in (results.network.joints if results.network else ())}
    errors = zip(run.errors, stated.values(), stated, strict=True)
    return max(((own / usual, joint) for own, usual, joint in errors if own and usual), default=(0.0, ""))


def torque_traces(excerpts: Sequence[Excerpt]) -> dict[str, dict[str, Any]]:
    """By log. Each stretch ends in a NaN, so that no line is drawn across a gap."""
    traces = {}
    for log in dict.fromkeys(excerpt.log for excerpt in excerpts):
        own = [excerpt for excerpt in excerpts if excerpt.log == log]

        def joined(arrays: list[Floats]) -> Floats:
            return np.concatenate([x for a in arrays for x in (a, np.full_like(a[:1], np.nan))])

        # Single precision cannot hold a date's seconds.
        start = own[0].time[0] if abs(own[0].time[0]) > 1e5 else 0.0
        trace: dict[str, Any] = {"time": packed(joined([excerpt.time - start for excerpt in own]))}
        for key in ("measured", "urdf", "model"):
            trace[key] = [packed(column) for column in joined([getattr(e, key) for e in own]).T]
        traces[log] = trace
    return traces


def residual_samples(samples: Mapping[str, Sample]) -> list[dict[str, Any]]:
    """In the order of the joints that have one."""
    return [{key: packed(x) for key, x in vars(own).items() if x is not None} for own in samples.values()]


def friction_curves(dynamics: Dynamics, excerpts: Sequence[Excerpt]) -> list[dict[str, Any]]:
    """Per motor: the torque that the rest of the model leaves over, and the steady friction."""
    drive = dynamics.drive
    stride = sum(len(excerpt.time) for excerpt in excerpts) // _MOST_POINTS + 1
    q, dq, left = (
        np.concatenate(arrays)[::stride]
        for arrays in zip(*((e.q, e.dq, e.measured - e.model + e.friction) for e in excerpts), strict=True)
    )
    # A motor has no points where a joint that it turns has no logged torque.
    unknown = np.isnan(left) @ (np.linalg.inv(drive.arm.coupling) != 0)
    speed, left = dq @ drive.arm.coupling.T, np.where(unknown, np.nan, drive.at_motors(np.nan_to_num(left)))
    # The curve is averaged over logged poses, since friction depends on the load.
    sweep = np.linspace(-1, 1, 161)[:, None] ** 3 * np.abs(speed).max(axis=0)
    poses = q[:: len(q) // 24 + 1]
    joint_speed = np.repeat(np.linalg.solve(drive.arm.coupling, sweep.T).T, len(poses), axis=0)
    states = np.tile(poses, (len(sweep), 1)), joint_speed, np.zeros_like(joint_speed)
    friction = dynamics.torque(states) - dynamics.torque(states, Parts(friction=False))
    curve = drive.at_motors(friction).reshape(len(sweep), len(poses), -1).mean(axis=1)
    columns = {"speed": speed, "left": left, "sweep": sweep, "curve": curve}
    return [{key: packed(table[:, k]) for key, table in columns.items()} for k in range(q.shape[1])]
