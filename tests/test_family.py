"""Drawing robots, simulating them, and cutting their runs into windows."""

import itertools
import json
import shutil
import tracemalloc

import mujoco
import numpy as np
import pinocchio as pin
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import torquefit as tf
from tests.arms import random_urdf, rms, rnea
from tests.errors import raises
from torquefit.family import Spec, Spread, _around, _paper, as_urdf
from torquefit.family._folder import PERIOD, SPAN, Family
from torquefit.family._network import Features, window, window_starts
from torquefit.family.generation import generate, some_tables

SHORT = Spec(seed=3, waypoints=6)


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("family"), 34, SHORT)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def pinocchio_table(urdf):
    model = pin.buildModelFromXML(urdf.decode())
    bodies = [
        [body.mass, *body.lever, *body.inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]]
        for body in list(model.inertias)[1:]
    ]
    return np.column_stack([bodies, model.damping, model.friction])


@pytest.mark.parametrize("seed", range(4))
def test_a_paper_link_has_the_inertia_of_its_shape(seed):
    """Against a stack of Pinocchio's thin boxes or cylinders."""
    table, diameters, square = _paper.draw(np.random.default_rng(seed))
    for link, length in enumerate((0.075, 0.30, 0.25, 0.10, 0.075, 0.10)):
        whole, step = pin.Inertia.Zero(), length / 400
        for share in (np.arange(400) + 0.5) / 400:
            width = np.interp(share, [0, 1], diameters[link + 1 : link + 3])
            mass = 600 * step * width**2 * (1 if square else np.pi / 4)
            shape = (
                pin.Inertia.FromBox(mass, width, width, step)
                if square
                else pin.Inertia.FromCylinder(mass, width / 2, step)
            )
            whole += pin.Inertia(mass, np.array([0, 0, share * length]), shape.inertia)
        assert_allclose(table[link, :7], [whole.mass, *whole.lever, *np.diag(whole.inertia)], rtol=1e-5)


def test_the_paper_family_has_the_papers_ranges_and_sizes(family):
    tables = some_tables(family.arm, SHORT, 2000)
    assert_allclose(tables[:, :, 11].max(axis=0), 0.5 * 0.625 ** np.arange(6), rtol=0.01)
    assert_allclose(tables[:, :, 10].max(axis=0), 0.1, rtol=0.01)
    assert _paper.targets().sum() == 38
    assert len(Features.of(family.arm.tree, True, family.signals(0)).centre) == 89


def test_urdfs_share_their_kinematics_and_hold_the_recorded_truth(family):
    files = sorted(family.folder.glob("shard-*/robot-*.urdf"))
    assert len(files) == len(family.members) == 34
    first = pin.buildModelFromUrdf(str(files[0]))
    for file, table in zip(files, family.tables, strict=True):
        assert list(pin.buildModelFromUrdf(str(file)).jointPlacements) == list(first.jointPlacements)
        assert_allclose(pinocchio_table(file.read_bytes()), table, rtol=1e-6, atol=1e-12)
        mujoco.MjModel.from_xml_path(str(file))
    assert len(np.unique(family.tables[:, 1, 0])) == 34


def test_a_run_holds_its_own_robots_torque(family):
    q, dq, torque = family.signals(33).swapaxes(0, 1)
    ddq, sliding = np.gradient(dq, PERIOD, axis=0), np.abs(dq) > 0.2

    def error(number):
        model = pin.buildModelFromUrdf(str(family.folder / f"shard-0001/robot-{number:06d}.urdf"))
        predicted = rnea(model, q, dq, ddq) + model.damping * dq + model.friction * np.sign(dq)
        return (rms((predicted - torque) * sliding) / rms(torque)).max()

    assert error(33) < 0.01 < 0.1 < error(32)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.floats(0.01, 0.9), st.sampled_from([0.0, 2.0]))
def test_any_family_round_a_urdf_is_possible_and_within_its_ranges(tmp_path_factory, seed, mass, payload):
    path = tmp_path_factory.mktemp("round") / "arm.urdf"
    text = random_urdf(seed, 4, ("revolute", "prismatic"), branching=True)
    path.write_text(text.replace("<limit", '<dynamics damping="2" friction="0.5"/><limit'))
    arm = tf.Robot.load(path)._arm
    table = _around.draw(arm, Spread(mass, (0.5, 2.0), payload), np.random.default_rng(seed))
    urdf = as_urdf(arm, table)
    assert_allclose(pinocchio_table(urdf), table, rtol=1e-6, atol=1e-9)
    assert all(
        np.linalg.eigvalsh(x.toPseudoInertia().toMatrix()).min() > 0
        for x in list(pin.buildModelFromXML(urdf.decode()).inertias)[1:]
    )
    ratios = table / pinocchio_table(path.read_bytes())
    assert (np.abs(ratios[:, 0] - 1) > mass + 1e-9).sum() <= bool(payload)
    assert (np.abs(np.log2(ratios[:, 10:])) <= 1).all()


def test_generating_resumes_and_extends_with_the_same_bytes(family, tmp_path, run):
    folder = shutil.copytree(family.folder, tmp_path / "family")
    shutil.rmtree(folder / "shard-0001")
    kept = (folder / "shard-0000/signals.npy").stat().st_ino
    assert len(generate(folder, 33, SHORT).members) == 33
    done = run("family", "generate", "-o", folder, "--robots", 34, "--seed", 3, "--waypoints", 6)
    assert "34 robots" in done.stdout
    assert contents(folder) == contents(family.folder)
    assert (folder / "shard-0000/signals.npy").stat().st_ino == kept
    with raises("mismatch", folder):
        generate(folder, 34, Spec(seed=4, waypoints=6))
    with raises("exists", tmp_path):
        generate(tmp_path, 1, SHORT)
    assert contents(folder) == contents(family.folder)


