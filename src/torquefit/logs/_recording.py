"""A source's columns as the joints' signals, in SI units."""

import itertools
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import cast

import msgspec
import numpy as np

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.base.errors import DataError, InputError, suggest
from torquefit.base.progress import notify
from torquefit.base.setup import LogSetup, PerJoint, Setup
from torquefit.logs import _clean
from torquefit.logs._clock import Clock, find_clock
from torquefit.logs._convert import Converter
from torquefit.logs._mapping import ColumnMapping, map_columns
from torquefit.logs._servo_units import GRIPPERS, STEPS, unit_facts
from torquefit.logs._source import Columns, Source
from torquefit.robot import MOVABLE, Arm

DATASET = "torquefit dataset"
_MOST_VOTING_PARTS = 9


@dataclass(frozen=True, eq=False)
class Cleaned:
    """One part's usable rows, and what was done to get them."""

    time: Floats
    numbers: Integers
    signals: dict[str, Columns]  # signal → joint → values; all NaN where a column is empty
    dropped: dict[str, tuple[Integers, Floats]] = field(default_factory=dict)  # why → row numbers, times
    reordered: int = 0
    zeros: Flags | None = None  # before cleaning: (rows, joints), where a position was saved as zero


@dataclass(frozen=True, eq=False)
class Recording:
    """A source with its setup and robot, which gives the joints' signals a part at a time.

    Columns are mapped on first use, since a robot that is given later may settle their names.
    """

    source: Source
    given: Setup | None = None
    arm: Arm | None = None
    setup_file: Path | None = None
    label: str | None = None  # what `prepare` calls it: its file's name, without the folder
    unmeasured: frozenset[str] = frozenset()  # joints whose torque a check found dead
    dwells: bool = False  # whether positions that repeat until a leap are rests, and no frozen driver's

    @property
    def name(self) -> str:
        """What messages call it."""
        return self.label or self.source.name

    @property
    def digest(self) -> str:
        """The SHA-256 by which a model knows its training logs."""
        return self.source.digest

    @property
    def files(self) -> tuple[Path, ...]:
        """Every input, never to be overwritten."""
        return (
            *self.source.files,
            *filter(None, [self.setup_file]),
            *(self.given.files if self.given else ()),
        )

    @property
    def parts(self) -> range:
        """The numbers of the parts, each of which fits in memory."""
        return range(len(self.source.parts))

    @cached_property
    def setup(self) -> LogSetup:
        """The `[log]` keys that apply. A dataset's episodes were converted when they were added."""
        log = self.given.log if self.given else LogSetup()
        return LogSetup(ignore=log.ignore) if self.source.format == DATASET and not self._amended else log

    _amended: bool = False

    def on(self, arm: Arm, setup: Setup | None = None) -> "Recording":
        """Return a copy for this arm. `setup` counts only if the log was read without one."""
        if setup and self.given is None:
            _refuse_late_keys(self.source, setup.log)
        return replace(self, given=self.given or setup, arm=arm)

    def with_setup(self, log: LogSetup) -> "Recording":
        """Return a copy with other `[log]` keys, which apply even to a dataset's episode."""
        return replace(self, given=msgspec.structs.replace(self.given or Setup(), log=log), _amended=True)

    @cached_property
    def joints(self) -> tuple[str, ...]:
        """The joints that have a position and are not ignored, in the log's order."""
        return tuple(self.mapping.signals["position"])

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """`time`, and `<joint>_<signal>` for each signal that it has."""
        return (
            "time",
            *(f"{j}_{signal}" for signal, joints in self._converter.outputs.items() for j in joints),
        )

    @cached_property
    def others(self) -> tuple[str, ...]:
        """The source's columns that are no joint's signal."""
        return tuple(
            name
            for name in self.source.columns
            if name not in {*self._clock.columns, *self._converter.inputs}
        )

    @property
    def awaits_robot(self) -> bool:
        """Whether its positions are in a servo's units, which are converted once the robot is known."""
        return self.arm is None and STEPS in self.facts

    @property
    def in_servo_units(self) -> list[str]:
        """The joints whose positions are still in a servo's units: all without a robot, or those it lacks."""
        if units := self._converter.servo_units:
            return [joint for joint in self.joints if joint not in units.scales]
        return list(self.joints) if STEPS in self.facts else []

    @property
    def facts(self) -> dict[str, str]:
        """What the file says of itself, less what no longer holds for the converted signals."""
        facts = {key: fact for key, fact in self.source.facts.items() if key not in (STEPS, GRIPPERS)}
        if not self._converter.servo_units:
            facts |= unit_facts(self.source, self.mapping.signals["position"], self.setup)
        return facts

    @cached_property
    def steps(self) -> tuple[str, ...]:
        """Every guess and transformation between the file and the signals."""
        return (*self.guesses, *self._converter.steps)

    @property
    def guesses(self) -> tuple[str, ...]:
        """Sentences on what was guessed or left out."""
        unused = [] if self._amended else _unused_keys(self.source, self.given, self.arm)
        return (
            *self.source.notes,
            *self._clock.steps,
            *self.mapping.steps,
            *self._converter.guesses,
            *unused,
        )

    def per_joint(self, signal: str, value: PerJoint, default: float, key: str) -> dict[str, float]:
        """Spread the value of the setup's `key` over the joints that have `signal`."""
        return self._converter.per_joint(signal, value, default, key)

    def as_saved(self, signal: str, part: int) -> Columns:
        """Return one part of a measured signal by joint, before any conversion."""
        channels = self.mapping.signals.get(signal, {})
        columns = self.source.parts[part]([channel.column for channel in channels.values()]).columns
        return {joint: columns[channel.column] for joint, channel in channels.items()}

    def has(self, signal: str, joints: Sequence[str]) -> bool:
        """Tell whether every one of `joints` has `signal`."""
        return all(joint in self._converter.outputs.get(signal, ()) for joint in joints)

    def require(self, signal: str, joints: Sequence[str]) -> None:
        """Raise an `InputError` with the mend, unless every one of `joints` has `signal`."""
        for joint in (joint for joint in joints if not self.has(signal, [joint])):
            if signal == "torque" and self.has("current", [joint]):
                mend = (
                    "Give the N·m/A in your setup file ([log.current]  gain = [...]), "
                    "or fit with --estimate-gains."
                )
                raise InputError(
                    self.name, f"It has the current of '{joint}', but no torque.", mend, code="missing-signal"
                )
            column = f"{joint}_{signal}"
            hint = f"{suggest(column, self.others)} " if get_close_matches(column, self.others) else ""
            mend = f"Name the columns in a setup file ([log.{signal}] columns)."
            raise InputError(
                self.name,
                f"It has no column '{column}'.",
                hint + mend,
                code="missing-signal",
            )

    def load(self, joints: Sequence[str], signals: Sequence[str], part: int | None = None) -> Columns:
        """`time`, `numbers` and a (rows, joints) array per signal, of one part or all, without bad rows."""
        for signal in signals:
            self.require(signal, joints)
        pieces = [_stacked(self.clean(k), joints, signals) for k in (self.parts if part is None else [part])]
        return {key: np.concatenate([piece.pop(key) for piece in pieces]) for key in list(pieces[0])}

    def as_logged(self, signals: Sequence[str], part: int | None = None) -> Cleaned:
        """Return every row of one part or all, in SI units and in the file's order, bad rows included."""
        parts = [self._converted(k, signals) for k in (self.parts if part is None else [part])]
        time, numbers = (np.concatenate([getattr(x, key) for x in parts]) for key in ("time", "numbers"))
        joined = {
            signal: {joint: np.concatenate([x.signals[signal][joint] for x in parts]) for joint in own}
            for signal, own in parts[0].signals.items()
        }
        self._converter.align(time, joined)
        return Cleaned(time, numbers, joined)

    def load_every_row(
        self, joints: Sequence[str], signals: Sequence[str], part: int | None = None
    ) -> Columns:
        """As `load`, for a caller that must answer each row: a missing one is refused, a leap bridged."""
        pieces = []
        for k in self.parts if part is None else [part]:
            rows = self._converted(k, signals)
            needed = {f"{j}_position": rows.signals["position"][j] for j in joints}
            for name, values in {"time": rows.time, **needed}.items():
                if len(
                    bad := np.flatnonzero(~(np.abs(values) < (1e20 if name == "time" else _clean.ABSURD)))
                ):
                    place = f"{self.name}, {self.source.row_word} {rows.numbers[bad[0]]}"
                    raise DataError(
                        place,
                        f"'{name}' is missing or no usable number.",
                        "Mend or remove that row.",
                        code="not-finite",
                    )
            leaps = np.flatnonzero(_clean.glitches(np.column_stack(list(needed.values()))))
            for row in np.setdiff1d(np.flatnonzero(self._unfilled(rows)), leaps)[:1]:
                place = f"{self.name}, {self.source.row_word} {rows.numbers[row]}"
                cause = "Every position is 0 here and then leaps, as before a driver is up."
                raise DataError(place, cause, "Remove those rows.", code="not-finite")
            if len(leaps):
                place = f"{self.name}, {self.source.row_word} {rows.numbers[leaps[0]]}"
                notify([f"{place}: A position leaps away and back. {len(leaps)} such rows are interpolated."])
            for values in (x for own in rows.signals.values() for x in own.values()):
                values[leaps] = (values[leaps - 1] + values[leaps + 1]) / 2
            self._converter.align(rows.time, rows.signals)
            pieces.append(_stacked(rows, joints, signals))
        return {key: np.concatenate([piece.pop(key) for piece in pieces]) for key in list(pieces[0])}

    def clean(self, part: int) -> Cleaned:
        """Return one part in SI units, in order of time and without garbage, freezes or clipped rows."""
        rows = self._converted(part, list(self._converter.outputs))
        measured = {(s, j): x for s, own in rows.signals.items() if s != "command" for j, x in own.items()}
        sound = np.abs(rows.time) < 1e20
        for channel, values in measured.items():
            usable = np.abs(values) < _clean.ABSURD
            # A column that is mostly empty is a dead channel, and no reason to lose the rows.
            if 2 * usable.sum() >= len(usable) or (channel[0] != "velocity" and channel in self._alive):
                sound &= usable
            else:
                values[:] = np.nan
        unfilled = self._unfilled(rows)
        kept = np.flatnonzero(sound & ~unfilled)
        dropped = {"garbage": np.flatnonzero(~sound & ~unfilled), "unfilled": np.flatnonzero(unfilled)}
        # With each joint's values together, a maximum over the joints is ten times as fast.
        position = np.nan_to_num(np.array(list(rows.signals["position"].values())), copy=False).T

        def only_kept(values: Floats) -> Floats:
            return values if len(kept) == len(values) and not reordered else values[kept]

        def drop(reason: str, found: np.ndarray) -> None:
            nonlocal kept
            dropped[reason], kept = np.union1d(dropped.get(reason, kept[:0]), kept[found]), kept[~found]

        drop("garbage", _clean.stray_times(rows.time[kept]))
        order = _clean.time_order(rows.time[kept])
        reordered = 0 if order is None else int((np.diff(rows.time[kept]) < 0).sum())
        kept = kept if order is None else kept[order]
        drop("garbage", _clean.glitches(only_kept(position)))
        if not self.dwells:
            drop("frozen", _clean.frozen(only_kept(rows.time), only_kept(position)))
        time, signals = (
            rows.time[kept],
            {s: {j: only_kept(x) for j, x in own.items()} for s, own in rows.signals.items()},
        )
        self._converter.align(time, signals)
        inside = ~self._converter.clipped(signals, len(time))
        if not inside.all():
            drop("clipped", ~inside)
            time, signals = (
                time[inside],
                {s: {j: x[inside] for j, x in own.items()} for s, own in signals.items()},
            )
        lost = {reason: (rows.numbers[places], rows.time[places]) for reason, places in dropped.items()}
        return Cleaned(time, rows.numbers[kept], signals, lost, reordered)

    @cached_property
    def _alive(self) -> set[tuple[str, str]]:
        """The signals and joints that have numbers in most of a long log, whatever one part of it lacks."""
        votes: Counter[tuple[str, str]] = Counter()
        spread = np.unique(np.linspace(0, len(self.parts) - 1, _MOST_VOTING_PARTS).round().astype(int))
        for part in spread.tolist() if len(spread) > 1 else ():
            for signal, own in self._converted(part, list(self._converter.outputs)).signals.items():
                for joint, values in own.items():
                    votes[signal, joint] += 2 * int((np.abs(values) < _clean.ABSURD).sum()) - len(values)
        return {channel for channel, margin in votes.items() if margin >= 0}

    def _converted(self, part: int, signals: Sequence[str]) -> Cleaned:
        clock, wanted = self._clock, self._converter.needed(signals)
        raw = self.source.parts[part](list(dict.fromkeys([*clock.columns, *wanted])))
        with np.errstate(all="ignore"):  # Garbage may overflow; it is dropped afterwards.
            if clock.column:
                time = clock.seconds(raw.columns)
            else:
                time = (self._first_rows[part] + np.arange(len(raw.numbers))) * clock.factor
            zeros = np.array(
                [raw.columns[x.column] == 0 for x in self.mapping.signals["position"].values()]
            ).T
            return Cleaned(
                time, raw.numbers, self._converter.convert(raw.columns, time, signals), zeros=zeros
            )

    def _unfilled(self, rows: Cleaned) -> Flags:
        """The rows that a logger wrote before its driver had any values, or while it had lost them."""
        if rows.zeros is None or not rows.zeros.all(axis=1).any():
            return np.zeros(len(rows.time), dtype=bool)
        if rows.zeros.all():  # No leap shows in this part, but a real arm's torque is never constant.
            loads = [x for signal in ("torque", "current") for x in rows.signals.get(signal, {}).values()]
            return rows.zeros[:, 0] & (
                len(self.parts) > 1 and bool(loads) and not np.ptp(loads, axis=1).any()
            )
        return _clean.unfilled(np.column_stack(list(rows.signals["position"].values())), rows.zeros)

    @cached_property
    def _first_rows(self) -> list[int]:
        counts = (len(load(self.source.columns[:1]).numbers) for load in self.source.parts[:-1])
        return list(itertools.accumulate(counts, initial=0))

    @cached_property
    def mapping(self) -> ColumnMapping:
        """Which column is which joint's signal."""
        joints = self.arm.urdf.joints.values() if self.arm else ()
        movable = [joint.name for joint in joints if joint.kind in MOVABLE]
        mapping = map_columns(self.source, self.setup, self.arm.names if self.arm else (), movable)
        if not mapping.signals["position"]:
            raise InputError(
                self.name, "Every one of its joints is ignored.", "Shorten [log] ignore.", code="bad-setting"
            )
        _refuse_another_robot(self, mapping.signals["position"])
        return mapping

    @cached_property
    def _clock(self) -> Clock:
        position, velocity = (self.mapping.signals.get(signal, {}) for signal in ("position", "velocity"))
        pairs = [(position[joint].column, velocity[joint].column) for joint in position if joint in velocity]
        positions = [channel.column for channel in position.values()]
        pair = pairs[len(pairs) // 2] if pairs else None
        # Finding it reads rows, and each step of preparing a log makes a copy that would read them again.
        key = self.setup.rate, self.setup.time, tuple(positions), pair
        if key not in self.source.clocks:
            self.source.clocks[key] = find_clock(self.source, self.setup, positions, pair)
        return cast(Clock, self.source.clocks[key])

    @cached_property
    def _converter(self) -> Converter:
        setups = self.given, self.arm.setup if self.arm else None
        transmission = next((setup.transmission for setup in setups if setup and setup.transmission), None)
        return Converter(self.source, self.mapping, self.setup, transmission, self.arm)


def _stacked(rows: Cleaned, joints: Sequence[str], signals: Sequence[str]) -> dict[str, np.ndarray]:
    tables = {
        signal: np.column_stack([rows.signals[signal][joint] for joint in joints]) for signal in signals
    }
    return {"time": rows.time, "numbers": rows.numbers, **tables}


def _refuse_late_keys(source: Source, setup: LogSetup) -> None:
    """For a setup that comes with the robot, after the file was opened without it."""
    late = {"topic": setup.topic, "delimiter": setup.delimiter, "decimal": setup.decimal}
    late |= {"position.file": setup.position.file, "time.file": setup.time.file}
    for key in filter(late.get, late) if source.files and source.applied is None else ():
        cause = f"It was opened without the robot's setup, whose [log] {key} says how to open it."
        raise InputError(source.name, cause, "Use torquefit.read(path, robot=robot).", code="bad-setting")


def is_applied(log: LogSetup, applied: Setup) -> bool:
    """Tell whether `log` asks nothing of a dataset's episode that was stored with the setup `applied`."""
    asked, done = (msgspec.structs.replace(keys, ignore=[]) for keys in (log, applied.log))
    return asked in (LogSetup(), done)


def _unused_keys(source: Source, given: Setup | None, arm: Arm | None) -> list[str]:
    notes = []
    log = msgspec.structs.replace(given.log, ignore=[]) if given else LogSetup()
    if source.applied and not is_applied(log, source.applied):
        notes.append(
            "A dataset's episodes are converted once, when added, so only the setup's [log] ignore applies. "
            "To change more, add the raw log again with that setup, and exclude this episode."
        )
    if not source.files and log != LogSetup():
        notes.append("The robot's [log] setup is applied to these arrays.")
    if arm and any(
        x and x.transmission not in (None, arm.setup.transmission) for x in (given, source.applied)
    ):
        notes.append("Its own [transmission] converts its signals. The dynamics keep the robot's.")
    return notes


def _refuse_another_robot(log: Recording, logged: Collection[str]) -> None:
    """Gravity and locked joints are the robot's, so a log that states others would get wrong torques."""
    for own, when in ((log.given, "read"), (log.source.applied, "added")):
        if own is None or log.arm is None:
            continue
        used = log.arm.setup
        still = {joint: at for joint, at in own.locked.items() if joint not in logged}
        differs = {
            "gravity": own.gravity not in (Setup().gravity, used.gravity),
            "[locked]": any(used.locked.get(joint, 0.0) != at for joint, at in still.items()),
        }
        if keys := " and ".join(filter(differs.get, differs)):
            cause = f"The setup that it was {when} with has its own {keys}, unlike the robot's."
            mend = "Load the robot with that setup too, or use a model that was fitted with it."
            raise InputError(log.name, cause, mend, code="mismatch")
