"""Descriptions mean what ROS, Pinocchio and MuJoCo take them to mean, and so do the exported files."""

import re
import zipfile

import mujoco
import numpy as np
import pinocchio as pin
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import torquefit as tf
from tests.arms import multisine, random_urdf, rms, rnea, words
from tests.errors import raises
from tests.random_descriptions import TETRAHEDRON, model_of
from tests.shared import mujoco_torque, played_torque
from tests.test_descriptions import MJCF, states, write
from tests.test_descriptions import mujoco_torque as rigid_torque
from torquefit.robot import read_geometry

TEXT = random_urdf(3)
JOINTS = ["j0", "j1", "j2"]


def with_quaternions(text, scale=1.0):
    def quaternion(found):
        turn = Rotation.from_euler("xyz", np.array(found[1].split(), float))
        return f'quat_xyzw="{words(scale * turn.as_quat())}"'

    return re.sub('rpy="([^"]*)"', quaternion, text).replace("<robot ", '<robot version="1.1" ')


def ending(extra):
    return TEXT.replace("</robot>", f"{extra}</robot>")


@pytest.mark.parametrize("scale", [1, -3])
def test_quaternions_turn_joints_inertias_and_shapes(job, load_urdf, tmp_path, scale):
    shape = '<collision><origin rpy="0.3 -1 2"/><geometry><box size=".1 .2 .3"/></geometry></collision>'
    robot = load_urdf(with_quaternions(TEXT.replace("</inertial>", f"</inertial>{shape}"), scale))
    assert_allclose(robot.torque(*states(3)), rnea(pin.buildModelFromXML(TEXT), *states(3)), atol=1e-10)
    turn = Rotation.from_euler("xyz", [0.3, -1, 2])
    assert_allclose(read_geometry(robot._arm.urdf).geoms[0].pose[:3, :3], turn.as_matrix(), atol=1e-12)
    tf.export_mjcf(model_of(robot, job.model._fitted), tmp_path / "new.xml")
    written = mujoco.MjModel.from_xml_path(str(tmp_path / "new.xml")).geom_quat[-1]
    assert abs(written @ turn.as_quat(scalar_first=True)) == pytest.approx(1)


def test_a_model_of_a_urdf_with_quaternions_is_saved_with_them_applied(job, load_urdf, tmp_path, caplog):
    tf.fit(load_urdf(with_quaternions(job.text)), tf.read(*job.logs), output=tmp_path / "out")
    caplog.clear()
    assert_allclose(
        tf.load(tmp_path / "out/model.tfit").torque(*states(3)), job.model.torque(*states(3)), atol=1e-3
    )
    assert not caplog.records


@pytest.mark.parametrize("kind", ["joint", "inertial"])
def test_a_saved_model_whose_quaternion_was_ignored_keeps_its_answers(job, tmp_path, caplog, kind):
    """Such a file holds the quaternion, and a fit of the arm without it."""
    start = {"joint": '<child link="l2"/>', "inertial": "<inertial>"}[kind]
    old = re.sub(f'({start}\\s*<origin [^>]*?)rpy="[^"]*"', r"\1TURN", job.text, count=1)
    for name, turn in {"plain": "", "old": 'quat_xyzw="1 0 0 1"'}.items():
        text = old.replace("TURN", turn).replace("<robot ", '<robot version="1.1" ')
        with zipfile.ZipFile(job.out / "model.tfit") as new, zipfile.ZipFile(tmp_path / name, "w") as saved:
            for member in new.namelist():
                saved.writestr(member, text if member == "robot.urdf" else new.read(member))
    model = tf.load(tmp_path / "old")
    assert_allclose(model.torque(*states(3)), tf.load(tmp_path / "plain").torque(*states(3)), atol=0)
    assert ("'j1'" in caplog.text) == (kind == "joint")
    for export in (tf.export_urdf, tf.export_mjcf):
        if kind == "inertial":  # It turned only the prior, and the fitted inertia replaces it.
            export(model, tmp_path / "new")
        else:
            with raises("unsupported") as caught:
                export(model, tmp_path / "new")
            assert "quat_xyzw" in caught.value.cause


@pytest.mark.parametrize(
    ("version", "pattern", "replacement", "code", "line"),
    [
        ("1.0", 'rpy="[^"]*"', 'quat_xyzw="1 0 0 1"', "unsupported", 6),
        ("1.1", "rpy=", 'quat_xyzw="1 0 0 1" rpy=', "damaged-file", 6),
        ("1.1", 'rpy="[^"]*"', 'quat_xyzw="0 0 0 0"', "damaged-file", 6),
        ("1.1", 'rpy="[^"]*"', 'quat_xyzw="0 0 1"', "damaged-file", 6),
        ("1.0", "<axis [^>]*>", "<axis/>", "unsupported", 7),
        ("1.0", 'mass value="', 'mass value="1_', "damaged-file", None),
        ("1.9", "", "", "damaged-file", None),
    ],
)
def test_a_urdf_that_readers_disagree_on_is_refused(
    load_urdf, tmp_path, capfd, version, pattern, replacement, code, line
):
    text = re.sub(pattern, replacement, TEXT, count=1).replace("<robot ", f'<robot version="{version}" ')
    with raises(code, f"{tmp_path / 'arm.urdf'}{f', line {line}' if line else ''}"):
        load_urdf(text)
    assert capfd.readouterr() == ("", "")


