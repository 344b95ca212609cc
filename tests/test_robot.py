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
    text = edited("</inertial>", f"</inertial>{mesh}", text)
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
        with pytest.raises(tf.InputError, match="j0, j1, j2, j3"):
            robot.torque(wrong, q, q)


@pytest.mark.parametrize(
    ("pattern", "replacement", "said"),
    [
        ("<inertial>.*?</inertial>", "", "no mass"),
        ('<mass value="[^"]*"', '<mass value="0"', "no mass"),
        ('<mass value="[^"]*"', '<mass value="-2"', "no mass"),
        ("<inertia [^>]*>", "", "no inertia"),
        ("<inertia [^>]*>", '<inertia ixx="1e-12" iyy="1e-12" izz="1e-12"/>', "no inertia"),
        ("<inertia [^>]*>", '<inertia ixx="1" iyy="0.1" izz="0.1"/>', "no body can have"),
        ("<inertia [^>]*>", '<inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0.5"/>', "no body can have"),
        ("<inertia [^>]*>", '<inertia ixx="-1" iyy="-1" izz="-1"/>', "negative inertia"),
    ],
)
def test_bad_inertias_are_repaired_with_a_notice(load_urdf, pattern, replacement, said):
    arm = load_urdf(edited(pattern, replacement))._arm
    assert np.linalg.eigvalsh(inertia.to_pseudo(arm.prior)).min() > 0
    (notice,) = arm.repairs
    assert "'l1'" in notice
    assert said in notice
    assert_allclose(arm.prior[1:], arm.written[1:], atol=1e-12)


@pytest.mark.parametrize(
    ("pattern", "replacement", "said"),
    [
        ("</inertial>", "</inertia>", r"line 15: The XML is broken"),
        ("^.*$", "", "The XML is broken"),
        ("^.*$", "<sdf/>", "not <robot>"),
        ("^.*$", '<robot name="a"><link name="b"/></robot>', "no revolute"),
        ("^", '<!DOCTYPE r [<!ENTITY e "text">]>', "entities"),
        ('type="revolute"', 'type="revolut"', r"line 4: .* Did you mean 'revolute'"),
        ('<child link="l2"', '<child link="l22"', "Did you mean 'l2'"),
        ('<child link="l2"', '<child link="l3"', "child of two joints"),
        ('<parent link="l0"', '<parent link="l4"', "closed loop"),
        ("</robot>", '<link name="lone"/></robot>', "both have no parent"),
        ('name="j1"', 'name="j0"', "second joint is named 'j0'"),
        ('<axis xyz="[^"]*"', '<axis xyz="0 0 0"', "axis of joint 'j0' is zero"),
        ('<mass value="[^"]*"', '<mass value="nan"', r"line 13: .* not a finite number"),
        ('<mass value="[^"]*"', '<mass value="${m}"', "xacro"),
        ('<origin xyz="[^"]*"', '<origin xyz="1 2"', "3 finite numbers"),
    ],
)
def test_a_bad_urdf_is_named_with_its_place(load_urdf, pattern, replacement, said):
    with pytest.raises(tf.InputError, match=said) as caught:
        load_urdf(edited(pattern, replacement))
    assert "arm.urdf" in str(caught.value)


@pytest.mark.parametrize(
    ("setup", "said"),
    [
        ("gravty = [0, 0, 1]", "Did you mean 'gravity'"),
        ("[transmission]\nmatix = [[1]]", "'transmission.matix' .* Did you mean 'matrix'"),
        ("gravity = [0, 1]", "length 3"),
        ("gravity = [0, 0, nan]", "finite"),
        ("gravity = ", "line 1|end of document"),
        ("version = 2", "Upgrade"),
        ("[locked]\nj11 = 0", "Did you mean 'j1'"),
        ("[locked]\nj0 = 0\nj1 = 0\nj2 = 0\nj3 = 0", "Every joint is locked"),
        ("[transmission]\nmatrix = [[1, 0], [0, 1]]", "must be 4×4"),
        ('[transmission]\njoints = ["j2", "j3"]\nmatrix = [[1, 1], [2, 2]]', "singular"),
    ],
)
def test_a_bad_setup_file_is_named_with_its_key(tmp_path, setup, said):
    (tmp_path / "arm.urdf").write_text(TEXT)
    (tmp_path / "setup.toml").write_text(setup)
    with pytest.raises(tf.InputError, match=said) as caught:
        _ = tf.Robot.load(tmp_path / "arm.urdf", setup=tmp_path / "setup.toml")._arm.coupling
    assert "setup.toml" in str(caught.value)
