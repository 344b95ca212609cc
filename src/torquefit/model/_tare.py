"""Sets a model's sensor offsets from a few seconds of a new log."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import DataError
from torquefit.base.progress import notify
from torquefit.base.rows import Thinned
from torquefit.logs import Recording
from torquefit.model._band import DEVIATIONS
from torquefit.model._dynamics import Parts
from torquefit.model._file import Fitted
from torquefit.model._runs import with_offsets
from torquefit.prepare import accepted, load_samples, prepare, require_same_factors

_FEWEST_SECONDS = 1.0
_SLIDING = 0.02  # rad/s
_LEAST_SLIDING = 0.1  # of the rows
_LEAST_COVERED = 0.5
_MOST_ROWS = 1 << 18  # The median of so many, evenly spread, is as good as that of all.


def tared(fitted: Fitted, log: Recording, accept: str | Sequence[str]) -> Fitted:
    """Return the fit with a log's offsets. `Model.tare` explains the rest."""
    arm, gains = fitted.arm, {gain.joint: gain.value for gain in fitted.results.used_gains}
    fitted.dynamics.require_physics("Model.tare")
    (log,) = prepare([log], arm, "some torque", accept=accept, gains=gains).logs
    require_same_factors(log, fitted.results.effort_factors, accepted(accept))
    errors, widths, speeds, seconds = _errors(fitted, log)
    if seconds < _FEWEST_SECONDS:
        cause = f"It has only {seconds:.1f} s of unbroken rows."
        raise DataError(log.source.name, cause, "Record a few seconds.", code="too-little-data")
    offsets, resting = np.zeros(len(arm.names)), []
    for k, joint in enumerate(arm.joints):
        known = np.isfinite(errors[:, k])
        if not known.any():
            continue
        # At rest the torque may lie anywhere within the friction.
        used = known & (np.abs(speeds[:, k]) > _SLIDING)
        if used.sum() < _LEAST_SLIDING * known.sum():
            used = known
            resting.append(joint.name)
        offsets[k] = np.median(errors[used, k])
        covered = np.mean(np.abs(errors[used, k] - offsets[k]) <= widths[used, k])
        if covered < _LEAST_COVERED and "logs-differ" not in accepted(accept):
            cause = (
                f"Even with a new offset, only {covered:.0%} of {joint.name}'s torques lie in the model's "
                "uncertainty band."
            )
            mend = "Check for a payload or a contact. To set the offsets anyway, pass --accept logs-differ."
            raise DataError(log.source.name, cause, mend, code="logs-differ")
    changes = ", ".join(
        f"{j.name} {x:+.3g} {j.torque_unit}" for j, x in zip(arm.joints, offsets, strict=True)
    )
    notices = [f"{log.name}: The offsets were tared on it, by {changes}."]
    if resting:
        notices.append(
            f"{log.name}: {', '.join(resting)} stood still, so their offsets include any stiction."
        )
    notify(notices)
    fitted = with_offsets(fitted, offsets)
    results = msgspec.structs.replace(fitted.results, notices=[*fitted.results.notices, *notices])
    return replace(fitted, results=results)


def _errors(fitted: Fitted, log: Recording) -> tuple[Floats, Floats, Floats, float]:
    """Logged less predicted torque, the band and the velocity, each (rows, n); and their seconds."""
    dynamics, smoothing, arm = fitted.dynamics, fitted.smoothing, fitted.arm
    kept, seconds = Thinned(_MOST_ROWS), 0.0
    for part in range(len(log.parts)):
        samples = load_samples(log, arm, part, smoothing.logged_velocity)
        for rows in (rows for rows in smoothing.split(samples) if rows.stop - rows.start > 2):
            motion = smoothing.motion(samples[rows], arm.turning)
            assert motion.torque is not None
            states, elapsed = (motion.q, motion.dq, motion.ddq), np.full(len(motion.q), motion.step)
            predicted, band = dynamics.with_band(states, Parts(), elapsed, {})
            errors = motion.torque - predicted
            # An older model's band does not know the noise, which says nothing against an offset.
            noise = smoothing.above_band(np.nan_to_num(errors), motion.step).std(axis=0)
            widths = np.maximum(band, DEVIATIONS * noise)
            kept.add(errors, widths, motion.dq)
            seconds += float(elapsed.sum())
    tables = kept.tables or [np.zeros((0, len(arm.names)))] * 3
    return tables[0], tables[1], tables[2], seconds