def test_no_flood_of_the_loaders_messages_reaches_the_terminal(job, load_urdf, tmp_path, capfd):
    links = "".join(
        f'<link name="{"x" * 500}{k}"><visual/></link>'
        f'<joint name="f{k}" type="fixed"><parent link="l0"/><child link="{"x" * 500}{k}"/></joint>'
        for k in range(300)
    )
    tf.export_urdf(model_of(load_urdf(ending(links)), job.model._fitted), tmp_path / "new.urdf")
    assert capfd.readouterr() == ("", "")


def test_the_motion_of_a_urdf_without_masses_is_judged_too(load_urdf):
    text = re.sub("(?s)<inertial>.*?</inertial>", "", TEXT)
    assert load_urdf(text).joints == tuple(JOINTS)
    with raises("unsupported"):
        load_urdf(re.sub("<axis [^>]*>", "<axis/>", text))


@pytest.mark.parametrize(
    "content",
    [
        ('\r\n\t <?xml version="1.0"\n encoding="UTF-8"?>' + TEXT).encode(),
        ('\ufeff\n<?xml version="1.0"?>' + TEXT).encode(),
        ('<?xml version="1.0" encoding="utf-16"?>' + TEXT).encode(),
        ending("<!-- 90° für J1 -->").encode("latin-1"),
        ending("<!------> <!-- a -- <b> ---><!-- \x0c -->").encode(),
        ending('<gazebo><x a="1<2 & b"c="d">R&D &nbsp; &#38;<![CDATA[<&>]]></x></gazebo>').encode(),
        ending('<gazebo><a:b c:d="1"/><e xmlns:a="urn:e"><a:f/></e></gazebo>').encode(),
        TEXT.replace("<robot ", "<robot xmlns = 'urn:a' xsi:schemaLocation='b' ").encode(),
        TEXT.replace("<inertial>", '<inertial xmlns="urn:a">').encode(),
        TEXT.encode() + b"\0\0",
    ],
    ids=range(10),
)
def test_xml_that_ros_forgives_is_read_and_exported(job, tmp_path, content):
    (path := tmp_path / "arm.urdf").write_bytes(content)
    robot = tf.Robot.load(path)
    assert_allclose(robot.torque(*states(3)), rnea(pin.buildModelFromUrdf(str(path)), *states(3)), atol=1e-10)
    tf.export_urdf(model_of(robot, job.model._fitted), tmp_path / "new.urdf")
    masses = [
        [x.mass for x in pin.buildModelFromUrdf(str(y)).inertias] for y in (path, tmp_path / "new.urdf")
    ]
    assert_allclose(masses[1], 1.2 * np.array(masses[0]))


@pytest.mark.parametrize(
    ("old", "new", "code", "line"),
    [
        ("</inertial>", "</inertia>", "damaged-file", 18),
        ('type="revolute"', 'type="revolut"', "damaged-file", 7),
        ("</robot>", "", "damaged-file", TEXT.count("\n") + 4),
        ("<robot ", '<!DOCTYPE r [<!ENTITY e "text">]><robot ', "unsupported", None),
    ],
)
def test_a_slip_hides_no_damage_and_moves_no_line(load_urdf, tmp_path, old, new, code, line):
    with raises(code, f"{tmp_path / 'arm.urdf'}{f', line {line}' if line else ''}"):
        load_urdf('\n<?xml\nversion="1.0"?><!-- -- \n -->' + TEXT.replace(old, new, 1))


def test_an_export_says_that_ros_refuses_what_it_refused_before(job, load_urdf, tmp_path, caplog, capfd):
    robot = load_urdf(re.sub("<limit [^>]*>", "", TEXT))
    tf.export_urdf(model_of(robot, job.model._fitted), tmp_path / "new.urdf")
    assert "j0" in caplog.text
    assert capfd.readouterr() == ("", "")


def test_an_mjcf_and_its_includes_may_have_the_same_slips(tmp_path):
    files = {"scene": '\n<?xml version="1.0"?><mujoco><include file="arm"/></mujoco>'}
    robot = tf.Robot.load(write(tmp_path, files | {"arm": MJCF.replace("<!--shape-->", "<!-- -- -->")}))
    assert_allclose(robot.torque(*states(4)), rigid_torque(MJCF, *states(4)), atol=1e-10)


