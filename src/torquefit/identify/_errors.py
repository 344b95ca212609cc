"""Errors of the URDF and of the fitted models, on motion that the fit did not see."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from torquefit.base.arrays import Floats
from torquefit.identify._layout import Layout, urdf_friction
from torquefit.identify._rows import Rows, too_short
from torquefit.identify._scan import PartRows, scan
from torquefit.identify._summary import Summary, total
from torquefit.logs import Recording
from torquefit.model import Errors, Fitted
from torquefit.prepare import repeats

MOST_ROWS_SHOWN = 8000


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Filtered rows to plot, with a prediction by a fit that did not see them. NaN is "no torque"."""

    log: str
    time: Floats
    q: Floats  # (rows, n)
    dq: Floats
    measured: Floats
    urdf: Floats
    model: Floats
    friction: Floats  # the part of `model` that is friction

    @classmethod
    def of(
        cls, log: str, rows: Rows, layout: Layout, vectors: Sequence[Floats], which: np.ndarray
    ) -> "Excerpt":
        """Row r is predicted by vectors[which[r]]."""
        rubs = np.concatenate(
            [np.zeros(layout.link_count), layout.per_coefficient(lambda t: t.part == "friction")]
        )

        def predicted(own: Sequence[Floats]) -> Floats:
            errors = np.array([rows.errors(layout, vector) for vector in own])
            return errors[which, :, np.arange(len(rows))] + rows.torque.T

        urdf = (rows.errors(layout, _urdf_vectors(layout)[0]) + rows.torque).T
        friction = predicted([vector * rubs for vector in vectors])
        model = predicted(vectors) + (0 if rows.residual is None else rows.residual.T)
        torques = (np.where(rows.measured.T, x, np.nan) for x in (rows.torque.T, urdf, model, friction))
        return cls(log, rows.time, rows.q, rows.dq, *torques)


def errors_of(
    layout: Layout,
    band: float,
    summaries: Sequence[Summary],
    vectors: Mapping[str, Sequence[Floats]],
    on: str,
    held_out: bool = True,
) -> Errors:
    """Return the RMS errors of the URDF and of each variant.

    Args:
        layout: Where each parameter sits.
        band: The rows' band in Hz.
        summaries: Unweighted summaries.
        vectors: By variant, the parameter vector that predicts each summary.
        on: What motion this is, in words.
        held_out: Whether the vectors were fitted without it.
    """
    whole = total(summaries)

    def rms(own: Sequence[Floats]) -> list[float | None]:
        squares = [layout.squared_errors(s.grams, x) for s, x in zip(summaries, own, strict=True)]
        return root_mean(np.sum(squares, axis=0), whole)

    # A URDF's friction is often a placeholder, which would flatter the fit; so it counts only if it helps.
    options = (rms([x] * len(summaries)) for x in _urdf_vectors(layout))
    urdf = min(options, key=lambda errors: np.log([x for x in errors if x is not None]).sum())
    arm = layout.drive.arm
    variants: dict[str, Any] = {variant: rms(own) for variant, own in vectors.items()}
    return Errors(
        on=on,
        held_out=held_out,
        seconds=whole.seconds,
        band_hz=band,
        joints=list(arm.names),
        units=[joint.torque_unit for joint in arm.joints],
        torque=rms([np.zeros(layout.size)] * len(summaries)),
        urdf=urdf,
        urdf_has_masses=arm.has_masses,
        **variants,
    )


def root_mean(squares: Floats, summary: Summary) -> list[float | None]:
    """Return the RMS per joint from its sum of `squares` over a summary's rows; None with no torque."""
    roots = np.sqrt(summary.mean(squares)).tolist()
    return [root if known else None for root, known in zip(roots, summary.measured, strict=True)]


def assess(fitted: Fitted, logs: Sequence[Recording]) -> tuple[Errors, list[Excerpt], list[str]]:
    """Score a fit on whole logs.

    Args:
        fitted: The model and its exports.
        logs: Prepared logs.

    Returns:
        The RMS errors in N·m or N, the first rows of each log to plot, and notices.

    Raises:
        DataError: If no stretch is long enough for the model's filter.
    """
    layout, band = Layout(fitted.dynamics.drive), fitted.smoothing.band
    vectors = {name: layout.vector(dynamics) for name, dynamics in fitted.variants.items()}
    summaries: list[Summary] = []
    excerpts: list[Excerpt] = []
    squares = np.zeros(layout.joints)  # with the network, which the summaries know nothing of
    outside = np.zeros(1)  # seconds

    def summarise_parts(parts: Iterator[PartRows]) -> tuple[Summary | None, list[tuple[str, Rows]]]:
        stretches = [(part.log, rows) for part in parts for _, rows in part.stretches]
        if not stretches:
            return None, []
        rows = Rows.joined([own for _, own in stretches])
        return Summary.of(rows, np.ones_like(rows.torque), "assessment"), stretches

    def collect(result: tuple[Summary | None, list[tuple[str, Rows]]]) -> None:
        summary, stretches = result
        if summary:
            summaries[:] = [sum(summaries, summary)]
        for log, rows in stretches:
            if fitted.dynamics.band:
                outside[:] += rows.interval @ fitted.dynamics.band.beyond(rows.q, rows.dq, rows.ddq)
            if rows.residual is not None:
                squares[:] += (rows.errors(layout, vectors["model"]) + rows.residual) ** 2 @ rows.interval
            room = MOST_ROWS_SHOWN // len(logs) - sum(len(e.time) for e in excerpts if e.log == log)
            if len(shown := rows[: max(0, room)]):
                excerpts.append(Excerpt.of(log, shown, layout, [vectors["model"]], np.zeros(len(shown), int)))

    notices = scan(logs, layout, fitted.smoothing, summarise_parts, collect, "Evaluating", fitted.dynamics)
    if not summaries:
        raise too_short(logs[0].name, band)
    training = {source.sha256 for source in fitted.results.inputs if source.role == "train"}
    seen = [log.name for log in logs if log.digest in training or repeats(log, fitted.arm, fitted.marks)]
    on = f"the test log {logs[0].name}" if len(logs) == 1 else f"{len(logs)} test logs"
    if seen:
        on = f"motion that is NOT held out: the model was fitted on rows of {', '.join(seen)}"
    errors = errors_of(layout, band, summaries, {name: [x] for name, x in vectors.items()}, on, not seen)
    if fitted.dynamics.network:
        errors = msgspec.structs.replace(errors, model=root_mean(squares, summaries[0]))
    return msgspec.structs.replace(errors, outside=float(outside[0] / errors.seconds)), excerpts, notices


def _urdf_vectors(layout: Layout) -> list[Floats]:
    """The URDF without its friction, and with it."""
    friction = urdf_friction(layout)
    return [np.concatenate([layout.drive.arm.written.ravel(), x]) for x in (0 * friction, friction)]
