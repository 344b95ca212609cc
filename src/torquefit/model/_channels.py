"""The signals that drive terms are written in, and the memory that they keep between samples."""

from dataclasses import dataclass, field

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.kernels import relax

Memory = dict[str, Floats]


@dataclass(frozen=True, eq=False)
class Channels:
    """One column per motor, or per joint. Every array is (samples, channels)."""

    position: Floats
    velocity: Floats
    acceleration: Floats
    load: Floats  # the reference model's rigid-body torque
    centre: Floats  # (channels,), the middle of the training motion
    elapsed: Floats | None  # (samples, 1), seconds since the sample before; None for unrelated states
    before: Memory  # what the samples before these left behind
    after: Memory = field(default_factory=dict)
    _known: Memory = field(default_factory=dict)

    def of(self, signal: Floats, channel: int) -> Floats:
        """One channel's column of `signal`, repeated for every channel."""
        return signal[..., channel : channel + 1] + np.zeros(signal.shape)

    def slip(self, distance: float) -> Floats:
        """Dahl's state z, which relaxes toward the sign of motion: z ← s + (z − s)·exp(−|Δq|/distance)."""
        name = f"slip {distance}"
        if name not in self._known:
            steady = np.tanh(self.velocity / 0.01)
            if self.elapsed is None:
                return steady
            travel = self._change("position", self.position)
            self._follow(name, np.sign(travel), np.exp(np.abs(travel) / -distance), steady[0])
        return self._known[name]

    def load_rate(self, time: float) -> Floats:
        """The load's rate through a first-order low-pass, so that a step in it gives no spike."""
        if self.elapsed is None:
            return np.zeros_like(self.load)
        elapsed = np.maximum(self.elapsed, 1e-6)
        rate = self._change("load", self.load) / elapsed
        retained = np.exp(elapsed / -time) * np.ones_like(rate)
        return self._follow(f"rate {time}", rate, retained, np.zeros(rate.shape[1]))

    def _change(self, name: str, signal: Floats) -> Floats:
        if name not in self._known:
            self.after[name] = signal[-1].copy()
            previous = np.concatenate([self.before.get(name, signal[0])[None], signal[:-1]])
            self._known[name] = signal - previous
        return self._known[name]

    def _follow(self, name: str, target: Floats, retained: Floats, start: Floats) -> Floats:
        target, retained = np.ascontiguousarray(target), np.ascontiguousarray(retained)
        self._known[name] = relax(target, retained, self.before.get(name, start).copy())
        self.after[name] = self._known[name][-1].copy()
        return self._known[name]
