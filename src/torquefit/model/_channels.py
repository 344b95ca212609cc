"""The signals that drive terms are written in, and the memory that they keep between samples.

The same code runs on many samples at once, and traced on the one sample of a control tick.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from torquefit.base.arrays import Flags, Floats

Memory = dict[str, Floats]
Recall = Callable[[str, Floats], Floats]  # what the samples before left under a name, or else a first value

_LONGEST_STEP = 1.0  # rad; no joint moves so far between samples, so a jump this near a whole turn is a wrap


@dataclass(frozen=True, eq=False)
class Channels:
    """One column per motor, or per joint. Every array is (samples, channels)."""

    position: Floats
    velocity: Floats
    acceleration: Floats
    load: Floats  # the reference model's rigid-body torque
    centre: Floats  # (channels,), the middle of the training motion
    elapsed: Floats | None  # (samples, 1), seconds since the sample before; None for unrelated states
    recall: Recall
    after: Memory = field(default_factory=dict)  # what these samples leave for the next
    _known: Memory = field(default_factory=dict)

    @cached_property
    def direction(self) -> Floats:
        """The sign of motion, rounded off near rest."""
        return direction_of(self.velocity)

    def of(self, signal: Floats, channel: int) -> Floats:
        """One channel's column of `signal`, repeated for every channel."""
        return signal[..., channel : channel + 1] + np.zeros(signal.shape)

    def slip(self, distance: float) -> Floats:
        """Dahl's state z, which relaxes toward the sign of motion: z ← s + (z − s)·exp(−|Δq|/distance)."""
        name = f"slip {distance}"
        if name not in self._known:
            if self.elapsed is None:
                return self.direction
            travel, steady = self._change("position", self.position), direction_of(self.velocity[0])
            self._follow(name, np.sign(travel), np.exp(np.abs(travel) / -distance), steady)
        return self._known[name]

    def load_rate(self, time: float) -> Floats:
        """The load's rate through a first-order low-pass, so that a step in it gives no spike."""
        if self.elapsed is None:
            return np.zeros_like(self.load)
        elapsed = np.maximum(self.elapsed, 1e-6)
        rate = self._change("load", self.load) / elapsed
        retained = np.exp(elapsed / -time) * np.ones_like(rate)
        return self._follow(f"rate {time}", rate, retained, np.zeros(rate.shape[1]))

    def recent(self, name: str, signal: Floats, time: float) -> Floats:
        """A signal through a first-order low-pass. Its memory is kept under `name`."""
        if self.elapsed is None:
            return signal
        retained = np.exp(self.elapsed / -time) * np.ones(signal.shape)
        return self._follow(f"recent {name} {time}", signal, retained, signal[0])

    def neighbour(self, signal: Floats, places: int) -> Floats:
        """Each channel's column is that of the channel `places` after it, or zero past either end."""
        return signal @ np.eye(signal.shape[-1], k=-places)

    def _change(self, name: str, signal: Floats) -> Floats:
        if name not in self._known:
            self._known[name] = _steps(name, signal, self.recall, self.after)
        return self._known[name]

    def _follow(self, name: str, target: Floats, retained: Floats, start: Floats) -> Floats:
        previous = self.recall(name, start)
        if len(target) == 1:
            self._known[name] = target + (previous - target) * retained
        else:
            from torquefit.kernels import relax

            self._known[name] = relax(*map(np.ascontiguousarray, (target, retained, previous.copy())))
        self.after[name] = self._known[name][-1].copy()
        return self._known[name]


def direction_of(velocity: Floats) -> Floats:
    return np.tanh(velocity / 0.01)


def unwrapped(position: Floats, turning: Flags, recall: Recall, after: Memory) -> Floats:
    """(samples, n) positions without the jumps of whole turns that a wrapping encoder gives."""
    step = _steps("angle", position, recall, after)
    turns = np.floor(step / math.tau + 0.5)
    wraps = turns * turning * (np.abs(step - math.tau * turns) < _LONGEST_STEP)
    total = recall("turns", np.zeros(len(turning))) + (wraps if len(wraps) == 1 else np.cumsum(wraps, axis=0))
    after["turns"] = total[-1].copy()
    return position - math.tau * total


def _steps(name: str, signal: Floats, recall: Recall, after: Memory) -> Floats:
    """Each row less the one before."""
    after[name] = signal[-1].copy()
    return signal - np.concatenate([recall(name, signal[0])[None], signal[:-1]])
