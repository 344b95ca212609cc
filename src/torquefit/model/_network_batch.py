"""A network along many samples at once. It gives what `Network.step` would."""

import copy
import itertools
from collections.abc import Iterator

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.codegen import Compiled, trace
from torquefit.logs import interpolate
from torquefit.model._channels import Memory
from torquefit.model._network import MEMORY_SECONDS, Network, NetworkState

_SAMPLES_AT_ONCE = 1024  # each has a context for every member


class BatchNetwork:
    def __init__(self, network: Network) -> None:
        self._network, shapes = network, NetworkState.shapes(network.design)
        inputs = {name: shapes[name] for name in ("memory", "fed")}
        # Only the memory must advance one tick after another, which is slow in NumPy.
        self._advance = Compiled(trace(lambda **x: {"memory": network.advance(**x)}, inputs))

    def __call__(self, fed: Floats, elapsed: Floats, kept: Memory) -> Floats:
        """(2, samples, n): the residual and its uncertainty. The samples continue `kept`, and update it."""
        pieces = self.contexts(fed, elapsed, kept)
        return np.concatenate([self._network.respond(*piece) for piece in pieces], axis=1)

    def contexts(self, fed: Floats, elapsed: Floats, kept: Memory) -> Iterator[tuple[Floats, Floats, Floats]]:
        """The arguments of `Network.respond`, for one run of the samples after another."""
        restarts = np.flatnonzero(elapsed > MEMORY_SECONDS).tolist()
        cuts = sorted({*range(0, len(fed), _SAMPLES_AT_ONCE), *restarts, len(fed)})
        for first, last in itertools.pairwise(cuts):
            own, steps = fed[first:last], elapsed[first:last].copy()
            if kept and steps[0] <= MEMORY_SECONDS:
                past = NetworkState(**kept)
            else:
                memory, steps[0] = self._network.start(own[:1]), 0.0
                past = NetworkState(
                    np.zeros((1, 1)), own[:1], memory[..., : self._network.design.context], memory
                )
            context, age, past = self._follow(past, own, steps)
            kept.update(past._asdict())
            yield own, context, age

    def _follow(
        self, past: NetworkState, fed: Floats, elapsed: Floats
    ) -> tuple[Floats, Floats, NetworkState]:
        tick, width = self._network.design.tick, self._network.design.context
        ages = np.cumsum(np.append(past.age, elapsed))
        counts = np.floor(ages / tick).astype(int)
        times = tick * np.arange(counts[0] + 1, counts[-1] + 1)
        memory, contexts = past.memory, [past.earlier, past.memory[..., :width]]
        if len(times):
            advance = copy.copy(self._advance)  # Other threads may be at work too.
            memory = advance.arrays["memory"]
            memory[:] = past.memory
            for row in interpolate(times, ages, np.concatenate([past.fed, fed])):
                advance.arrays["fed"][:] = row
                advance.run()
                contexts.append(memory[..., :width].copy())
        table, places = np.concatenate(contexts, axis=1), counts[1:] - counts[0]
        earlier, age = table.take(places, axis=1), ages[1:, None]
        context = earlier + (age / tick - counts[1:, None]) * (table.take(places + 1, axis=1) - earlier)
        return context, age, NetworkState(age[-1:], fed[-1:], contexts[-2], memory)


def planned(signal: Floats, elapsed: Floats, seconds: float) -> Floats:
    """`signal` as it will be after `seconds`. It is held at the end, and before each gap."""
    pieces = []
    starts = np.flatnonzero(elapsed[1:] > MEMORY_SECONDS) + 1
    for own, steps in zip(np.split(signal, starts), np.split(elapsed, starts), strict=True):
        time = np.cumsum(np.append(0.0, steps[1:]))
        pieces.append(interpolate(time + seconds, time, own))
    return np.concatenate(pieces)
