"""Steps a world in Gazebo's own Python, which has no torquefit.

    _gazebo_server.py isolated|shared WORLD SUBSTEPS DRAG...

The first word says whether it must have a network of its own. It reads the starting positions and
speeds, then a torque per joint for each step, and answers each time with the positions and speeds.
All are raw doubles. Each joint also gets −DRAG·speed.
"""

import ctypes
import os
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

NOT_ISOLATED = 77  # the exit status, as sysexits.h has it for a missing permission
_NEW_NETWORK, _NEW_USER = 0x40000000, 0x10000000  # sched.h
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1  # sockios.h, if.h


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
    _bind_to_loopback()
    fixture.server().run(True, 0, False)


def isolate_network() -> None:
    """Moves this process to a network namespace that has nothing but its own loopback.

    Whatever GZ_IP says, Gazebo's discovery listens on every interface, so it must see no other.
    """
    if sys.platform != "linux":
        raise OSError("only Linux has network namespaces")
    import fcntl

    library = ctypes.CDLL(None, use_errno=True)
    # Without privileges, the network namespace needs a user namespace to own it.
    if library.unshare(_NEW_NETWORK) and library.unshare(_NEW_USER | _NEW_NETWORK):
        raise OSError(f"unshare: {os.strerror(ctypes.get_errno())}")
    with socket.socket(type=socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def _bind_to_loopback() -> None:
    """On a shared network, this shortens the exposure that the user has allowed. Nothing relies on it."""
    for entry in list(Path("/proc/self/fd").glob("*")):
        with suppress(OSError), socket.fromfd(int(entry.name), socket.AF_INET, socket.SOCK_DGRAM) as own:
            own.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")


if __name__ == "__main__":
    try:
        isolate_network()
    except OSError as error:
        print(error, file=sys.stderr)
        if sys.argv[1] != "shared":
            sys.exit(NOT_ISOLATED)
    serve(Path(sys.argv[2]), int(sys.argv[3]), [float(drag) for drag in sys.argv[4:]])
