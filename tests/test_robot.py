import re

import numpy as np
import pinocchio as pin
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.arms import random_urdf, rnea
from torquefit.robot import inertia

TEXT = random_urdf(5, joints=4)


def edited(pattern, replacement, text=TEXT):
    result, count = re.subn(pattern, replacement, text, count=1, flags=re.DOTALL)
    assert count == 1
    return result


def test_locked_joints_keep_their_links_mass_at_the_set_angle(load_urdf):
    robot = load_urdf(TEXT, locked={"j1": 0.7, "j3": -1.2})
    states = np.random.default_rng(0).normal(size=(3, 20, 4))
    states[:, :, [1, 3]] = 0
    states[0, :, 1], states[0, :, 3] = 0.7, -1.2
    assert robot.joints == ("j0", "j2")
    expected = rnea(pin.buildModelFromXML(TEXT), *states)[:, [0, 2]]
    assert_allclose(robot.torque(*states[:, :, [0, 2]]), expected, atol=1e-10)


def test_an_unlogged_mimic_follows_its_locked_leader(load_urdf):
    text = edited('<child link="l4"/>', '<child link="l4"/><mimic joint="j2" multiplier="-2" offset="0.1"/>')
    arm = load_urdf(text, locked={"j2": 0.3})._arm.with_only(["j0", "j1"])
    assert arm.setup.locked == pytest.approx({"j2": 0.3, "j3": -0.5})


def test_what_does_not_bear_on_dynamics_may_be_missing_or_odd(load_urdf, capfd):
    text = edited("<limit [^>]*>", "").replace('"l2"', '"j1"')
    mesh = '<visual><geometry><mesh filename="package://nowhere/a.stl"/></geometry></visual>'
    text = edited("</inertial>", f"</inertial>{mesh}<?editor fold?>", text)
    states = np.random.default_rng(0).normal(size=(3, 5, 4))
    assert_allclose(load_urdf(text).torque(*states), rnea(pin.buildModelFromXML(TEXT), *states), atol=1e-10)
    assert "Error" not in capfd.readouterr().err


def test_torque_takes_any_leading_shape(load_urdf):
    robot, q = load_urdf(TEXT), np.random.default_rng(0).normal(size=(2, 5, 4))
    assert_allclose(
        robot.torque(q, 0, [1, 2, 3, 4])[1, 3], robot.torque(q[1, 3].tolist(), [0] * 4, [1, 2, 3, 4])
    )
    assert robot.torque(q[:0], 0, 0).shape == (0, 5, 4)
    for wrong in (q[..., :3], q[..., :1], 0.0):
        with pytest.raises(tf.InputError) as caught:
            robot.torque(wrong, q, q)
        assert caught.value.code == "bad-shape"


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        ("<inertial>.*?</inertial>", ""),
        ('<mass value="[^"]*"', '<mass value="0"'),
        ('<mass value="[^"]*"', '<mass value="-2"'),
        ("<inertia [^>]*>", ""),
        ("<inertia [^>]*>", '<inertia ixx="1e-12" iyy="1e-12" izz="1e-12"/>'),
        ("<inertia [^>]*>", '<inertia ixx="1" iyy="0.1" izz="0.1"/>'),
        ("<inertia [^>]*>", '<inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0.5"/>'),
        ("<inertia [^>]*>", '<inertia ixx="-1" iyy="-1" izz="-1"/>'),
    ],
)
def test_bad_inertias_are_repaired_with_a_notice(load_urdf, pattern, replacement):
    arm = load_urdf(edited(pattern, replacement))._arm
    assert np.linalg.eigvalsh(inertia.to_pseudo(arm.prior)).min() > 0
    (notice,) = arm.repairs
    assert "'l1'" in notice
    assert_allclose(arm.prior[1:], arm.written[1:], atol=1e-12)