@pytest.mark.parametrize("folders", [["arm"], ["m"], ["m", "arm"]])
def test_an_included_files_mesh_is_the_one_that_mujoco_takes(tmp_path, monkeypatch, folders):
    body = '<worldbody><body><joint name="a" axis="0 1 0"/><geom type="mesh" mesh="tip"/></body></worldbody>'
    files = {
        "scene.xml": '<mujoco><compiler assetdir="m"/><include file="arm/arm.xml"/></mujoco>',
        "arm/arm.xml": f'<mujoco><asset><mesh file="tip.obj"/></asset>{body}</mujoco>',
    }
    files |= {f"{x}/tip.obj": TETRAHEDRON.replace(".3", f".{k + 3}") for k, x in enumerate(folders)}
    engine = mujoco.MjModel.from_xml_path(str(write(tmp_path, files)))
    monkeypatch.chdir(tmp_path.parent)
    torque = tf.Robot.load(f"{tmp_path.name}/scene.xml").torque(*states(1))
    assert_allclose(torque, mujoco_torque(engine, ["a"], *states(1)), atol=1e-10)


SCALED = """<mujoco>
<compiler settotalmass="5" {}/>
<worldbody><body><geom size=".1"/><body><frame><frame><joint name="a" axis="0 1 0"/></frame></frame>
<geom size=".1" pos=".3 0 0"/></body></body><body><freejoint/><geom size=".1"/></body></worldbody></mujoco>"""


def test_a_total_mass_counts_the_loose_objects_and_mujoco_says_nothing(tmp_path, monkeypatch, capfd, recwarn):
    monkeypatch.chdir(tmp_path)
    robot = tf.Robot.load(write(tmp_path, {"arm": SCALED.format("")}))
    assert robot.torque([0], 0, 0) == pytest.approx(-5 / 3 * 9.81 * 0.3)
    assert (capfd.readouterr(), list(recwarn), len(list(tmp_path.iterdir()))) == (("", ""), [], 1)


def test_an_mjcf_that_mujoco_reads_otherwise_is_refused_by_name(tmp_path):
    with raises("unsupported", f"{tmp_path / 'arm'}, line 2") as caught:
        tf.Robot.load(write(tmp_path, {"arm": SCALED.format('fusestatic="true"')}))
    assert "fusestatic" in caught.value.cause


def own_mjcf(job, folder, old="", new="", included=""):
    """The fit's own MJCF, with a geom on each body, a second file and one change."""
    text = re.sub("(<inertial [^>]*>)", r'\1<geom size=".05"/>', (job.out / "robot.xml").read_text())
    text = text.replace("</mujoco>", '<include file="more/extra.xml"/></mujoco>')
    assert old in text
    extra = f"<mujoco><size/>\n{included}</mujoco>"
    return write(folder, {"own.xml": text.replace(old, new), "more/extra.xml": extra})


def torque_of(path):
    return mujoco_torque(mujoco.MjModel.from_xml_path(str(path)), JOINTS, *states(3))


BELT = '<joint joint="j0" coef="1"/><joint joint="j2" coef="-2"/></fixed></tendon>'


@pytest.mark.parametrize(
    ("old", "new", "included"),
    [
        ('joint="j1"', 'jointinparent="j1" gear="50" armature="1e-4" damping="0 1e-5"', ""),
        ("<default>", '<default><motor armature="0.1" damping="0.5 0.1 0.1"/>', ""),
        ("<joint solimp", '<joint springdamper="0.3 1" springyield="0.01" solimp', ""),
        (
            "<joint name=",
            '<joint class="c" name=',
            '<default><default class="c"><joint damping="1 2 3" stiffness="0 4"/></default></default>',
        ),
        (
            "<actuator>",
            f'<tendon><fixed name="t" damping="1" armature="1" frictionloss="1" stiffness="1">{BELT}'
            '<actuator><motor tendon="t" damping="1"/>',
            "",
        ),
        (
            "<option ",
            '<compiler boundmass="1e-6" boundinertia="1e-12"/><option ',
            '<option><flag invdiscrete="disable"/></option>',
        ),
    ],
    ids=["actuator", "actuator's default", "springdamper", "inherited polynomials", "tendon", "harmless"],
)
def test_what_would_add_to_the_fitted_drives_is_set_to_zero(job, tmp_path, old, new, included):
    tf.export_mjcf(job.model, tmp_path / "out/copy.xml", into=own_mjcf(job, tmp_path, old, new, included))
    assert_allclose(torque_of(tmp_path / "out/copy.xml"), torque_of(job.out / "robot.xml"), atol=1e-6)


