"""xacro and MJCF as robot descriptions, against xacro's own evaluator and MuJoCo's dynamics."""

from contextlib import suppress

import mujoco
import numpy as np
import pytest
import xacro
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import torquefit as tf
from torquefit.base.errors import InputError
from torquefit.robot import read_urdf

HEAD = '<robot name="arm" xmlns:xacro="http://www.ros.org/wiki/xacro">'
MACROS = f"""{HEAD}
<xacro:macro name="segment" params="k parent mass:=2 *origin">
  <link name="l${{k}}"><inertial><origin xyz="${{mass / 10}} 0 ${{cos(pi / 3)}}"/><mass value="${{mass}}"/>
    <inertia ixx="0.1" iyy="0.1" izz="${{mass ** 2 / 100}}" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <joint name="j${{k}}" type="revolute"><parent link="${{parent}}"/><child link="l${{k}}"/>
    <xacro:insert_block name="origin"/><axis xyz="0 1 0"/>
    <limit lower="${{-data.reach}}" upper="${{data['reach']}}" effort="1" velocity="1"/></joint>
</xacro:macro>
<xacro:macro name="chain" params="masses k:=1">
  <xacro:if value="${{len(masses) > 0}}">
    <xacro:segment k="${{k}}" parent="l${{k - 1}}" mass="${{masses.pop(0)}}">
      <origin xyz="0 0 $(arg length)" rpy="${{radians(30) * k}} 0 0"/></xacro:segment>
    <xacro:chain masses="${{masses}}" k="${{k + 1}}"/>
  </xacro:if>
</xacro:macro></robot>"""
ARM = f"""{HEAD}<xacro:arg name="length" default="0.3"/>
<xacro:property name="data" value="${{xacro.load_yaml('data.yaml')}}"/>
<xacro:include filename="macros.xacro"/><link name="l0"/><xacro:chain masses="${{data.masses}}"/></robot>"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / next(iter(files))


def xacro_arm(folder, arm=ARM, **others):
    data = "reach: !degrees 90 * 2\nmasses: [3, 2.5, 1]"
    return write(folder, {"arm": arm, "macros.xacro": MACROS, "data.yaml": data, **others})


def with_lines(lines):
    return ARM.replace('<link name="l0"/>', f'<link name="l0"/>{lines}')


def refusal(path):
    with pytest.raises(InputError) as caught:
        tf.Robot.load(path)
    return caught.value


def states(count):
    return np.random.default_rng(0).uniform(-1, 1, (3, 20, count))


def test_xacro_gives_what_xacro_itself_gives(tmp_path):
    path = xacro_arm(tmp_path)
    robot = tf.Robot.load(path)
    (tmp_path / "plain").write_text(xacro.process_file(str(path)).toxml())
    plain = tf.Robot.load(tmp_path / "plain")
    assert robot.joints == plain.joints == ("j1", "j2", "j3")
    assert_allclose(robot.torque(*states(3)), plain.torque(*states(3)), atol=1e-12)
    assert read_urdf(robot._arm.urdf.content, "").joints["j1"].limits == pytest.approx((-np.pi, np.pi))
    assert tmp_path / "data.yaml" in robot._inputs


@pytest.mark.parametrize(
    "expression",
    [
        "-2 ** 2 + 7 // 2 - 7 % 4 / 8",
        "1 &lt; 2 &lt;= 2 != 3 and (0 or 'b') and not []",
        "3 > 2 > 2",
        "'a' if 'reach' in data and data.get('no') is None else 'b'",
        "' '.join([str(x * 2) for x in '1 2 3'.split() if x != '2'])",
        "'%s_%.2f' % ('a', math.atan2(1, 2))",
        "list(map(float, xacro.tokenize('1, 2')))[::-1]",
        "dict(a=1)['a'] + python.sum(python.range(4)) + round(pi, 2) + max(1, 2)",
        "python.divmod(-7.5, 2) + math.frexp(10) + (math.asinh(1), math.cbrt(8), erf(1), math.gamma(4.5))",
        "[math.factorial(5), math.comb(5, 2), math.perm(4), math.lcm(4, 6), math.prod([1.5, 2], start=3)]",
        "python.sorted(python.set('abc') - python.frozenset('b')) + list(python.filter(None, [0, 1]))",
        "python.type(1.0) == float and python.repr('a') + str(python.ord('a') &lt;&lt; 2 | ~5)",
        "python.abs(python.complex(3, 4)) + python.complex(1, 2).imag + python.sum([1, 2], 0.5)",
        "[a * b for a in [1, 2] for b in [3, a]][python.slice(1, 3)] + [*map(max, [1], [2])]",
        "max(*['a', 'bcd', 'ef'], key=len).title().zfill(5).rpartition('c')",
    ],
)
def test_expressions_mean_what_they_do_in_xacro(tmp_path, expression):
    path = xacro_arm(tmp_path, with_lines(f'<result value="${{{expression}}}"/>'))
    expected = xacro.process_file(str(path)).getElementsByTagName("result")[0].getAttribute("value")
    assert tf.Robot.load(path)._arm.urdf.document().find("result").get("value") == expected


@pytest.mark.parametrize(
    "expression",
    [
        "().__class__",
        "[x.__class__ for x in [1]]",
        "data.__class__",
        "xacro.load_yaml.__self__",
        "(lambda: 1)()",
        "open('data.yaml')",
        "'a'.format(1)",
        "9 ** 9 ** 9",
        "1 &lt;&lt; 10 ** 10",
        "'a' * 10 ** 10",
        "[[0] * 10 ** 5] * 10 ** 5",
        "'%9999999999d' % 1",
        "round(1, -10 ** 9)",
        "python.range(10 ** 10)",
        "('a' * 10 ** 5).replace('a', 'b' * 10 ** 4)",
        "python.type(python.type(1))('a', (), dict())",
        "python.type('a', (), dict())",
        "python.vars(data)",
        "sorted([1], key=python.type(b''))",
        "math.factorial(10 ** 9)",
        "math.comb(10 ** 9, 10 ** 8)",
        "math.prod(['a', 10 ** 10])",
        "math.lcm(*python.range(1, 40000))",
        "'a'.zfill(10 ** 10)",
        "xacro.load_yaml('object.yaml')",
        "xacro.load_yaml('laughs.yaml')",
    ],
)
def test_an_expression_can_neither_reach_python_nor_run_away(tmp_path, expression):
    laughs = "a0: &a0 {k: 1}\n" + "".join(f"a{k + 1}: &a{k + 1} {{<<: [*a{k}, *a{k}]}}\n" for k in range(60))
    files = {"object.yaml": "!!python/name:os.getcwd", "laughs.yaml": laughs}
    error = refusal(xacro_arm(tmp_path, with_lines(f'<x y="${{{expression}}}"/>'), **files))
    assert error.code == "damaged-file"


def test_a_property_may_have_the_name_of_one_of_pythons_functions(tmp_path):
    path = xacro_arm(tmp_path, with_lines('<xacro:property name="type" default="ur5"/><x y="${type}"/>'))
    assert tf.Robot.load(path)._arm.urdf.document().find("x").get("y") == "ur5"


DOUBLING = '<xacro:property name="p0" value="ab"/>' + "".join(
    f'<xacro:property name="p{k + 1}" value="${{p{k}}}${{p{k}}}"/>' for k in range(40)
)
BRANCHING = """<xacro:macro name="m" params="n"><xacro:if value="${n}">
<xacro:m n="${n - 1}"/><xacro:m n="${n - 1}"/></xacro:if></xacro:macro><xacro:m n="40"/>"""


@pytest.mark.parametrize(
    ("lines", "code", "named"),
    [
        ('<xacro:macro name="m"><xacro:m/></xacro:macro><xacro:m/>', "too-large", "arm"),
        (DOUBLING + '<x y="${p40}"/>', "damaged-file", "arm"),
        (BRANCHING, "damaged-file", "200,000"),
        ('<xacro:include filename="entity.xacro"/>', "unsupported", "entity.xacro"),
        ('<xacro:include filename="$(find absent_pkg)/a.xacro"/>', "not-found", "'absent_pkg'"),
        (f'<xacro:include filename="{"[" * 100_000}"/>', "damaged-file", "2,000"),
        (f'<xacro:if value="1">{"<x/>" * 4000}</xacro:if>', "damaged-file", "200,000"),
        ('<x y="$(arg size)"/>', "not-found", "'size'"),
        ('<x y="${weight}"/>', "damaged-file", "'weight'"),
    ],
    ids=lambda value: value[:12],
)
def test_a_xacro_that_cannot_be_expanded_says_why(tmp_path, monkeypatch, lines, code, named):
    monkeypatch.setattr("torquefit.robot._expressions.MOST_STEPS", 200_000)
    entity = {"entity.xacro": '<!DOCTYPE robot [<!ENTITY a "b">]><robot><x y="&a;"/></robot>'}
    error = refusal(xacro_arm(tmp_path, with_lines(lines), **entity))
    assert error.code == code
    assert named in str(error)


@pytest.mark.parametrize(
    ("folder", "variable"),
    [
        ("a/b/c/ws/vendor/checkout", None),
        ("far/away/x", "ROS_PACKAGE_PATH"),
        ("far/share/parts", "AMENT_PREFIX_PATH"),
    ],
)
def test_packages_are_found_without_ros(tmp_path, monkeypatch, folder, variable):
    if variable:
        monkeypatch.setenv(variable, str(tmp_path / "far"))
    unneeded = '<xacro:include filename="$(find no)/a" optional="true"/><x y="file://$(find meshes)/a.stl"/>'
    arm = with_lines(unneeded).replace("macros.xacro", "$(find parts)/macros.xacro")
    files = {
        "a/b/c/ws/own/urdf/arm": arm.replace("data.yaml", "$(find my_arm)/data.yaml"),
        "a/b/c/ws/own/package.xml": "<package><name>my_arm</name></package>",
        "a/b/c/ws/own/data.yaml": "reach: 1\nmasses: [1]",
        f"{folder}/package.xml": "<package><name> parts </name></package>",
        f"{folder}/macros.xacro": MACROS,
    }
    assert b'"package://meshes/a.stl"' in tf.Robot.load(write(tmp_path, files))._arm.urdf.content


MJCF = """<mujoco model="arm"><default>
<default class="wrist"><joint axis="1 1 0" range="-90 90"/></default></default>
<worldbody><body name="base" pos="0 0 0.2" euler="10 0 20"><geom size="0.1"/>
  <body name="upper" pos="0.1 0 0.3" euler="0 90 0"><joint name="a" axis="0 1 0" pos="0.02 0.03 0" ref="35"/>
    <inertial pos="0.1 0 0.05" mass="2" fullinertia="0.03 0.04 0.05 0.001 0.002 0.003"/><!--shape-->
    <frame pos="0 0.1 0" euler="0 0 45"><body pos="0.3 0 0" childclass="wrist">
      <joint name="b" type="slide" ref="0.1" range="-1 1"/><joint name="c" pos="0 0 0.1" ref="-20"/>
      <joint name="d" axis="0 0 1"/><geom type="capsule" fromto="0 0 0 0.2 0.1 0" size="0.03"/>
      <body name="tool" pos="0.2 0 0" euler="0 -90 30"><geom type="box" size="0.01 0.02 0.05"/></body>
    </body></frame></body></body></worldbody>