@pytest.mark.parametrize(
    ("pattern", "replacement", "code", "line"),
    [
        ("</inertial>", "</inertia>", "damaged-file", 15),
        ("^.*$", "", "damaged-file", 1),
        ("^.*$", "<sdf/>", "unknown-format", 1),
        ("^.*$", '<robot name="a"><link name="b"/></robot>', "unsupported", None),
        ("^", '<!DOCTYPE r [<!ENTITY e "text">]>', "unsupported", None),
        ('type="revolute"', 'type="revolut"', "damaged-file", 4),
        ('<child link="l2"', '<child link="l22"', "damaged-file", 18),
        ('<child link="l2"', '<child link="l3"', "unsupported", 18),
        ('<parent link="l0"', '<parent link="l4"', "unsupported", 4),
        ("</robot>", '<link name="lone"/></robot>', "unsupported", None),
        ('name="j1"', 'name="j0"', "damaged-file", 18),
        ('<axis xyz="[^"]*"', '<axis xyz="0 0 0"', "damaged-file", 4),
        ('<mass value="[^"]*"', '<mass value="nan"', "damaged-file", 13),
        ('<mass value="[^"]*"', '<mass value="${m}"', "damaged-file", 13),
        ('<origin xyz="[^"]*"', '<origin xyz="1 2"', "damaged-file", 6),
        ('<origin xyz="[^"]*"', '<origin xyz="1e200 0 0"', "damaged-file", 6),
        ('<axis xyz="[^"]*"', '<axis xyz="1e200 1e200 0"', "damaged-file", 7),
        ('<mass value="[^"]*"', '<mass value="1e308"', "damaged-file", 13),
        ("<limit ", '<dynamics damping="1e308"/><limit ', "damaged-file", 8),
    ],
)
def test_a_bad_urdf_is_named_with_its_place(load_urdf, pattern, replacement, code, line):
    with pytest.raises(tf.InputError) as caught:
        load_urdf(edited(pattern, replacement))
    assert caught.value.code == code
    assert caught.value.place.endswith(f"arm.urdf, line {line}" if line else "arm.urdf")


@pytest.mark.parametrize(("count", "kind"), [(201, "revolute"), (1001, "fixed")])
def test_a_urdf_too_large_for_pinocchio_is_refused(load_urdf, count, kind):
    with pytest.raises(tf.InputError) as caught:
        load_urdf(random_urdf(0, count, (kind,)).replace('"fixed"', '"revolute"', 1))
    assert caught.value.code == "too-large"


@pytest.mark.parametrize(
    ("setup", "code", "named"),
    [
        ("gravty = [0, 0, 1]", "bad-setting", "'gravity'"),
        ("[transmission]\nmatix = [[1]]", "bad-setting", "'matrix'"),
        ("gravity = [0, 1]", "bad-setting", "gravity"),
        ("gravity = [0, 0, nan]", "bad-setting", "gravity"),
        ("gravity = ", "damaged-file", "setup.toml"),
        ("version = 2", "newer-format", "2"),
        ("[locked]\nj11 = 0", "unknown-joint", "'j1'"),
        ("[locked]\nj0 = 0\nj1 = 0\nj2 = 0\nj3 = 0", "bad-setting", "[locked]"),
        ("[transmission]\nmatrix = [[1, 0], [0, 1]]", "bad-setting", "4×4"),
        ('[transmission]\njoints = ["j2", "j3"]\nmatrix = [[1, 1], [2, 2]]', "bad-setting", "[transmission]"),
    ],
)
def test_a_bad_setup_file_is_named_with_its_key(tmp_path, setup, code, named):
    (tmp_path / "arm.urdf").write_text(TEXT)
    (tmp_path / "setup.toml").write_text(setup)
    with pytest.raises(tf.InputError) as caught:
        _ = tf.Robot.load(tmp_path / "arm.urdf", setup=tmp_path / "setup.toml")._arm.coupling
    assert caught.value.code == code
    assert "setup.toml" in caught.value.place
    assert named in str(caught.value)
