"""Cameras' timestamps: frames that are missing, and clocks that drift from the joints'."""

from collections.abc import Iterator

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.findings import Finding
from torquefit.logs import Camera, Source

_FEWEST_FRAMES = 10
_CATCH_UP = 8  # frames within which a late one's followers are back on time
_STRETCHES = 8
_MOST_MARKS = 100

Fault = tuple[str, str, tuple[tuple[float, float], ...]]  # the symptom, the evidence, and where


def camera_findings(source: Source, name: str) -> list[Finding]:
    """Find faults of the cameras' stamps in the log `name`. They are warnings, since a fit uses no images."""
    return [
        Finding("camera", "warning", name, None, evidence, times=times, subject=f"{camera.name}: {symptom}")
        for camera in source.cameras
        for symptom, clause, times in _faults(camera)
        for evidence in [f"Camera '{camera.name}' {clause}"]
    ]


def _faults(camera: Camera) -> Iterator[Fault]:
    if not camera.share:
        yield "missing", "has no video: its file is missing or empty.", ()
    elif camera.share < 1:
        shown = f"{min(camera.share, 0.99):.0%}"
        yield (
            f"short, {shown}",
            f"has a video that is shorter than the log: it covers {shown} of the rows.",
            (),
        )
    clocks = [clock for clock in (camera.time, camera.received) if clock is not None]
    if not clocks or len(clocks[0]) != len(clocks[-1]):
        return
    known = np.isfinite(clocks[0]) & np.isfinite(clocks[-1])
    own, received = clocks[0][known], clocks[-1][known]
    if len(own) < _FEWEST_FRAMES:
        return
    steps = np.diff(own)
    if stuck := np.count_nonzero(steps <= 0):
        yield "order", f"has a stamp that repeats or goes back at {stuck} of its {len(own)} frames.", ()
    if stuck < len(steps) / 2:
        period = float(np.median(steps[steps > 0]))
        yield from _drops(own, received, period)
        yield from _drift(own, received, period)


def _drops(own: Floats, received: Floats, period: float) -> Iterator[Fault]:
    """A long step is a drop if the frames after it stay late. Jitter is made up for, and a drop is not."""
    lateness = (own - own[0]) / period - np.arange(len(own))
    holes, missing = [], 0
    for k in np.flatnonzero(np.diff(own) > 1.5 * period):
        before, after = lateness[max(0, k - 2) : k + 1], lateness[k + 1 : k + 1 + _CATCH_UP]
        if after.min() - before.max() > 0.5 or after.min() - np.median(before) > 0.75:
            holes.append(k)
            missing += max(1, round(after.min() - lateness[k]))
    if holes:
        longest = max(holes, key=lambda k: own[k + 1] - own[k])
        evidence = (
            f"dropped {missing} of {len(own) + missing} frames at {1 / period:.3g} Hz, in {len(holes)} "
            f"{'place' if len(holes) == 1 else 'places'}. The longest hole lasts "
            f"{1e3 * (own[longest + 1] - own[longest]):.0f} ms, {own[longest] - own[0]:.2f} s after its "
            "first frame. Match images to joints by time, not by frame number."
        )
        yield (
            "drops",
            evidence,
            tuple((float(received[k]), float(received[k + 1])) for k in holes[:_MOST_MARKS]),
        )


def _drift(own: Floats, received: Floats, period: float) -> Iterator[Fault]:
    """Transport only ever delays a frame, so each stretch's quickest frame shows the clocks' offset."""
    lead, elapsed = own - received, received - received[0]
    stretches = np.array_split(np.arange(len(own)), min(_STRETCHES, len(own) // 3))
    quickest = np.array([rows[lead[rows].argmax()] for rows in stretches])
    if np.ptp(elapsed[quickest]) == 0:
        return
    x, y = elapsed[quickest] - elapsed[quickest].mean(), lead[quickest] - lead[quickest].mean()
    slope = float(x @ y / (x @ x))
    drift = slope * np.ptp(elapsed)
    # Under half a frame, the image nearest to a row of joints is still the right one.
    if abs(drift) > max(period / 2, 4 * np.std(y - slope * x)):
        evidence = (
            f"has a clock that {'gains' if drift > 0 else 'loses'} {1e3 * abs(drift):.0f} ms against the "
            f"joints' over {np.ptp(elapsed):.1f} s ({1e6 * abs(slope):.0f} ppm, or {abs(drift) / period:.1f} "
            "frames). Synchronise the clocks, or match images to joints by when they were received."
        )
        yield "drift", evidence, ()
