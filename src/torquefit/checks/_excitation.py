"""What the motion cannot reveal: `excitation`."""

from collections.abc import Iterator, Sequence

import numpy as np

from torquefit._arrays import Floats
from torquefit._findings import Finding
from torquefit.checks._view import View
from torquefit.model import turning
from torquefit.robot import Arm, inertia
from torquefit.signals import Samples, Smoothing, usual_step

_STATES = 1500
# A combination is hidden if the logs move the torque by less than this share of what lively motion would.
_HIDDEN = 0.05


class Travel:
    """Each joint's range and directions over all the logs, since one may show what another lacks."""

    def __init__(self) -> None:
        self.forward: dict[str, bool] = {}
        self.backward: dict[str, bool] = {}

    def add(self, view: View) -> None:
        for joint in (joint for joint in view.has("position") if joint in view.traces):
            trace, least = view.traces[joint], 0.002 if view.slides(joint) else 0.02
            # Only an excerpt is traced, so motion elsewhere in the log gets the benefit of the doubt.
            elsewhere = view.moves(joint) and view.rows > len(view.time) and bool(np.ptp(trace.q) < least)
            for seen, q in ((self.forward, trace.q), (self.backward, -trace.q)):
                seen[joint] = (
                    seen.get(joint, False) or elsewhere or bool((q - np.minimum.accumulate(q)).max() > least)
                )

    def findings(self, place: str, dead: set[str | None]) -> Iterator[Finding]:
        ways = {joint: int(self.forward[joint]) + int(self.backward[joint]) for joint in self.forward}
        if ways and not any(ways.values()):
            yield Finding(
                "excitation",
                "warning",
                place,
                None,
                "No joint moves, so nothing can be fitted. Record motion.",
            )
            return
        for joint, count in ways.items():
            if not count and joint not in dead:
                evidence = f"{joint} does not move, so its friction and rotor inertia stay unknown."
                yield Finding("excitation", "warning", place, joint, evidence)
            elif count == 1:
                evidence = f"{joint} moves one way only, so its friction cannot be told from its offset."
                yield Finding("excitation", "info", place, joint, evidence)


def hidden_parameters(arm: Arm, excerpts: Sequence[tuple[str, Samples]], place: str) -> Iterator[Finding]:
    """Compares the logs' information with that of random motion over the joints' ranges."""
    states = []
    for _, samples in excerpts:
        smoothing = Smoothing(min(5.0, 0.1 / usual_step(samples.time)) or 5.0, False)
        rows = max(smoothing.split(samples), key=lambda rows: rows.stop - rows.start)
        if rows.stop - rows.start >= 20:
            motion = smoothing.motion(
                Samples(samples.time[rows], samples.position[rows], None, None), turning(arm), 4
            )
            states.append(np.array([motion.q, motion.dq, motion.ddq]))
    if not states:
        return
    logged = np.concatenate(states, axis=1)
    random = np.random.default_rng(0)
    low, high = np.clip([joint.limits or (-np.pi, np.pi) for joint in arm.joints], -np.pi, np.pi).T
    lively = random.normal(size=(3, _STATES, len(low))) * (high - low) / 6
    lively[0] = random.uniform(low, high, lively[0].shape)
    possible, seen = (
        _information(arm, lively),
        _information(arm, logged[:, :: logged.shape[1] // _STATES + 1]),
    )
    scale = 1 / np.sqrt(np.maximum(np.diag(possible), 1e-12 * possible.max()))
    values, vectors = np.linalg.eigh(possible * np.outer(scale, scale))
    basis = vectors[:, values > 1e-8] / np.sqrt(values[values > 1e-8])
    shares, directions = np.linalg.eigh(basis.T @ (seen * np.outer(scale, scale)) @ basis)
    if hidden := int((shares < _HIDDEN**2).sum()):
        weights = ((basis @ directions[:, :hidden]) ** 2).sum(axis=1)
        names = [f"{arm.names[k // 10]}.{inertia.PARAMETER_NAMES[k % 10]}" for k in np.argsort(-weights)[:4]]
        evidence = (
            f"This motion barely reveals {hidden} of the {len(shares)} "
            "combinations of link parameters that motion "
            f"can, mostly of {', '.join(names)}. They stay near the URDF's. "
            "Move the joints further and independently."
        )
        yield Finding("excitation", "info", place, None, evidence)


def _information(arm: Arm, states: Floats) -> Floats:
    dense = np.zeros((len(arm.names), 10 * len(arm.names), states.shape[1]))
    dense[np.repeat(arm.tree.carries, 10, axis=1)] = arm.tree.regressor(*states)
    return sum(table @ table.T for table in dense) / states.shape[1]
