"""The demo's arm: its URDF, and the scenario that makes it heavier, stickier and noisier than that admits."""

from importlib.resources import files


def demo_arm() -> tuple[bytes, bytes]:
    """The URDF and the scenario file."""
    folder = files("torquefit.sim")
    return folder.joinpath("demo_arm.urdf").read_bytes(), folder.joinpath("demo_arm.toml").read_bytes()
