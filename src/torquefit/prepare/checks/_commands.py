"""How the motion followed its commands: `command-mismatch`."""

from collections.abc import Iterator

import numpy as np

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.base.findings import Finding
from torquefit.logs import mean_step, stretches
from torquefit.prepare.checks._view import View

_CODE = "command-mismatch"
_LONGEST_LATENCY = 1.0  # s
_SLOW = 0.25  # s
_POOR = 0.1  # of the commanded range
_UNRELATED = 0.25  # likewise; a latency then means nothing
_ROUNDING = 6e-5  # of four decimals
_MOST_POINTS = 4000
_CLEARLY = 0.8  # of the misfit


def commands(view: View) -> Iterator[Finding]:
    """Measure how late and how closely the motion follows its commands."""
    joints = [j for j in view.has("command") if j in view.has("position") and view.span("command", j) > 0.02]
    rows = max(stretches(view.time, 0.1), key=lambda rows: rows.stop - rows.start)
    if not joints:
        return
    command, position = (
        np.column_stack([view.signals[s][j][rows] for j in joints]) for s in ("command", "position")
    )
    known = np.isfinite(command).all(axis=1)
    time, command, position = view.time[rows][known], command[known], position[known]
    if len(np.unique(time)) < 20 or not np.ptp(command, axis=0).all():
        return
    step, sizes = mean_step(time), np.ptp(command, axis=0)
    stride = len(time) // _MOST_POINTS + 1
    shifts = np.unique(np.linspace(0, min(_LONGEST_LATENCY / step, len(time) / 4), 200).astype(int))

    def misfit(wanted: Floats, reached: Floats, shift: int) -> Floats:
        return (_later(reached, shift) - _later(wanted, -shift))[::stride]

    if (stepped := _steps_not_targets(command, position, shifts[:20])).any():
        evidence = "The commands follow the changes of the position, not the position: they look relative."
        if sums := _adds_up(command[:, stepped], position[:, stepped]):
            evidence += " They may be steps from the command before, or else from the measured position."
        relative = bool(stepped.all()) or np.array(joints)[stepped].tolist()
        setup = {
            "log": {"command": {"relative": False if view.recording.setup.command.relative else relative}}
        }
        yield view.finding(
            _CODE, "warning", None, evidence, setup=setup, subject="sum" if sums else "relative"
        )
        return

    def best(tried: Integers) -> tuple[int, float]:
        centred = (x - x.sum(axis=0) / len(x) for x in (misfit(command, position, k) for k in tried))
        spreads = np.median(np.sqrt([np.einsum("rj,rj->j", x, x) / len(x) for x in centred]) / sizes, axis=1)
        return int(tried[spreads.argmin()]), float(spreads.min())

    (late, if_late), (early, if_early) = best(shifts), best(-shifts)
    # Motion that repeats also fits a lead of one period less its lag.
    shift = early if if_early < min(_CLEARLY * if_late, _POOR) else late
    latency, errors = shift * step, misfit(command, position, shift)
    shares = np.sqrt(np.mean(errors**2, axis=0)) / sizes
    yield _latency(view, latency, float(np.median(shares)), _copied_state(command, position, sizes))
    for joint, wanted, error, share, size in zip(
        joints, _later(command, -shift)[::stride].T, errors.T, shares, sizes, strict=True
    ):
        reached = wanted + error
        for side in (1, -1):
            stop = (side * reached).max()
            past = side * wanted > stop + 0.05 * size
            if past.mean() > 0.02 and (side * reached[past]).std() < 0.01 * size < np.ptp(reached) / 10:
                evidence = (
                    f"{joint} stops at {side * stop:.3g} while its command "
                    f"goes on to {side * (side * wanted).max():.3g}."
                )
                yield view.finding(
                    _CODE, "warning", joint, f"{evidence} It is clipped or blocked.", subject="stop"
                )
                break
        else:
            if share > _POOR and size > 0.05 * sizes.max():
                evidence = (
                    f"{joint} misses its commands by {share * size:.3g} RMS, "
                    f"which is {share:.0%} of their range."
                )
                yield view.finding(_CODE, "warning", joint, f"{evidence} Check their unit, zero and order.")


def _latency(view: View, latency: float, share: float, copied: int | None) -> Finding:
    if copied is not None:
        evidence = (
            f"Each command is only the {'next' if copied else 'current'} position, as in a hand-guided "
            "recording. It says nothing of how the arm follows commands."
        )
        return view.finding(_CODE, "warning", None, evidence, subject="copy")
    if share > _UNRELATED:
        evidence = (
            f"The motion does not follow the commands: at any delay it is {share:.0%} of their range off."
        )
        return view.finding(_CODE, "warning", None, evidence, subject="unrelated")
    closely = f"within {share:.1%} of their range"
    evidence = f"The motion follows the commands {latency * 1000:.0f} ms later, {closely}."
    if latency < 0:
        evidence = (
            f"The arm moves {-latency * 1000:.0f} ms before its commands, {closely}. "
            "They were saved late, or on another clock."
        )
    # The figures are this log's own, so they are in its subject: no other log's may stand for them.
    subject = f"{'early' if latency < 0 else 'latency'}: {evidence}"
    return view.finding(
        _CODE, "info" if 0 <= latency <= _SLOW else "warning", None, evidence, subject=subject
    )


def _later(values: Floats, shift: int) -> Floats:
    """The rows that have a partner `shift` rows before them."""
    return values[max(shift, 0) : len(values) + min(shift, 0)]


def _copied_state(command: Floats, position: Floats, sizes: Floats) -> int | None:
    """The rows, 1 or 0, by which most joints' commands are ahead of the positions that they only repeat."""
    steps = np.abs(np.diff(position, axis=0))
    # Either may have been rounded when it was saved.
    slack = np.maximum(1e-6 * sizes, np.minimum(_ROUNDING, 0.1 * steps))
    for shift in (1, 0):
        same = np.abs(position[shift : len(position) - 1 + shift] - command[:-1]) <= slack
        if np.mean((same & (steps > 0)).sum(axis=0) > 0.9 * (steps > 0).sum(axis=0)) > 0.5:
            return shift
    return None


def _steps_not_targets(command: Floats, position: Floats, shifts: np.ndarray) -> Flags:
    """Which joints' commands follow the changes of the position. None do, unless most do."""

    def agreement(a: Floats, b: Floats) -> Floats:
        a, b = a - a.mean(axis=0), b - b.mean(axis=0)
        return np.asarray((a * b).sum(axis=0) / np.sqrt((a**2).sum(axis=0) * (b**2).sum(axis=0) + 1e-300))

    as_steps = np.max(
        [agreement(command[: -k - 1], position[k + 1 :] - position[: -k - 1]) for k in shifts], axis=0
    )
    as_targets, smaller = agreement(command, position), np.ptp(command, axis=0) < np.ptp(position, axis=0)
    most = np.median(as_steps) > max(0.7, np.median(as_targets) + 0.3) and smaller.mean() > 0.5
    return np.asarray(most & (as_steps > as_targets))


def _adds_up(command: Floats, position: Floats) -> bool:
    """Whether the commands' running sum is the position, as that of steps from the last command is."""
    left = (np.cumsum(command, axis=0) - position).std(axis=0) / (position.std(axis=0) + 1e-300)
    return bool(np.median(left) < 0.4)
