"""An MJCF as MuJoCo reads it."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from torquefit.base import xml
from torquefit.base.arrays import Floats
from torquefit.base.setup import Setup
from torquefit.base.xml import Element
from torquefit.robot._mjcf import Names, passive_actuators
from torquefit.robot._mjcf_compile import make_ball, mujoco_errors, put_includes_in_place, strip, to_spec
from torquefit.robot._reference import Reference, probe_states

if TYPE_CHECKING:
    from torquefit.robot._robot import Arm

_STAND_IN = 0.05  # m; the radius of a ball whose mass would show
_UNUSED_GROUP = 30  # the last that MuJoCo can disable


def check_mjcf(arm: "Arm", content: bytes, source: str) -> None:
    """Refuse an MJCF that MuJoCo reads to other rigid-body torques than the arm has.

    MuJoCo gets every body and geom, also those that were left out as having no bearing. Where such a geom
    needs an asset, a ball stands in for it, so that no asset is needed and yet its mass would show.
    """
    import mujoco

    path, document = Path(source), xml.parse(content, source, "mujoco")
    origins = put_includes_in_place(document, path)
    strip(source, needed := deepcopy(document), keep_shapes=False)
    strip(source, document, keep_shapes=True)
    with mujoco_errors(path):
        meshes = {geom.meshname for geom in to_spec(needed, path).geoms}

    def torque(document: Element) -> Floats:
        with mujoco_errors(path):
            spec = to_spec(document, path)
            for geom in spec.geoms:
                if geom.hfieldname or (geom.meshname and geom.meshname not in meshes):
                    make_ball(geom, _STAND_IN)
            for mesh in [mesh for mesh in spec.meshes if mesh.name not in meshes]:
                spec.delete(mesh)
            model = spec.compile()
            ids = np.flatnonzero(model.jnt_type != int(mujoco.mjtJoint.mjJNT_FREE)).tolist()
            names = Names([model.joint(k).name for k in ids], "joint").of
            return mujoco_torque(arm, model, dict(zip(names, ids, strict=True)))

    tree = replace(arm.tree, gravity=np.array(arm.urdf.gravity or Setup().gravity))
    ours = tree.torque(arm.written, *probe_states(arm.joints))
    Reference("MuJoCo", source, document, torque, origins).require(arm.joints, ours, "torquefit's")


def mujoco_torque(arm: "Arm", model: Any, ids: Mapping[str, int], drives: bool = False) -> Floats:
    """Return MuJoCo's torques at the arm's `probe_states`, with its other joints held still.

    Args:
        arm: It names the joints that move, and places those that are locked.
        model: The compiled model, whose options this changes.
        ids: Its joints, by name.
        drives: Whether to add armature, springs, dampers, fluid, dry friction and passive actuators to
            the rigid bodies. Other actuators, gravcomp, contacts, limits and equalities never count.
    """
    import mujoco

    off = mujoco.mjtDisableBit
    rubs = drives and not model.opt.disableflags & (int(off.mjDSBL_FRICTIONLOSS) | int(off.mjDSBL_CONSTRAINT))
    model.opt.disableflags |= int(off.mjDSBL_CONSTRAINT) | int(off.mjDSBL_CONTACT) | int(off.mjDSBL_SENSOR)
    model.opt.enableflags, model.body_gravcomp[:] = 0, 0.0
    passive = passive_actuators(model) & drives
    model.actuator_group[~passive] = _UNUSED_GROUP
    model.opt.disableactuator |= 1 << _UNUSED_GROUP
    data, rows = mujoco.MjData(model), []
    for name in arm.setup.locked.keys() & ids.keys():
        data.qpos[model.jnt_qposadr[ids[name]]] = arm.setup.locked[name]
    free = [ids[name] for name in arm.names]
    places, dofs = model.jnt_qposadr[free], model.jnt_dofadr[free]
    for data.qpos[places], data.qvel[dofs], data.qacc[dofs] in zip(*probe_states(arm.joints), strict=True):
        mujoco.mj_inverse(model, data)
        torque = data.qfrc_inverse + rubs * _dry_friction(model, data)
        if passive.any():
            torque -= _steady_actuation(model, data)
        if not drives:
            mujoco.mj_rne(model, data, 1, torque)
        rows.append(torque[dofs])
    return np.array(rows)


def _steady_actuation(model: Any, data: Any) -> Floats:
    """The actuators' torques once their bristles have settled. A bristle's rate is linear in its state."""
    import mujoco

    def rates(states: Floats | float) -> Floats:
        data.act[:] = states
        mujoco.mj_fwdActuation(model, data)
        return np.array(data.act_dot)

    at_zero, at_one = rates(0.0), rates(1.0)
    rates(np.divide(at_zero, at_zero - at_one, out=np.zeros(model.na), where=at_zero != at_one))
    return np.array(data.qfrc_actuator)


def _dry_friction(model: Any, data: Any) -> Floats:
    """MuJoCo's is a soft constraint, so this gives the value that it has once a joint slides."""
    import mujoco

    jacobian = np.zeros((model.ntendon, model.nv))
    if model.ntendon:
        mujoco.mju_sparse2dense(
            jacobian, data.ten_J, model.ten_J_rownnz, model.ten_J_rowadr, model.ten_J_colind
        )
    in_tendons = model.tendon_frictionloss * np.sign(data.ten_velocity)
    return model.dof_frictionloss * np.sign(data.qvel) + in_tendons @ jacobian