<actuator><motor joint="a" gear="10" forcerange="-3 3"/></actuator></mujoco>"""


MESHED = '<body><joint/><geom type="mesh" mesh="m"/></body>'


def mujoco_torque(text, q, dq, ddq):
    model = mujoco.MjModel.from_xml_string(text)
    data, torque = mujoco.MjData(model), np.zeros_like(q)
    for k in range(len(q)):
        data.qpos, data.qvel = q[k], dq[k]
        mujoco.mj_forward(model, data)
        data.qacc = ddq[k]
        mujoco.mj_rne(model, data, 1, torque[k])
    return torque


def test_mjcf_gives_mujocos_torque(tmp_path):
    robot = tf.Robot.load(write(tmp_path, {"arm": MJCF}))
    assert (robot.name, robot.joints) == ("arm", ("a", "b", "c", "d"))
    assert_allclose(robot.torque(*states(4)), mujoco_torque(MJCF, *states(4)), atol=1e-10)
    a, _, c, _ = robot._arm.joints
    assert (a.kind, a.effort) == ("continuous", 30)
    assert c.limits == pytest.approx((-np.pi / 2, np.pi / 2))


@pytest.mark.parametrize(
    "option", ['<option gravity="3 -4 5"/>', '<option><flag gravity="disable"/></option>']
)
def test_an_mjcfs_gravity_is_mujocos(tmp_path, option):
    files = {"arm": MJCF.replace("<worldbody>", '<include file="option.xml"/><worldbody>')}
    robot = tf.Robot.load(write(tmp_path, files | {"option.xml": f"<mujoco>{option}</mujoco>"}))
    expected = mujoco_torque(MJCF.replace("<worldbody>", f"{option}<worldbody>"), *states(4))
    assert_allclose(robot.torque(*states(4)), expected, atol=1e-10)


def test_a_scene_needs_no_assets_where_inertials_are_given(tmp_path):
    scene = """<mujoco><include file="parts/arm.xml"/><asset><mesh file="absent.stl"/>
    <texture name="t" type="2d" file="absent.png"/><material name="m" texture="t"/></asset>
    <worldbody><geom type="plane" size="1 1 1" material="m"/><body><freejoint/><geom size="1"/></body>
    </worldbody>
    <keyframe><key qpos="0 0 0 0 0 0 0 1 0 0 0"/></keyframe></mujoco>"""
    arm = MJCF.replace("<!--shape-->", '<geom type="mesh" mesh="absent"/>')
    robot = tf.Robot.load(write(tmp_path, {"scene.xml": scene, "parts/arm.xml": arm}))
    assert_allclose(robot.torque(*states(4)), mujoco_torque(MJCF, *states(4)), atol=1e-10)


def test_a_mesh_that_gives_inertia_is_read(tmp_path):
    corners = "v 0 0 0\nv .1 0 0\nv 0 .2 0\nv 0 0 .3\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
    arm = MJCF.replace('type="box" size="0.01 0.02 0.05"', 'type="mesh" mesh="tip"')
    arm = arm.replace(
        "<worldbody>", '<compiler meshdir="m"/><asset><mesh file="tip.obj"/></asset><worldbody>'
    )
    assert refusal(write(tmp_path, {"arm": arm})).code == "not-found"
    robot = tf.Robot.load(write(tmp_path, {"arm": arm, "m/tip.obj": corners}))
    expected = mujoco_torque(arm.replace('meshdir="m"', f'meshdir="{tmp_path}/m"'), *states(4))
    assert_allclose(robot.torque(*states(4)), expected, atol=1e-10)


def test_what_a_urdf_cannot_say_is_reported(tmp_path):
    tie = '<equality><joint joint1="d" joint2="b" polycoef="0.5 2 0 0 0"/></equality>'
    arm = MJCF.replace("<actuator>", tie + "<actuator>").replace('ref="35"', 'armature="0.1"')
    loaded = tf.Robot.load(write(tmp_path, {"arm": arm}))._arm
    (notice,) = loaded.urdf.notes
    assert "armature" in notice
    assert loaded.joints[3].mimics == ("b", 2, pytest.approx(0.3))


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ('name="d" axis="0 0 1"', 'name="d" type="ball" range="0 1"', "unsupported"),
        ("<!--shape-->", '<replicate count="999999999"><body/></replicate>', "too-large"),
        ("<!--shape-->", '<include file="arm"/>', "too-large"),
        ('mass="2"', 'weight="2"', "damaged-file"),
        ("<!--shape-->", f'<include file="{"a" * 300}"/>', "unreadable"),
        (
            "<worldbody>",
            f'<asset><mesh name="m" file="{"a" * 300}.obj"/></asset><worldbody>{MESHED}',
            "not-found",
        ),
        ("<mujoco", '<!DOCTYPE mujoco [<!ENTITY a "b">]><mujoco', "unsupported"),
    ],
    ids=lambda value: value[:16],
)
def test_an_mjcf_that_cannot_be_used_says_why(tmp_path, old, new, code):
    assert refusal(write(tmp_path, {"arm": MJCF.replace(old, new)})).code == code


@pytest.mark.parametrize(
    ("name", "text"), [("arm", MJCF), ("arm", ARM), ("macros.xacro", MACROS)], ids=range(3)
)
@given(place=st.floats(0, 1), cut=st.integers(0, 5), noise=st.text('019-.e${}()" <>/a', max_size=3))
def test_a_scrambled_description_raises_only_input_errors(tmp_path_factory, name, text, place, cut, noise):
    folder, at = tmp_path_factory.mktemp("scrambled"), int(place * len(text))
    path = xacro_arm(folder)
    (folder / name).write_text(text[:at] + noise + text[at + cut :])
    with suppress(InputError):
        tf.Robot.load(path)