def test_a_cluster_gives_the_local_family(family, cluster, tmp_path):
    generate(tmp_path, 34, SHORT, scheduler=cluster.address)
    assert contents(tmp_path) == contents(family.folder)


@pytest.mark.usefixtures("gazebo_installed")
def test_gazebo_gives_nearly_the_same_runs(tmp_path, load_urdf):
    robot = load_urdf(
        random_urdf(2).replace('velocity="5"', 'velocity="9"').replace('"-6" upper="6"', '"-1" upper="1"'),
        workspace={"floor": False},
    )
    ours, theirs = (generate(tmp_path / x, 3, Spec(1, Spread(), x, 6), robot) for x in ("mujoco", "gazebo"))
    assert_array_equal(ours.tables, theirs.tables)
    for place in range(3):
        own, other = ours.signals(place), theirs.signals(place)
        assert 0 < (rms(own - other) / rms(own)).max() < 0.05


def test_a_failed_run_is_recorded_with_its_reason(tmp_path, load_urdf, run):
    load_urdf(random_urdf(3).replace('effort="100"', 'effort="0.01"'))
    (tmp_path / "setup.toml").write_text("[workspace]\nfloor = false")
    words = "--robot", "arm.urdf", "--setup", "setup.toml", "--robots", 2, "--waypoints", 6
    done = run("family", "generate", "-o", "weak", *words, cwd=tmp_path, status=1)
    assert done.code == "diverged"
    runs = json.loads((tmp_path / "weak/shard-0000/runs.json").read_text())
    assert [(bool(x["failure"]), x["rows"]) for x in runs] == [(True, 0)] * 2


def test_waypoints_are_clear_of_obstacles(family, tmp_path):
    model = pin.buildModelFromUrdf(str(urdf := family.folder / "family.urdf"))
    data, wall = model.createData(), {"size": [1, 4, 4], "xyz": [0.7, 0, 0]}

    def farthest(robots):
        tips = []
        for place, row in itertools.product(range(6), (0, -1)):
            pin.forwardKinematics(model, data, robots.signals(place)[row, 0])
            tips.append(data.oMi[6].translation[0])
        return max(tips)

    robot = tf.Robot.load(urdf, setup={"workspace": {"boxes": [wall]}})
    assert farthest(generate(tmp_path, 6, Spec(3, Spread(), waypoints=6), robot)) < 0.2 < farthest(family)


def test_noise_has_the_asked_size(family, tmp_path):
    noisy, exact = generate(tmp_path, 1, Spec(seed=3, waypoints=6, noise=0.05)).signals(0), family.signals(0)
    assert_allclose(((noisy - exact).std(axis=0) / exact.std(axis=0))[1:], 0.05, rtol=0.1)
    assert 0 < np.abs(noisy - exact)[:, 0].max() < 5e-5


@pytest.mark.parametrize(
    ("spec", "flag"),
    [
        (Spec(noise=float("nan")), "--noise"),
        (Spec(waypoints=2), "--waypoints"),
        (Spec(seed=-1), "--seed"),
        (Spec(spread=Spread(mass=1.0)), "--mass-spread"),
        (Spec(spread=Spread(friction=(3, 0.3))), "--friction"),
        (Spec(engine="bullet"), "--engine"),
    ],
)
def test_bad_ranges_are_refused_before_anything_is_written(tmp_path, spec, flag):
    with raises("bad-argument", flag):
        generate(tmp_path / "family", 1, spec)
    assert not (tmp_path / "family").exists()


@pytest.mark.parametrize("name", ["signals.npy", "runs.json"])
def test_a_cut_shard_is_named(family, tmp_path, name):
    file = shutil.copytree(family.folder, tmp_path / "family") / "shard-0001" / name
    file.write_bytes(file.read_bytes()[:-100])
    with raises("damaged-file", file.parent):
        Family.open(tmp_path / "family").signals(33)


@pytest.mark.parametrize("seed", range(3))
def test_link_jacobians_are_pinocchios(load_urdf, seed):
    text = random_urdf(seed, 5, ("revolute", "prismatic"), branching=True)
    tree, model = load_urdf(text)._arm.tree, pin.buildModelFromXML(text)
    q, data = np.random.default_rng(seed).uniform(-2, 2, 5), model.createData()
    pin.computeJointJacobians(model, data, q)
    theirs = np.array([pin.getJointJacobian(model, data, k + 1, pin.LOCAL_WORLD_ALIGNED) for k in range(5)])
    ours = np.zeros((5, 5, 6))
    ours[tree.carries] = tree.jacobians(q[None])[0]
    assert_allclose(ours.transpose(1, 2, 0), theirs, atol=1e-12)


@given(st.integers(0, 5000))
def test_windows_overlap_by_half_and_start_again_at_the_offsets(rows):
    milliseconds = np.arange(rows) * 8
    windows = [milliseconds[window(start)] for start in window_starts(rows, secondary=True)]
    assert len(windows) == 4 * max(0, rows // (SPAN // 2) - 1)
    for k, times in enumerate(windows):
        assert_array_equal(times, 2048 * (k // 4) + 16 * (k % 4) + 64 * np.arange(64))


def test_a_window_is_read_without_its_shard(family):
    tracemalloc.start()
    family.signals(5, window(0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (family.folder / "shard-0000/signals.npy").stat().st_size / 20


def test_the_splits_share_no_robot(family):
    splits = [family.split(name) for name in ("training", "validation", "test")]
    assert sorted(np.concatenate(splits)) == list(range(34))
    assert list(map(len, splits)) == [28, 3, 3]
