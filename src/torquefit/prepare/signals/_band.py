"""Chooses the frequency band of a fit from the motion and the encoders' noise."""

from collections.abc import Sequence

import numpy as np

from torquefit.base.arrays import Floats

# Friction's reversals spread the torque over about ten times the motion's own frequencies.
_HARMONICS = 10
_MOTION_SHARE = 0.9  # of the velocity's power lies below the frequency that counts as the motion's
_LOWEST = 5.0  # Hz; even a slow arm starts, stops and reverses this abruptly
_SHARE_OF_RATE = 0.12
_NOISE_SHARE = 0.1  # of the acceleration's power


def choose_band(positions: Sequence[tuple[Floats, float]]) -> float:
    """Return the band in Hz, from stretches of evenly spaced (samples, n) positions and their steps in s."""
    from torquefit.kernels import in_threads

    weights = [len(position) * step for position, step in positions]
    bands = in_threads(lambda stretch: _band(*stretch), positions)
    moving = [(band, weight) for band, weight in zip(bands, weights, strict=True) if band]
    band = float(np.average([b for b, _ in moving], weights=[w for _, w in moving])) if moving else _LOWEST
    band = min(band, _SHARE_OF_RATE / max(step for _, step in positions))
    return float(f"{band:.2g}")


def _band(position: Floats, step: float) -> float | None:
    """None where nothing moves."""
    velocity = np.diff(position, axis=0) / step
    # Flat on top, so that motion near the ends counts too.
    ramp = np.minimum(1, 10 * (1 - np.abs(np.linspace(-1, 1, len(velocity)))))
    window = np.sin(np.pi / 2 * ramp) ** 2
    power = np.abs(np.fft.rfft(velocity * window[:, None], axis=0)[1:]) ** 2
    frequency = np.fft.rfftfreq(len(velocity), step)[1:]
    # White noise in the positions has this shape in their differences.
    shape = np.sin(np.pi * frequency * step)[:, None] ** 2
    noise = shape * np.median((power / shape)[len(power) // 4 :], axis=0) / np.log(2)
    signal = np.where(power > 30 * noise, power, 0.0)
    moves = signal.sum(axis=0) > 1e-4 * signal.sum(axis=0).max()
    if not moves.any():
        return None
    signal, noise = signal[:, moves], noise[:, moves]
    cumulative = np.cumsum(signal / signal.sum(axis=0), axis=0).mean(axis=1)
    motion = frequency[np.searchsorted(cumulative, _MOTION_SHARE)]
    squared = frequency[:, None] ** 2
    wanted = max(_HARMONICS * motion, _LOWEST)
    acceleration = (signal * squared)[frequency <= wanted].sum(axis=0) + 1e-300
    noise_share = np.median(np.cumsum(noise * squared, axis=0) / acceleration, axis=1)
    # States are smoothed at twice the band, and their noise reaches every prediction.
    quiet = frequency[np.searchsorted(noise_share[:-1], _NOISE_SHARE)] / 2
    return float(min(wanted, max(quiet, 3 * motion, _LOWEST / 4)))