@pytest.mark.parametrize(
    ("included", "named"),
    [
        ('<compiler boundmass="30"/>', ["boundmass"]),
        ('<compiler boundinertia="1"/>', ["boundinertia"]),
        ('<compiler settotalmass="1" inertiafromgeom="true"/>', ["settotalmass", "inertiafromgeom"]),
        ('<option density="1000" timestep="0.001"/>', ["density"]),
        ('<option><flag damper="disable" frictionloss="disable"/></option>', ["damper", "frictionloss"]),
        ('<actuator><motor joint="j2" armature="0.1"/></actuator>', ["armature"]),
        (f'<tendon><fixed frictionloss="0.2">{BELT}', ["frictionloss"]),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, list) else "",
)
def test_a_setting_that_undoes_the_fit_is_named_and_nothing_is_written(job, tmp_path, capfd, included, named):
    own, copy = own_mjcf(job, tmp_path, included=included), write(tmp_path, {"copy.xml": "earlier"})
    before = sorted(tmp_path.rglob("*"))
    for output in (copy, tmp_path / "new/copy.xml"):
        with raises("unsupported", f"{tmp_path / 'more/extra.xml'}, line 2") as caught:
            tf.export_mjcf(job.model, output, into=own)
        assert sorted(re.findall(r'<\w+ (\w+)="', caught.value.cause)) == sorted(named)
    assert (copy.read_text(), sorted(tmp_path.rglob("*")), capfd.readouterr()) == (
        "earlier",
        before,
        ("", ""),
    )


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('<body name="l2"', '<body gravcomp="1" name="l2"', "gravcomp"),
        ("<actuator>", '<equality><joint joint1="j1" joint2="j2"/></equality><actuator>', "equality"),
        ('<joint name="j1"', '<joint pos="0.004 0 0.004" name="j1"', "axes"),
        ("<worldbody>", '<option><flag gravity="disable"/></option><worldbody>', "Gravity"),
    ],
)
def test_a_deliberate_difference_is_kept_and_stated(job, tmp_path, caplog, old, new, said):
    tf.export_mjcf(job.model, tmp_path / "copy.xml", into=own_mjcf(job, tmp_path, old, new))
    assert new in (tmp_path / "copy.xml").read_text()
    assert [said in record.message for record in caplog.records] == [True]


def test_meshes_beside_an_include_are_found_from_a_relative_path(job, tmp_path, monkeypatch):
    own_mjcf(job, tmp_path / "mine", included='<asset><mesh file="tip.obj"/></asset>')
    (tmp_path / "mine/more/tip.obj").write_text(TETRAHEDRON)
    monkeypatch.chdir(tmp_path)
    tf.export_mjcf(job.model, "out/copy.xml", into="mine/own.xml")
    assert_allclose(torque_of(tmp_path / "out/copy.xml"), torque_of(job.out / "robot.xml"), atol=1e-6)


def test_a_motor_across_two_branches_is_exported_with_the_error_that_mujoco_has(load_urdf, tmp_path):
    """MuJoCo leaves out the inertia that a shared rotor puts between two branches."""
    text = random_urdf(3, 2).replace('<parent link="l1"/>', '<parent link="l0"/>')
    robot, time = load_urdf(text, transmission={"matrix": [[1, 1], [1, -1]]}), np.arange(2000) / 100

    def episode(seed):
        q, dq, ddq = multisine(time, 2, seed)
        torque = rnea(pin.buildModelFromXML(text), q, dq, ddq) + ddq @ [[0.3, 0.2], [0.2, 0.3]] + dq
        return tf.Episode(JOINTS[:2], time, q, torque=torque)

    errors = tf.evaluate(tf.fit(robot, episode(1), output=tmp_path), test := episode(2))
    played = played_torque(tmp_path / "robot.xml", JOINTS[:2], time, test.position)
    assert_allclose(rms(played - test.torque), errors["mjcf_export"], rtol=0.1)
    assert max(errors["model"]) < 0.1 * min(errors["mjcf_export"])


def test_a_fit_is_not_lost_when_its_mjcf_is_refused(job, tmp_path, monkeypatch):
    def refuse(dynamics, destination):
        raise tf.InputError(destination, "MuJoCo gives other torques.", "Use the URDF.", "unsupported")

    monkeypatch.setattr("torquefit.jobs._fit.mjcf_files", refuse)
    earlier = write(tmp_path, {"out/robot.xml": "earlier"})
    with raises("unsupported") as caught:
        tf.fit(tf.Robot.load(job.out / "robot.urdf"), tf.read(job.logs[0]), output=tmp_path / "out")
    assert caught.value.place.startswith(str(earlier))
    assert not earlier.exists()
    assert (tmp_path / "out/robot.xml.old").read_text() == "earlier"
    assert job.arm.error_of(tf.load(tmp_path / "out/model.tfit")).max() < 0.1
    assert (tmp_path / "out/robot.urdf").exists()
