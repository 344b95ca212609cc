"""A twin's files, in plain MuJoCo and as Python."""

import ast
import re
from xml.sax.saxutils import quoteattr

import mujoco
import numpy as np

import torquefit as tf
from tests.errors import raises
from tests.servo_arm import JOINTS, TICK, urdf

# As Isaac Lab 2.3 documents ActuatorBaseCfg and DelayedPDActuatorCfg.
ISAAC_FIELDS = {
    "joint_names_expr",
    "effort_limit",
    "velocity_limit",
    "effort_limit_sim",
    "velocity_limit_sim",
}
ISAAC_FIELDS |= {"stiffness", "damping", "armature", "friction", "dynamic_friction", "viscous_friction"}
ISAAC_FIELDS |= {"min_delay", "max_delay"}


def error_in_mujoco(path, log, actuators=JOINTS):
    model = mujoco.MjModel.from_xml_path(str(path))
    data, played = mujoco.MjData(model), []
    for joint, name, position, command in zip(
        JOINTS, actuators, log.position[0], log.command[0], strict=True
    ):
        data.joint(joint).qpos, actuator = position, model.actuator(name).id
        mujoco.mj_initCtrlHistory(
            model, data, actuator, None, np.full(model.actuator_history[actuator, 0], command)
        )
    steps = np.arange(0, log.time[-1] + model.opt.timestep, model.opt.timestep)
    for row in np.searchsorted(log.time, steps + 1e-9, "right") - 1:
        played.append([data.joint(joint).qpos[0] for joint in JOINTS])
        data.ctrl[[model.actuator(name).id for name in actuators]] = log.command[row]
        mujoco.mj_step(model, data)
    played = np.column_stack([np.interp(log.time, steps, column) for column in np.transpose(played)])
    return np.sqrt(np.mean((played - log.position) ** 2, axis=0)).max()


def scene(path, option='timestep="0.001"', more=""):
    """As published files are: stiff position actuators from the defaults, in their own order, and a cube."""
    arm = mujoco.MjSpec.from_string(urdf())
    arm.compile()
    servos = "".join(f'<position name="servo_{j}" joint="{j}"/>' for j in JOINTS[::-1])
    defaults = (
        '<joint damping="0.6"/><position kp="998" kv="2.7" forcerange="-0.3 0.3" ctrlrange="-0.5 0.5"/>'
    )
    cube = '<body name="cube" pos="2 0 0"><freejoint/><geom type="box" size=".02 .02 .02"/></body>'
    text = arm.to_xml().replace(
        "<worldbody>", f"<option {option}/><default>{defaults}</default><worldbody>{cube}"
    )
    text = text.replace('<body name="elbow_link"', '<body name="elbow_link" gravcomp="1"')
    path.write_text(text.replace("</mujoco>", f"<actuator>{servos}{more}</actuator></mujoco>"))
    return path


def test_plain_mujoco_plays_the_file_as_the_arm_moved(desk):
    assert error_in_mujoco(desk.out / "robot.xml", desk.test) < TICK
    model = mujoco.MjModel.from_xml_path(str(desk.out / "robot.xml"))
    assert tuple(model.numeric("torquefit_range/elbow/gain").data) == desk.twin.ranges["elbow"]["gain"]


def test_a_sampled_twin_is_exported_with_its_own_values(desk, tmp_path):
    (twin,) = desk.twin.sample(1, seed=4)
    tf.export_twin(twin, tmp_path / "one.xml")
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "one.xml"))
    assert (
        model.actuator("elbow").gainprm[0]
        == twin.servos["elbow"]["gain"]
        != desk.twin.servos["elbow"]["gain"]
    )


def test_a_users_scene_keeps_its_names_order_and_objects_and_moves_as_the_arm(desk, tmp_path):
    tf.export_twin(desk.twin, tmp_path / "once.xml", into=scene(tmp_path / "scene.xml"))
    tf.export_twin(desk.twin, tmp_path / "twice.xml", into=tmp_path / "once.xml")
    names = [f"servo_{joint}" for joint in JOINTS]
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "twice.xml"))
    assert [model.actuator(k).name for k in range(model.nu)] == names[::-1]
    assert (model.opt.timestep, model.body("cube").dofnum) == (0.001, 6)
    assert error_in_mujoco(tmp_path / "twice.xml", desk.test, names) < 1.5 * TICK
    assert (tmp_path / "twice.xml").read_text().count("A twin by torquefit") == 1


def test_a_scene_that_would_move_otherwise_is_refused(desk, tmp_path):
    second = scene(tmp_path / "scene.xml", more='<position name="spare" joint="elbow" forcelimited="false"/>')
    with raises("unsupported", second):
        tf.export_twin(desk.twin, tmp_path / "new.xml", into=second)
    (tmp_path / "motors.xml").write_text('<mujoco><actuator><motor joint="elbow"/></actuator></mujoco>')
    included = re.sub("<actuator>.*</actuator>", '<include file="motors.xml"/>', second.read_text())
    for text in (included, scene(second).read_text().replace('timestep="0.001"', 'viscosity="3000"')):
        second.write_text(text)
        with raises("unsupported"):
            tf.export_twin(desk.twin, tmp_path / "new.xml", into=second)
    with raises("exists"):
        tf.export_twin(desk.twin, scene(second), into=second)
    assert not (tmp_path / "new.xml").exists()


def without_imports(path):
    """The module's own values and functions, with a dictionary of its arguments for each configuration."""
    tree = ast.parse(path.read_text())
    tree.body = [x for x in tree.body if not isinstance(x, ast.Import | ast.ImportFrom)]
    names = {"re": re, "DelayedPDActuatorCfg": dict, "BuiltinPositionActuatorCfg": dict}
    exec(compile(tree, str(path), "exec"), names)
    return names


def test_isaac_labs_module_has_only_documented_fields_and_counts_its_own_steps(desk, tmp_path):
    tf.export_twin(desk.twin, tmp_path / "servos.py", to="isaaclab")
    module, servo = without_imports(tmp_path / "servos.py"), desk.twin.servos["elbow"]
    for timestep in (0.005, 1 / 120):
        elbow = module["actuators"](timestep)["elbow"]
        assert elbow.keys() <= ISAAC_FIELDS
        assert elbow["min_delay"] == elbow["max_delay"] == round(servo["delay"] / timestep)
        assert (elbow["stiffness"], elbow["viscous_friction"]) == (servo["gain"], servo["damping"])
    varied = module["actuators"](1e-4, randomise=True)["elbow"]
    assert [varied["min_delay"], varied["max_delay"]] == [
        round(x / 1e-4) for x in desk.twin.ranges["elbow"]["delay"]
    ]


def test_names_stay_text_in_a_module(desk, load_urdf, tmp_path):
    name = 'el.bow\'"""\\{{ 1 }}*'
    robot = load_urdf(urdf().replace('<joint name="elbow"', f"<joint name={quoteattr(name)}"))
    log, joints = desk.logs[0], [name if joint == "elbow" else joint for joint in JOINTS]
    twin = tf.fit_twin(
        robot, tf.Episode(joints, log.time, log.position, command=log.command), output=tmp_path
    )
    tf.export_twin(twin, tmp_path / "servos.py", to="mjlab")
    (pattern,) = without_imports(tmp_path / "servos.py")["actuators"](0.002)[2]["target_names_expr"]
    assert [x for x in (name, name.replace(".", "x"), name + "2") if re.match(pattern, x)] == [name]
