"""Runs every check on some logs, and makes the repairs that are safe."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from torquefit.base.findings import Finding
from torquefit.base.progress import track
from torquefit.diagnose._diagnose import diagnose
from torquefit.diagnose._excitation import hidden_parameters, still_joints
from torquefit.kernels import in_threads, thread_count
from torquefit.logs import Recording, liveliest
from torquefit.prepare.checks import _channels, _commands, _rows, _units
from torquefit.prepare.checks._camera import camera_findings
from torquefit.prepare.checks._mend import composed, repaired
from torquefit.prepare.checks._view import View
from torquefit.prepare.signals import Samples
from torquefit.robot import Arm

# A new check of one log is a function of its view, and a line here.
CHECKS: tuple[Callable[[View], Iterable[Finding]], ...] = (
    _rows.bad_values,
    _rows.gaps,
    _rows.time_order,
    _rows.stale,
    _channels.dead_channels,
    _channels.unused_channels,
    _channels.unsigned,
    _channels.saturation,
    _units.units,
    _commands.commands,
    lambda view: camera_findings(view.recording.source),
)
_MOST_EXCERPTS, _MOST_ROWS = 16, 200_000
_MOST_THREADS = 4
_SEVERITIES = ("error", "warning", "info")


@dataclass(frozen=True, eq=False)
class Review:
    findings: list[Finding]  # the worst first; one that several logs share stands once
    by_log: list[list[Finding]]
    recordings: list[Recording]  # with the safe repairs
    excerpts: list[tuple[str, Samples]]  # of the logs that have every joint's torque, or else current


def review(recordings: Sequence[Recording], arm: Arm | None, accept: Sequence[str] = ()) -> Review:
    """Without an arm, the checks that need its dynamics are left out."""
    if arm is not None:
        logged = {joint for recording in recordings for joint in recording.joints} & set(arm.names)
        arm = arm.with_only(logged) if logged else None
    picked = set(np.linspace(0, len(recordings) - 1, _MOST_EXCERPTS).round().astype(int).tolist())
    by_log, mended = [], []
    directions: dict[str, set[int]] = {}
    excerpts: dict[int, Samples] = {}

    def look(recording: Recording) -> tuple[View, list[Finding], Recording]:
        view, found = View(recording, arm), []
        for finding in (finding for check in CHECKS for finding in check(view)):
            found.append(composed(finding, recording))
            recording = repaired(recording, found[-1])
        return view if recording is view.recording else View(recording, arm), found, recording

    threads = min(thread_count(), _MOST_THREADS)
    with threadpool_limits(1, user_api="blas"):
        for start in track(range(0, len(recordings), threads), "Checking"):
            for k, (view, found, recording) in enumerate(
                in_threads(look, recordings[start : start + threads]), start
            ):
                by_log.append(found)
                mended.append(recording)
                directions |= {j: ways | directions.get(j, set()) for j, ways in view.directions.items()}
                if arm and k in picked and (samples := _excerpt(view, arm, _MOST_ROWS // len(picked))):
                    excerpts[k] = samples

        place = recordings[0].name
        own = [finding for found in by_log for finding in found]
        shared = list(still_joints(directions, place, {f.joint for f in own if f.code == "dead-channel"}))
        named = [(recordings[k].name, samples) for k, samples in excerpts.items()]
        if arm and named and not any(f.severity == "error" and f.code not in accept for f in own):
            shared += hidden_parameters(arm, named, place) if not any(f.joint is None for f in shared) else []
            torques = [
                pair
                for k, pair in zip(excerpts, named, strict=True)
                if recordings[k].has("torque", arm.names)
            ]
            shared += diagnose(arm, torques, "") if torques else []

    # A finding without a file, or of the pooled motion, is of every log.
    for finding in shared:
        for k, recording in enumerate(mended):
            if finding.code == "excitation" or finding.file in ("", recording.name):
                by_log[k].append(replace(composed(finding, recording), file=recording.name))
                mended[k] = repaired(recording, by_log[k][-1])
    return Review(_merged(by_log), by_log, mended, named)


def unfit_reason(recording: Recording, findings: Iterable[Finding]) -> str | None:
    """Why no setup could make this log fit for a fit."""
    if not any(
        recording.has(signal, [joint]) for signal in ("torque", "current") for joint in recording.joints
    ):
        return "It has no torque or current, so it can be stored and checked but not fitted."
    if any(finding.code == "unsigned" and not finding.setup for finding in findings):
        return "Its torque has no sign, so it can be stored and checked but not fitted."
    return None


def _excerpt(view: View, arm: Arm, rows: int) -> Samples | None:
    def table(signal: str) -> np.ndarray | None:
        whole = set(arm.names) <= set(view.has(signal))
        return np.column_stack([view.signals[signal][joint] for joint in arm.names]) if whole else None

    position, load = (
        table("position"),
        table("torque" if view.recording.has("torque", arm.names) else "current"),
    )
    if position is None or load is None:
        return None
    return Samples(view.time, position, table("velocity"), load)[
        np.arange(len(position))[liveliest(position, rows)[0]]
    ]


def _merged(by_log: list[list[Finding]]) -> list[Finding]:
    groups: dict[object, list[Finding]] = {}
    for finding in (finding for found in by_log for finding in found):
        # Places within a log are its own, so findings that name them stay apart.
        apart = finding.file if finding.times and finding.code != "saturation" else None
        kind = tuple(finding.setup.get("log", ())) or finding.repaired
        groups.setdefault(
            (finding.code, finding.severity, finding.joint, kind, apart, _gist(finding)), []
        ).append(finding)
    merged = []
    for first, *others in groups.values():
        names = ", ".join(finding.file for finding in others[:3]) + ", …" * (len(others) > 3)
        also = (
            f" The same holds for all {len(by_log)} logs."
            if len(others) + 1 == len(by_log)
            else f" Likewise in {names}."
        )
        merged.append(replace(first, evidence=first.evidence + also) if others else first)
    return sorted(merged, key=lambda finding: _SEVERITIES.index(finding.severity))


def _gist(finding: Finding) -> str:
    """Tells apart two findings of one code and joint in a log."""
    return "" if finding.setup else " ".join(word for word in finding.evidence.split()[:2] if word.isalpha())
