"""Motion as it would have been on the shared arm: each run's payload, offsets and friction taken out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from torquefit.identify._rows import edge_seconds, shortest_stretch
from torquefit.model import Dynamics, Run, difference
from torquefit.prepare.signals import Motion


@dataclass(frozen=True, eq=False)
class Corrector:
    """Knows the runs, and the model whose friction their scales refer to. With no runs it changes nothing."""

    runs: Sequence[Run] = ()
    shared: Dynamics | None = None

    def __call__(self, source: str, motion: Motion, band: float) -> Iterator[tuple[str, Motion]]:
        """Return the pieces of a source's motion, each with the name of its run. `band` is in Hz."""
        own = [run for run in self.runs if run.source == source]
        if not own:
            yield source, motion
        for run in (run for run in own if not run.left_out):
            whole = self._without(run, motion)
            if not run.times:
                yield run.name, whole
            for start, end in run.times:
                margin = edge_seconds(band)
                rows = slice(*np.searchsorted(motion.time, [start - margin, end + margin]))
                if (rows.stop - rows.start - 1) * motion.step >= shortest_stretch(band):
                    yield run.name, whole[rows]

    def _without(self, run: Run, motion: Motion) -> Motion:
        if not run.differs:
            return motion
        assert self.shared
        assert motion.torque is not None
        states, elapsed = (motion.q, motion.dq, motion.ddq), np.full(len(motion.q), motion.step)
        return replace(
            motion, torque=motion.torque - difference(self.shared, run).torque(states, elapsed=elapsed)
        )
