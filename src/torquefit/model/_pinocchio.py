"""A fitted model as Pinocchio's own."""

import numpy as np
import pinocchio as pin

from torquefit.base.progress import notify
from torquefit.model._dynamics import Dynamics
from torquefit.model.terms import Coulomb, Viscous


def to_pinocchio(dynamics: Dynamics) -> pin.Model:
    """Return the bodies with a frame for each link, and the joints' limits, armature and friction."""
    if followers := dynamics.drive.arm.followers:
        notify(
            [f"In Pinocchio's model, the mimic joints {', '.join(followers)} are free, and have no drives."]
        )
        dynamics = dynamics.untied()
    arm, tree, model = dynamics.drive.arm, dynamics.drive.arm.tree, pin.Model()
    model.name, model.gravity = arm.urdf.name, pin.Motion(tree.gravity, np.zeros(3))
    for k, joint in enumerate(arm.joints):
        kind = pin.JointModelPrismaticUnaligned if tree.slides[k] else pin.JointModelRevoluteUnaligned
        number = model.addJoint(
            int(tree.parents[k]) + 1, kind(tree.axes[k]), pin.SE3(tree.placements[k]), joint.name
        )
        model.appendBodyToJoint(
            number, pin.Inertia.FromDynamicParameters(dynamics.links[k]), pin.SE3.Identity()
        )
        model.addJointFrame(number)
    for link, frame in arm.frames.items():
        model.addFrame(pin.Frame(link, frame.body + 1, pin.SE3(frame.in_body), pin.FrameType.BODY))
    limits = np.array([joint.limits or (-np.inf, np.inf) for joint in arm.joints])
    model.lowerPositionLimit, model.upperPositionLimit = limits.T.copy()
    model.effortLimit = np.array([joint.effort or np.inf for joint in arm.joints])
    model.velocityLimit = np.array([joint.top_speed or np.inf for joint in arm.joints])
    model.armature = np.diag(dynamics.rotor_matrix).copy()
    model.damping = dynamics.coefficient(Viscous) @ arm.coupling**2
    model.friction = dynamics.coefficient(Coulomb) @ np.abs(arm.coupling)
    if dynamics.drive.coupled:
        notify(["Pinocchio has no shared motors, so each joint has what it feels when it moves alone."])
    return model
