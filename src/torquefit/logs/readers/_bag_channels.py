"""What a bag holds beside the measured joints: commands, wrenches, poses, grippers and cameras."""

import dataclasses
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.logs._source import Camera, Columns
from torquefit.logs.readers import _topics
from torquefit.logs.readers._damage import first_few
from torquefit.logs.readers._joint_states import MessageGroup, arm_table
from torquefit.logs.readers._states import is_reference
from torquefit.logs.readers._topics import Bag, Topic

_COMMAND_WORDS = {"command", "commands", "commanded", "cmd", "desired", "des", "target", "targets"}
_COMMAND_WORDS |= {"goal", "setpoint", "setpoints", "reference", "ref", "leader", "master", "action"}
_SAME_CLOCK = 1.0  # s; stamps that lag the recorder by more, against the arm's, are of another clock
_DAY = 86_400.0
_WIDEST_STREAM = 1000  # anything wider is a map or a scan, not a signal
_CALIBRATION = ("height", "width", "distortion_model", "d", "k", "r", "p")


def is_command(topic: str) -> bool:
    return not _COMMAND_WORDS.isdisjoint(_words(topic))


def _words(topic: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", topic)]


def _advances(stamps: Floats) -> bool:
    return bool(np.median(stamps) != 0 and (len(stamps) == 1 or np.ptp(stamps) > 0))


class BagClock:
    """The arm's times, and how they stand to the recorder's."""

    def __init__(self, stamps: Floats, received: Floats) -> None:
        self.stamped = _advances(stamps)
        self.time = stamps if self.stamped else received
        self._lead = float(np.median(self.time - received))
        known = np.ones(len(stamps), dtype=bool)
        if self.stamped and np.median(stamps) > _DAY + np.ptp(received):  # so zero is not the start
            known = stamps != 0
        order = np.argsort(received[known], kind="stable")
        self._leads = received[known][order], (self.time - received)[known][order]
        self.time = np.where(known, self.time, np.nan)

    def place(self, stamps: Floats | None, received: Floats) -> Floats:
        """Other messages' times: their own stamps if those are of the arm's clock."""
        recorded = received + self._lead
        if not self.stamped or stamps is None or not _advances(stamps):
            return recorded
        if abs(np.median(stamps - recorded)) > _SAME_CLOCK:
            return recorded
        return np.where(stamps == 0, recorded, stamps)

    def at(self, received: Floats) -> Floats:
        """What the arm's clock read at these times of recording, its drift included."""
        return received + np.interp(received, *self._leads)


class BagStreams:
    """Gathers the other topics as streams and cameras, on the arm's clock."""

    def __init__(self, bag: Bag, clock: BagClock, notes: list[str]) -> None:
        self.bag, self.clock, self.notes = bag, clock, notes
        self.streams: dict[str, Columns] = {}
        self.frames: dict[str, str] = {}

    def add_all(self, joint_topics: list[tuple[Topic, list[MessageGroup]]], measured: Columns) -> None:
        commands: dict[str, Columns] = {}
        for topic, groups in joint_topics:
            self._add_joints(topic, groups)
            if is_command(topic.name) and topic.name in self.streams:
                commands[topic.name] = self.streams[topic.name]
        for topic in self.bag.of_kind(_topics.TRAJECTORY):
            self._add_waypoints(topic)
            if topic.name in self.streams:
                commands[topic.name] = self.streams[topic.name]
        for topic in self.bag.of_kind(*_topics.NUMBERS):
            self._add_numbers(topic)
            of_positions = is_command(topic.name) and {"pos", "position"} & set(_words(topic.name))
            if topic.kind in _topics.NUMBER_LISTS and of_positions:
                # Their order is the controller's, which the bag does not give.
                self.notes.append(f"{topic.name} names no joints, so it is not compared with the motion.")
        self._choose_command(
            commands, measured, [topic.name for topic, _ in joint_topics if is_reference(topic)]
        )

    def cameras(self) -> tuple[Camera, ...]:
        infos = {x.name.rpartition("/")[0]: x for x in self.bag.of_kind(_topics.CAMERA_INFO)}
        cameras = []
        for topic in self.bag.of_kind(*_topics.IMAGES):
            # image_transport puts camera_info beside the image, and its compressed forms below it.
            parent = topic.name.rpartition("/")[0]
            above = parent.rpartition("/")[0] if topic.kind.endswith("CompressedImage") else parent
            info = infos.get(parent) or infos.get(above)
            stamps = topic.stamps()
            cameras.append(
                Camera(
                    topic.name,
                    f"{self.bag.path}#{topic.name}",
                    stamps if _advances(stamps) else None,
                    self.clock.at(topic.received),
                    _calibration(info.message(0)) if info else {},
                )
            )
        return tuple(cameras)

    def _add_joints(self, topic: Topic, groups: list[MessageGroup]) -> None:
        try:
            arm = arm_table(self.bag, topic.name, groups)
        except InputError as error:
            self.notes.append(f"{topic.name} is left out. {error.cause}")
            return
        stamps, received = topic.stamps(), topic.received
        parts = [(arm.rows, arm.columns), *((np.array(x.rows), columns) for x, columns in arm.others)]
        for k, (rows, columns) in enumerate(parts):
            name = f"{topic.name}/{k + 1}" if k else topic.name
            self.streams[name] = {"time": self.clock.place(stamps[rows], received[rows]), **columns}

    def _add_waypoints(self, topic: Topic) -> None:
        """Trajectories of one point each are a stream of commands, each due after its `time_from_start`.

        Longer ones are plans.
        """
        rows, waits = [], []
        for message in map(topic.message, range(len(topic.contents))):
            if len(message.points) != 1 or len(message.points[0].positions) != len(message.joint_names):
                self.bag.unread[topic.name] = topic.kind
                return
            names = [f"{joint}_position" for joint in message.joint_names]
            rows.append(dict(zip(names, message.points[0].positions, strict=True)))
            wait = message.points[0].time_from_start
            waits.append(wait.sec + 1e-9 * wait.nanosec)
        # A controller starts a trajectory at its stamp, or on arrival if that is zero.
        self._add_rows(topic.name, self.clock.place(topic.stamps(), topic.received) + np.array(waits), rows)

    def _add_numbers(self, topic: Topic) -> None:
        stamped = topic.kind.endswith("Stamped")
        rows = []
        frames: dict[str, None] = {}
        for message in map(topic.message, range(len(topic.contents))):
            rows.append(dict(_leaves(message, "")))
            if stamped and message.header.frame_id:
                frames[message.header.frame_id] = None
        if frames:
            self.frames[f"frame:{topic.name}"] = first_few(list(frames))
        if len(frames) > 1:
            self.notes.append(
                f"The messages of {topic.name} are in several frames: {first_few(list(frames))}."
            )
        self._add_rows(
            topic.name, self.clock.place(topic.stamps() if stamped else None, topic.received), rows
        )

    def _add_rows(self, stream: str, time: Floats, rows: list[dict[str, float]]) -> None:
        names = dict.fromkeys(name for row in rows for name in row)
        if len(names) > _WIDEST_STREAM:
            self.bag.unread[stream] = ""
            return
        self.bag.check_table(len(rows), len(names))
        with np.errstate(all="ignore"):
            columns = {name: np.array([row.get(name, np.nan) for row in rows], dtype=float) for name in names}
        self.streams[stream] = {"time": time, **columns}

    def _choose_command(
        self, candidates: dict[str, Columns], measured: Columns, references: list[str]
    ) -> None:
        found = {}
        for name, stream in candidates.items():
            positions = {
                re.sub(r"position(?=(\[\d+\])?$)", "command", key): values
                for key, values in stream.items()
                if key in measured and re.search(r"(_position|^position\[\d+\])$", key)
            }
            if positions:
                found[name] = {"time": stream["time"], **positions}
        widest = [name for name in found if len(found[name]) == max(map(len, found.values()))]
        # A controller's set point is what became of the goals that it was sent, under either of its names.
        widest = (
            list({name.rsplit("/", 2)[0]: name for name in widest if name in references}.values()) or widest
        )
        if len(widest) == 1:
            self.streams["command"] = found[widest[0]]
            if len(found[widest[0]]) == len(self.streams[widest[0]]):
                del self.streams[widest[0]]
            self.notes.append(f"{widest[0]} is taken as the commanded positions.")
        elif widest:
            self.notes.append(
                f"{first_few(widest)} all command the joints, so none is compared with the motion."
            )


def _leaves(value: Any, name: str) -> Iterator[tuple[str, float]]:
    if dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            if field.name not in ("header", "layout"):
                yield from _leaves(getattr(value, field.name), f"{name}.{field.name}" if name else field.name)
    elif isinstance(value, np.ndarray):
        yield from ((f"{name}[{k}]", x) for k, x in enumerate(value[: _WIDEST_STREAM + 1].tolist()))
    elif not isinstance(value, str):
        yield name, value


def _calibration(info: Any) -> dict[str, Any]:
    calibration: dict[str, Any] = {"frame": info.header.frame_id}
    for key in _CALIBRATION:
        value = getattr(info, key if hasattr(info, key) else key.upper())  # ROS 1 has K, ROS 2 has k
        if isinstance(value, np.ndarray):
            value = [x if math.isfinite(x) else None for x in value.tolist()]
        calibration[key] = value
    return calibration
