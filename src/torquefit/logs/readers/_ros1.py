"""ROS 1 bags, format 2.0."""

from pathlib import Path

from torquefit.base import worker
from torquefit.base.setup import LogSetup
from torquefit.logs._source import Source
from torquefit.logs.readers._bag import bag_source
from torquefit.logs.readers._damage import decoding
from torquefit.logs.readers._decoders import ros1_messages
from torquefit.logs.readers._topics import WANTED, Recording

_MEND = "Copy it again, or recover what is left with `rosbag reindex`."


def claims(path: Path, head: bytes) -> bool:
    return head.startswith((b"#ROSBAG V", b"#ROSRECORD V"))


def read(path: Path, setup: LogSetup) -> list[Source]:
    with decoding(path, "ROS 1 bag", _MEND) as size:
        recording = Recording(path, size)
        worker.decode(ros1_messages, path, WANTED, receive=recording.add)
        return [bag_source(recording, "ROS 1 bag", [path], setup)]
