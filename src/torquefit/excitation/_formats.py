"""A designed motion as a file."""

import numpy as np
import yaml  # type: ignore[import-untyped]

from torquefit.base.arrays import Floats
from torquefit.excitation._design import Design
from torquefit.logs import write_csv

_DECIMALS = 13  # so that the jerk, as a controller takes it from 2,000 rows a second, is not rounding


def _rounded(design: Design) -> Floats:
    return design.states.round(_DECIMALS) + 0.0  # Adding zero drops the sign of −0.


def to_csv(design: Design) -> bytes:
    """Return a table of `time`, and each joint's position, velocity and acceleration in SI units."""
    columns = {"time": design.time}
    for signal, table in zip(("position", "velocity", "acceleration"), _rounded(design), strict=True):
        columns |= {f"{joint}_{signal}": x for joint, x in zip(design.arm.names, table.T, strict=True)}
    return write_csv(columns)


def to_ros_yaml(design: Design) -> bytes:
    """Return the motion as the YAML of a ROS 2 trajectory_msgs/msg/JointTrajectory."""
    points = []
    for time, (q, dq, ddq) in zip(design.time, np.swapaxes(_rounded(design), 0, 1).tolist(), strict=True):
        seconds, nanoseconds = divmod(round(time * 1e9), 10**9)
        since = {"sec": seconds, "nanosec": nanoseconds}
        points.append({"positions": q, "velocities": dq, "accelerations": ddq, "time_from_start": since})
    message = {"joint_names": list(design.arm.names), "points": points}
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    text = yaml.dump(message, Dumper=dumper, default_flow_style=None, sort_keys=False, width=10_000)
    return f"# trajectory_msgs/msg/JointTrajectory; torquefit trajectory, version 1\n{text}".encode()
