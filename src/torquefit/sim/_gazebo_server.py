"""Steps a world in Gazebo's own Python, which has no torquefit:  _gazebo_server.py WORLD SUBSTEPS DRAG...

It reads the starting positions and speeds, then a torque per joint for each step, and answers each
time with the positions and speeds. All are raw doubles. Each joint also gets −DRAG·speed.
"""

import os
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any


def serve(world: Path, substeps: int, drags: list[float]) -> None:
    # Gazebo prints to standard output, so the answers move off it.
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    from gz import sim

    count = len(drags)
    joints: list[Any] = []
    held: list[float] = []
    state: list[float] = []

    def receive(numbers: int) -> tuple[float, ...]:
        if len(content := sys.stdin.buffer.read(8 * numbers)) < 8 * numbers:
            os._exit(0)  # The caller has gone, and a callback has no other way to stop the server.
        return struct.unpack(f"{numbers}d", content)

    def answer() -> None:
        answers.write(struct.pack(f"{2 * count}d", *state))

    def before_step(clock: Any, scene: Any) -> None:
        if not joints:
            arm = sim.Model(sim.World(sim.world_entity(scene)).model_by_name(scene, "arm"))
            state[:] = receive(2 * count)
            for k in range(count):
                joints.append(joint := sim.Joint(arm.joint_by_name(scene, f"joint{k}")))
                joint.enable_position_check(scene, True)
                joint.enable_velocity_check(scene, True)
                joint.reset_position(scene, [state[k]])
                joint.reset_velocity(scene, [state[count + k]])
            answer()
        if (clock.iterations - 1) % substeps == 0:
            held[:] = receive(count)
        for joint, torque, drag, speed in zip(joints, held, drags, state[count:], strict=True):
            joint.set_force(scene, [torque - drag * speed])

    def after_step(clock: Any, scene: Any) -> None:
        state[:] = [j.position(scene)[0] for j in joints] + [j.velocity(scene)[0] for j in joints]
        if clock.iterations % substeps == 0:
            answer()

    fixture = sim.TestFixture(str(world.absolute()))
    fixture.on_pre_update(before_step)
    fixture.on_post_update(after_step)
    fixture.finalize()
    keep_to_loopback()
    fixture.server().run(True, 0, False)


def keep_to_loopback() -> None:
    """Whatever GZ_IP says, Gazebo's discovery listens on every interface. Linux can narrow that."""
    for entry in list(Path("/proc/self/fd").glob("*")):
        with suppress(OSError), socket.fromfd(int(entry.name), socket.AF_INET, socket.SOCK_DGRAM) as own:
            own.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")


if __name__ == "__main__":
    serve(Path(sys.argv[1]), int(sys.argv[2]), [float(drag) for drag in sys.argv[3:]])
