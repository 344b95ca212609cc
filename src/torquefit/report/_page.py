"""The report: one HTML file that needs no network."""

from collections.abc import Mapping, Sequence

from torquefit.identify import Excerpt
from torquefit.model import LEGEND, Estimate, Fitted, equations, motor_names
from torquefit.report._excitation import excitation_notes
from torquefit.report._plots import friction_curves, residual_samples, torque_traces
from torquefit.report._summary import export_values
from torquefit.report._templates import fill
from torquefit.robot import inertia


def true_value(estimate: Estimate, truth: Mapping[str, float]) -> float:
    """From known parameters by "joint.parameter"; one that is not among them is zero."""
    weights = estimate.weights or {f"{estimate.joint}.{estimate.name}": 1.0}
    return sum(weight * truth.get(name, 0.0) for name, weight in weights.items())


def render(fitted: Fitted, excerpts: Sequence[Excerpt], truth: Mapping[str, float] | None = None) -> bytes:
    arm, traces = fitted.arm, torque_traces(excerpts)
    bodies = [map(inertia.to_central, inertia.to_pseudo(x)) for x in (arm.prior, fitted.dynamics.links)]
    friction = friction_curves(fitted.dynamics, excerpts) if excerpts else []
    return fill(
        "report.html",
        arm=arm,
        results=fitted.results,
        smoothing=fitted.smoothing,
        motors=motor_names(arm),
        bodies=list(zip(arm.names, *bodies, strict=True)),
        exports={kind: export_values(fitted.variants[f"{kind}_export"]) for kind in ("urdf", "mjcf")},
        equations=equations(fitted.dynamics),
        legend=LEGEND,
        excitation=excitation_notes(fitted),
        true_value=truth and (lambda estimate: true_value(estimate, truth)),
        logs=list(traces),
        plots={
            "traces": list(traces.values()),
            "friction": friction,
            "samples": residual_samples(fitted.samples),
        },
    )
