"""Simulated arms."""

from torquefit.sim._demo_arm import DemoArm

__all__ = ["DemoArm"]
