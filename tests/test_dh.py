"""DH tables against the textbook's matrices, and xacro's arguments."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.arms import multisine, rms
from tests.errors import raises

ARM = [(0.05, 90, 0.3), (0.45, 0, 0.0), (0.1, -90, 0.08), (0.0, 90, 0.35)]


def toml(path, convention, rows, angles="deg"):
    lines = ["{ " + ", ".join(f"{key} = {json.dumps(x)}" for key, x in row.items()) + " }," for row in rows]
    path.write_text(
        "\n".join([f'convention = "{convention}"', f'angles = "{angles}"', "joints = [", *lines, "]"])
    )
    return path


def rows_of(size=1.0, mass=None):
    rows = [
        {"name": f"j{k}", "a": size * a, "alpha": alpha, "d": size * d} for k, (a, alpha, d) in enumerate(ARM)
    ]
    return [row | ({"mass": mass / (k + 1)} if mass else {}) for k, row in enumerate(rows)]


def textbook(convention, a, alpha, d, theta):
    ca, sa, ct, st = np.cos(alpha), np.sin(alpha), np.cos(theta), np.sin(theta)
    if convention == "standard":
        return np.array(
            [[ct, -st * ca, st * sa, a * ct], [st, ct * ca, -ct * sa, a * st], [0, sa, ca, d], [0, 0, 0, 1]]
        )
    return np.array(
        [[ct, -st, 0, a], [st * ca, ct * ca, -sa, -d * sa], [st * sa, ct * sa, ca, d * ca], [0, 0, 0, 1]]
    )


@pytest.mark.parametrize("convention", ["standard", "modified"])
@pytest.mark.parametrize("seed", range(3))
def test_gravity_is_the_slope_of_the_textbooks_potential_energy(tmp_path, convention, seed):
    random, rows = np.random.default_rng(seed), []
    for k in range(5):
        a, d, offset, theta, *centre = random.uniform(-0.5, 0.5, 7).tolist()
        alpha = float(random.choice([0, np.pi / 2, -np.pi / 2, 0.4]))
        row = {
            "name": f"j{k}",
            "a": a,
            "alpha": alpha,
            "d": d,
            "offset": offset,
            "mass": 1 + k,
            "centre": centre,
        }
        rows.append(row | ({"type": "prismatic", "theta": theta, "lower": -1, "upper": 1} if k == 2 else {}))
    rows[1]["offset"] = np.pi / 2

    def energy(q):
        pose, total = np.eye(4), 0.0
        for row, x in zip(rows, q + [row["offset"] for row in rows], strict=True):
            d, theta = (row["d"] + x, row["theta"]) if "type" in row else (row["d"], x)
            pose = pose @ textbook(convention, row["a"], row["alpha"], d, theta)
            total += 9.81 * row["mass"] * (pose @ [*row["centre"], 1])[2]
        return total

    robot, q = tf.Robot.load(toml(tmp_path / "arm.toml", convention, rows, "rad")), random.normal(size=5)
    assert_allclose(
        robot.torque(q, 0, 0), [(energy(q + x) - energy(q - x)) / 2e-6 for x in 1e-6 * np.eye(5)], atol=1e-6
    )


def logged(robot, seed):
    time = np.arange(3000) / 100
    q, dq, ddq = multisine(time, 4, seed)
    rigid = robot.torque(q, dq, ddq)
    size = 0.2 * rigid.std(axis=0)
    torque = rigid + size * (np.tanh(dq / 0.01) + dq + 0.1 * np.random.default_rng(seed).normal(size=q.shape))
    return tf.Episode(robot.joints, time, q, dq, torque)


@pytest.mark.parametrize(("size", "mass"), [(0.4, 0.3), (2.5, 600.0)])
def test_a_desk_arm_and_a_giant_are_fitted_without_masses(tmp_path, size, mass):
    true = tf.Robot.load(toml(tmp_path / "true.toml", "standard", rows_of(size, mass)))
    robot = tf.Robot.load(toml(tmp_path / "arm.toml", "standard", rows_of(size)))
    model, test = tf.fit(robot, logged(true, 1), output=tmp_path / "out"), logged(true, 2)
    ratios = rms(model.residuals(test)) / rms(tf.fit(true, logged(true, 1)).residuals(test))
    assert np.exp(np.log(ratios).mean()) < 1.15
    assert "kg in the URDF" not in (tmp_path / "out/summary.json").read_text()
    q = test.position
    assert_allclose(
        tf.Robot.load(tmp_path / "out/robot.urdf").torque(q, 0, 0),
        true.torque(q, 0, 0),
        atol=0.3 * mass * size,
    )


@pytest.mark.parametrize(("size", "mass"), [(0.3, 0.3), (1.0, 8.0), (3.0, 300.0)])
def test_torques_with_no_gravity_are_named_though_the_table_has_no_masses(tmp_path, size, mass):
    weightless = {"gravity": [0, 0, 0]}
    true = tf.Robot.load(toml(tmp_path / "true.toml", "standard", rows_of(size, mass)), setup=weightless)
    table, log = toml(tmp_path / "arm.toml", "standard", rows_of(size)), logged(true, 1)
    with raises("no-gravity", kind=tf.DataError):
        tf.fit(tf.Robot.load(table), log)
    model, test = tf.fit(tf.Robot.load(table, setup=weightless), log), logged(true, 2)
    assert rms(model.residuals(test)).max() < 0.05 * rms(test.torque).max()


@pytest.mark.parametrize(("true", "declared"), [("standard", "modified"), ("modified", "standard")])
def test_the_other_convention_is_named(tmp_path, true, declared):
    log = logged(tf.Robot.load(toml(tmp_path / "true.toml", true, rows_of(mass=8.0))), 1)
    robot = tf.Robot.load(toml(tmp_path / "arm.toml", declared, rows_of()))
    findings = tf.check(log, robot)
    (finding,) = (x for x in findings if x["severity"] == "error")
    assert finding["code"] == "kinematics"
    assert f'convention = "{true}"' in finding["message"]
    assert f"convention = &quot;{true}&quot;" in findings._repr_html_()
    assert not [x for x in tf.check(log, tf.Robot.load(tmp_path / "true.toml")) if x["severity"] == "error"]


@pytest.mark.parametrize(
    ("change", "angles"),
    [
        ({"d": 300}, "deg"),
        ({}, "rad"),
        ({"alpha": 1.5708}, "deg"),
        ({"lower": -90}, "deg"),
        ({"lower": 90, "upper": -90}, "deg"),
        ({"type": "prismatic"}, "deg"),
        ({"alfa": 90}, "deg"),
        ({"mass": -1}, "deg"),
        ({"name": "a\0"}, "deg"),
    ],
)
def test_a_slip_in_a_table_is_refused(tmp_path, change, angles):
    first, *others = rows_of()
    with raises("bad-setting"):
        tf.Robot.load(toml(tmp_path / "arm.toml", "standard", [first | change, *others], angles))


@pytest.mark.parametrize(
    "change",
    [
        {"lower": -170, "upper": 170},
        {"velocity": 120},
        {"mass": 5, "centre": [0, 0, 150]},
        {"type": "prismatic", "lower": 0, "upper": 200},
        {"type": "prismatic", "lower": 0, "upper": 0.2, "velocity": 1100},
        {"type": "prismatic", "lower": 0, "upper": 0.2, "offset": 150},
    ],
)
def test_a_data_sheets_degrees_and_millimetres_are_refused(tmp_path, change):
    row = {"name": "j", "a": 0.3, "alpha": 0, "d": 0.2, "lower": -12.6, "upper": 12.6, "velocity": 40}
    tf.Robot.load(toml(tmp_path / "arm.toml", "standard", [row], "rad"))
    with raises("bad-setting"):
        tf.Robot.load(toml(tmp_path / "arm.toml", "standard", [row | change], "rad"))


def test_a_xacros_arguments_reach_every_file_and_unknown_ones_are_refused(job, run, tmp_path):
    space = 'xmlns:xacro="http://www.ros.org/wiki/xacro"'
    (tmp_path / "more.xacro").write_text(f'<robot {space}><xacro:arg name="prefix" default=""/></robot>')
    head = f'<robot name="$(arg name)" {space}><xacro:arg name="name"/><xacro:include filename="more.xacro"/>'
    text = job.text.replace('<robot name="random">', head).replace('"j0"', '"$(arg prefix)j0"')
    (path := tmp_path / "arm.xacro").write_text(text)
    robot = tf.Robot.load(path, arguments={"name": True, "prefix": "left_"})
    assert (robot.name, robot.joints[0]) == ("true", "left_j0")
    for description, arguments, code in [
        (path, {}, "not-found"),
        (path, {"name": "a", "prefx": "left_"}, "bad-argument"),
        (job.urdf, {"name": "a"}, "bad-argument"),
    ]:
        with raises(code):
            tf.Robot.load(description, arguments=arguments)
    assert run("check", job.test, "--robot", path, "--arg", "name:=a:=b").returncode == 0
    assert "name:=value" in run("check", job.test, "--robot", path, "--arg", "name=a", status=2).stderr
