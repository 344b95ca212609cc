"""The fitted twin, as users hold it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.files import PathLike, write_files
from torquefit.base.tables import aligned
from torquefit.kernels.servos import SETTINGS
from torquefit.logs import Episodes, Recording, only_recording
from torquefit.prepare import prepare, with_absolute_commands
from torquefit.twin._file import FittedTwin, decode, encode
from torquefit.twin._logs import every_row
from torquefit.twin._plant import Plant, Stretch
from torquefit.twin._ranges import sampled
from torquefit.twin._settings import shifted, used_in

_MOST_SAMPLES = 100_000


class Twin:
    """An arm with its servos: where it goes under given commands. `torquefit.fit_twin` makes one."""

    def __init__(self, fitted: FittedTwin, inputs: tuple[Path, ...] = (), file: Path | None = None) -> None:
        self._fitted = fitted
        self._inputs = tuple(path.absolute() for path in inputs)  # never to be overwritten
        self._files = (*self._inputs, file.absolute()) if file else self._inputs  # nor this, but by `save`

    @property
    def joints(self) -> tuple[str, ...]:
        """The logged joints, in the order of `play`'s columns. One that had no command is held still."""
        return self._fitted.arm.names

    @property
    def servos(self) -> dict[str, dict[str, float]]:
        """Each commanded joint's settings by name, in SI units. An effect that it lacks is left out."""
        return settings_by_name(self._fitted.plant)

    @property
    def ranges(self) -> dict[str, dict[str, tuple[float, float]]]:
        """The lowest and the highest value that `sample` draws, by joint and setting."""
        return ranges_by_name(self._fitted.plant, self._fitted.widths)

    def play(self, episode: Episodes, *, accept: str | Sequence[str] = ()) -> Floats:
        """Return where the arm goes under one episode's commands, from its first position.

        Args:
            episode: A log or planned motion. Each command holds until the next row's.
            accept: Codes of findings that should not stop the work.

        Returns:
            Positions in rad or m at the episode's rows, of shape (rows, n), in the order of `joints`.

        Raises:
            InputError: If a joint lacks its command or its position.
            DataError: If the log's units or clock look wrong.
        """
        return np.concatenate([q for _, q in play_log(self._fitted.plant, only_recording(episode), accept)])

    def sample(self, count: int, seed: int = 0) -> list["Twin"]:
        """Return twins whose settings are drawn from `ranges`, for domain randomisation.

        The middle 90% of their positions should enclose about nine in ten of the real arm's.

        Args:
            count: How many.
            seed: Another seed gives other twins.

        Raises:
            InputError: If either is not a whole number of zero or more, or `count` is over 100,000.
        """
        for name, value, most in (("count", count, _MOST_SAMPLES), ("seed", seed, np.inf)):
            if not isinstance(value, Integral) or not 0 <= value <= most:
                mend = f"Give a whole number from 0 to {most:,}." if most < np.inf else "Give 0 or more."
                raise InputError(name, f"It is {value!r}.", mend, "bad-argument")
        fitted = self._fitted

        def drawn(plant: Plant, widths: Floats) -> list[Plant]:
            return [
                replace(plant, servos=x)
                for x in sampled(plant.servos, widths, count, np.random.default_rng(seed))
            ]

        pairs = zip(
            drawn(fitted.plant, fitted.widths), drawn(fitted.export, fitted.export_widths), strict=True
        )
        return [Twin(replace(fitted, plant=plant, export=export), self._files) for plant, export in pairs]

    def save(self, path: PathLike) -> None:
        """Write a `.ttwin` file, which `torquefit.load_twin` reads."""
        write_files({Path(path): encode(self._fitted)}, self._inputs)

    def __str__(self) -> str:
        servos = self.servos
        known = {(x.joint, x.name): x for x in self._fitted.results.estimates}
        values = {key: servos.get(key[0], {}).get(key[1], x.value) for key, x in known.items()}
        rows = [[*key, f"{values[key]:.3g}", x.unit, x.label] for key, x in known.items()]
        return aligned([["joint", "setting", "value", "unit", "known how"], *rows])

    def __repr__(self) -> str:
        return f"Twin({self._fitted.arm.urdf.name!r}, joints={self.joints!r})"


def play_log(plant: Plant, log: Recording, accept: str | Sequence[str]) -> Iterator[tuple[Floats, Floats]]:
    """Yield a log's times and the (rows, n) positions that its commands lead to, some rows at a time."""
    (log,) = prepare([log], plant.arm, "position", accept=accept).logs
    waiting = np.empty(0)

    def parts() -> Iterator[Stretch]:
        nonlocal waiting
        for time, part in every_row(with_absolute_commands(log, plant.arm), plant.arm, plant.driven):
            waiting = np.concatenate([waiting, time])
            yield part

    for positions in plant.play_in_parts(parts()):
        time, waiting = np.split(waiting, [len(positions)])
        yield time, positions


def settings_by_name(plant: Plant, servos: Floats | None = None) -> dict[str, dict[str, float]]:
    """Return the settings that a plant's commanded joints have, with its own values or those of `servos`."""
    table = plant.servos if servos is None else servos
    return {
        joint: {SETTINGS[k]: float(values[k]) for k in np.flatnonzero(used)}
        for joint, values, used in zip(plant.arm.names, table, used_in(plant.servos), strict=True)
        if used.any()
    }


def ranges_by_name(plant: Plant, widths: Floats) -> dict[str, dict[str, tuple[float, float]]]:
    """Return the ends of the ranges with these half-widths, by joint and setting."""
    lows, highs = (settings_by_name(plant, shifted(plant.servos, side * widths)) for side in (-1, 1))
    return {
        joint: {name: (low, highs[joint][name]) for name, low in own.items() if low < highs[joint][name]}
        for joint, own in lows.items()
    }


def load_twin(path: PathLike) -> Twin:
    """Read a twin file of this or any earlier release. Nothing in it is executed.

    Raises:
        InputError: If the file cannot be read, is damaged, or is of a newer version.
    """
    return Twin(decode(Path(path)), file=Path(path))
