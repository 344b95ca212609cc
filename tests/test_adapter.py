"""Online adaptation, against arms whose changes are known."""

import json
from copy import deepcopy
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import pinocchio as pin
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import torquefit as tf
from tests.arms import loaded, multisine, rms, write_log
from tests.bags import Bag
from tests.closed_loop import tracking_error
from tests.made_models import made_model, random_network
from tests.networks import with_network
from tests.shared import fit_case, ur10e_log
from torquefit.control import replay_adapter
from torquefit.robot import inertia


def follow(adapter, arm, seconds, seed=5, extra=lambda *states: 0.0):
    states = multisine(np.arange(0, seconds, 0.01), 3, seed)
    torque = arm.torque(*states) + extra(*states) + np.random.default_rng(0).normal(0, 0.05, states[0].shape)
    for row in zip(*states, torque, strict=True):
        adapter.update(*row)


def fed_forward(adapter, seed=8):
    states = multisine(np.arange(0, 4, 0.01), 3, seed)
    return states, np.array([adapter.step(*row) for row in zip(*states, strict=True)])


def test_a_payload_picked_up_in_closed_loop_is_found_in_two_seconds_and_tracking_returns(rig):
    record, masses = rig.pickup(seed=5)
    assert_allclose(masses[6000:], 2.0, rtol=0.03)
    assert tracking_error(record, 6, 8) < 1.2 * tracking_error(record, 2, 4)
    assert tracking_error(record, 4, 4.3) > 10 * tracking_error(record, 2, 4)


def test_ten_minutes_at_rest_change_nothing(job):
    follow(rested := tf.Adapter(job.model, 0.01), loaded(job.arm), 5)
    for _ in range(30):
        rested.update(*np.zeros((4, 3)))
    before, random = deepcopy(rested._learn.arrays), np.random.default_rng(0)
    # Friction holds any torque within its band, and the sensors are noisy.
    noise = random.normal(size=(60_000, 3, 3)) * [[0.005], [0.5], [0.05]]
    for dq, ddq, torque in noise:
        rested.update(np.zeros(3), dq, ddq, torque + 0.8)
    for name in ("values", "beliefs"):
        assert_array_equal(rested._learn.arrays[name], before[name])


def test_friction_is_followed_and_not_taken_for_weight(job):
    adapter = tf.Adapter(job.model, 0.01, memory=5)
    warm = replace(job.arm, coulomb=0.7 * job.arm.coulomb, viscous=1.3 * job.arm.viscous)
    follow(adapter, warm, 30)
    assert abs(adapter.mass) < 0.02
    assert_allclose(adapter.dry_friction, warm.coulomb, atol=0.04)
    assert_allclose(adapter.viscous_friction, warm.viscous, atol=0.06)
    states, torque = fed_forward(adapter)
    assert rms(torque - warm.torque(*states)).max() < 0.06


def masses(model, before, after, seed, at, over=1e-9):
    """The mass at each tick, to 1.5 s after the arm has changed from `before` to `after`."""
    time = np.arange(round(100 * (at + over + 1.5))) / 100
    states, share = multisine(time, 3, seed), np.clip((time[:, None] - at) / over + 1e-9 / over, 0, 1)
    torque = (1 - share) * before.torque(*states) + share * after.torque(*states)
    torque += np.random.default_rng(seed).normal(0, 0.05, torque.shape)
    adapter = tf.Adapter(model, 0.01)
    return np.array([adapter.update(*row) or adapter.mass for row in zip(*states, torque, strict=True)])


@pytest.mark.parametrize("at", [0, 2])
@pytest.mark.parametrize(
    ("seed", "dry", "viscous"), [(1, 1.4, 1.4), (2, 0.5, 0.5), (3, 3, 3), (4, 2, 1), (5, [1, 1.5, 0.8], 1.2)]
)
def test_a_change_of_friction_is_at_no_tick_a_payload(job, seed, dry, viscous, at):
    changed = replace(job.arm, coulomb=job.arm.coulomb * dry, viscous=job.arm.viscous * viscous)
    assert np.abs(masses(job.model, job.arm, changed, seed, at)).max() < 0.05


def test_friction_that_creeps_is_at_no_tick_a_payload(job):
    """By 1% a second, which is far quicker than any arm warms up."""
    warm = replace(job.arm, coulomb=0.9 * job.arm.coulomb, viscous=0.9 * job.arm.viscous)
    assert np.abs(masses(job.model, job.arm, warm, 3, at=0, over=10)).max() < 0.05


@pytest.mark.parametrize(("at", "friction"), [(0, 1), (0, 1.4), (2, 1), (2, 1.4)])
def test_a_pickup_counts_within_a_second_whatever_the_friction_does(job, at, friction):
    carrying = loaded(job.arm, coulomb=friction * job.arm.coulomb, viscous=friction * job.arm.viscous)
    assert_allclose(masses(job.model, job.arm, carrying, 6, at)[-50:], 1.5, rtol=0.1)


def test_a_load_that_comes_on_over_a_second_is_followed(job):
    assert_allclose(masses(job.model, job.arm, loaded(job.arm), 6, at=2, over=1)[-50:], 1.5, rtol=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_impossible_torques_leave_it_physically_possible(job, seed):
    adapter, random = tf.Adapter(job.model, 0.01), np.random.default_rng(seed)
    states = multisine(np.arange(0, 4, 0.01), 3, seed)
    torque = -3 * job.arm.torque(*states) + random.normal(0, 5, states[0].shape)
    link = job.model.to_pinocchio().inertias[3].toDynamicParameters()
    for row in zip(*states, torque, strict=True):
        adapter.update(*row)
        body = link + adapter.inertial_parameters
        assert np.linalg.eigvalsh(inertia.to_pseudo(body))[0] > 0
        assert min(*adapter.dry_friction, *adapter.viscous_friction) >= 0
    # Without its bounds, every explanation would be impossible.
    changes, means = adapter._rules.changes, adapter._rules._beliefs.unpack(adapter._learn.arrays["beliefs"])
    assert all(changes.violation(mean * changes.widths).broken for mean in means["mean"])


def test_under_a_controller_that_adds_gravity_the_payloads_weight_stays_in(job):
    adapter, arm = tf.Adapter(job.model, 0.01, gravity=False), loaded(job.arm)
    follow(adapter, arm, 10)
    (q, dq, ddq), torque = fed_forward(adapter)
    own_weight = job.arm.torque(q, 0 * q, 0 * q) - job.arm.offset
    assert rms(torque + own_weight - arm.torque(q, dq, ddq)).max() < 0.08


def test_a_networks_last_layer_is_followed(job):
    network = random_network("mlp", 3, gain=0.0)
    weights = network.arrays["output_weights"] * [[[1]], [[0]]]
    drifted = replace(network, arrays=network.arrays | {"gain": np.full(3, 0.3), "output_weights": weights})
    truth = with_network(job.model, drifted)._fitted.dynamics

    def change(*states):
        return truth.network_outputs(states, np.full(len(states[0]), 0.01), {})[0]

    errors = []
    for model in (with_network(job.model, network), job.model):
        follow(adapter := tf.Adapter(model, 0.01), job.arm, 25, extra=change)
        states, torque = fed_forward(adapter, seed=5)
        errors.append(rms((torque - job.arm.torque(*states) - change(*states))[60:]))
    assert (errors[0] < 0.7 * errors[1]).all()


def pushed_log(job):
    """A log in which a steady force presses on the last link, and that force in the link's frame."""
    log, model = job.arm.log(4), job.arm.model
    data, wrenches = model.createData(), []
    for q, torque in zip(log["position"], log["torque"], strict=True):
        jacobian = pin.computeJointJacobian(model, data, q, 3)
        wrenches.append(np.append(data.oMi[3].rotation.T @ [0, 0, -20.0], [0.3, 0, -0.2]))
        torque -= jacobian.T @ wrenches[-1]
    return log, np.array(wrenches)


def test_a_force_sensor_is_taken_out_tick_by_tick(job):
    (log, wrenches), adapter = pushed_log(job), tf.Adapter(job.model, 0.01)
    for *row, wrench in zip(*multisine(log["time"][:500], 3, 4), log["torque"], wrenches, strict=False):
        adapter.update(*row, wrench=wrench)
    assert abs(adapter.mass) < 0.03


def test_a_force_sensor_in_a_bag_or_a_table_is_taken_out(job, tmp_path):
    (log, wrenches), bag = pushed_log(job), Bag("mcap")
    for *row, wrench in zip(*log.values(), wrenches, strict=True):
        bag.joints(row[0], job.arm.joints, *row[1:])
        vectors = (bag.make("geometry_msgs/Vector3", *x) for x in wrench.reshape(2, 3))
        inner = bag.make("geometry_msgs/Wrench", *vectors)
        bag.add("/ft", row[0], bag.make("geometry_msgs/WrenchStamped", bag.header(row[0], "l3"), inner))
    bag.write(tmp_path / "bag")
    accept = ["no-gravity", "sign", "mounting", "torque-scale"]
    assert abs(tf.adapt(job.model, tf.read(tmp_path / "bag"), accept=accept)["mass"]) < 0.03
    assert tf.adapt(job.model, tf.read(tmp_path / "bag"), wrench="none", accept=accept)["mass"] > 1

    path = write_log(tmp_path / "log.csv", job.arm.joints, **log)
    header, *rows = path.read_text().splitlines()
    names = [f"ft_{kind}{axis}" for kind in "ft" for axis in "xyz"]
    lines = [
        ",".join([line, *map(str, x)]) for line, x in zip([header, *rows], [names, *wrenches], strict=True)
    ]
    path.write_text("\n".join(lines) + "\n")
    assert abs(tf.adapt(job.model, tf.read(path), sensor="l3", accept=accept)["mass"]) < 0.03
    for name in ("ft", None):  # Its frame is unknown, and without it the push would pass for a payload.
        with pytest.raises(tf.InputError) as unclear:
            tf.adapt(job.model, tf.read(path), wrench=name, accept=accept)
        assert unclear.value.code == "ambiguous"
    path.write_text("\n".join(lines + lines[1:]) + "\n")
    with pytest.raises(tf.DataError) as caught:
        tf.adapt(job.model, tf.read(path), sensor="l3", accept=accept)
    assert caught.value.code == "time-order"


def test_the_replay_is_causal(job):
    histories = []
    for mass in (1.0, 2.0):
        log, later = job.arm.log(4), loaded(job.arm, mass).log(4 if mass == 1 else 6)
        for key in ("position", "velocity", "torque"):
            log[key][1000:] = later[key][1000:]
        recording = tf.Episode(job.arm.joints, **log)._recording.on(job.model._fitted.arm)
        histories.append(replay_adapter(tf.Adapter(job.model, 0.01), [recording], [None]))
    early = [history.mass[history.time < 9.98] for history in histories]
    assert len(early[0]) > 300
    assert_allclose(*early, rtol=0, atol=1e-9)
    assert histories[0].mass[-1] == pytest.approx(1.0, rel=0.02)


def test_the_command_follows_logs_in_order(job, run, tmp_path):
    paths = [
        write_log(tmp_path / f"{k}.csv", job.arm.joints, **arm.log(k + 4))
        for k, arm in enumerate([job.arm, loaded(job.arm)])
    ]
    found = json.loads(
        run("adapt", job.out / "model.tfit", *paths, "--json", "-o", tmp_path / "a.html").stdout
    )
    assert found["mass"] == pytest.approx(1.5, rel=0.02)
    assert found["seconds"] == pytest.approx(40, abs=0.1)
    assert np.less(found["error"]["adapted"], 0.4 * np.array(found["error"]["fitted"])).all()
    assert (tmp_path / "a.html").exists()


@pytest.mark.parametrize("kind", ["update", "step", "observe"])
def test_a_bad_tick_is_refused_and_the_memory_is_kept(job, kind):
    model, states = made_model(job), multisine(np.arange(0, 0.3, 0.01), 3, 5)
    signals = dict(zip(("q", "dq", "ddq"), states, strict=True), torque=loaded(job.arm).torque(*states))
    signals.pop({"step": "torque", "observe": "ddq"}.get(kind), None)
    signals |= {"wrench": np.ones((30, 6))} if kind == "update" else {}
    spoiled, clean = (
        (tf.ContactObserver if kind == "observe" else tf.Adapter)(model, 0.01) for _ in range(2)
    )

    def tick(own, row, **changes):
        given = {name: x[row] for name, x in signals.items()} | changes
        if kind == "update":
            own.update(**given)
            return np.append(own.dry_friction, own.inertial_parameters)
        return np.hstack(own.step(**given))

    values = np.nan, np.inf, 3.4e38, -1e6
    bad = [({"dt": x}, "bad-argument") for x in (*values, -0.01, 0.0)]
    bad += [({name: np.append(x[0, 1:], y)}, "not-finite") for name, x in signals.items() for y in values]
    for row, (changes, code) in zip_longest(
        range(30), [*bad, ({"q": [0, 0]}, "bad-shape")], fillvalue=((), 0)
    ):
        if changes:
            with pytest.raises(tf.InputError) as caught:
                tick(spoiled, row, **changes)
            assert caught.value.code == code
        assert_array_equal(tick(spoiled, row), tick(clean, row))


def test_a_model_without_a_joints_torque_is_refused(job, tmp_path):
    pl.read_csv(job.logs[0]).drop(pl.selectors.matches("j1.(torque|effort)")).write_csv(tmp_path / "log.csv")
    model = tf.fit(tf.Robot.load(job.urdf), tf.read(tmp_path / "log.csv"))
    for make in (tf.Adapter, tf.ContactObserver):
        with pytest.raises(tf.InputError) as caught:
            make(model, 0.01)
        assert caught.value.code == "missing-signal"


@pytest.mark.parametrize(("signal", "value"), [(1, 628.0), (2, 6e4), (3, 32767.0)])
def test_one_wild_row_is_passed_over(job, signal, value):
    adapter, states = tf.Adapter(job.model, 0.01), multisine(np.arange(0, 4, 0.01), 3, 5)
    rows = np.stack([*states, loaded(job.arm).torque(*states)], axis=1)
    rows[300, signal, 1] = value
    for tick, row in enumerate(rows):
        adapter.update(*row)
        assert tick < 290 or adapter.mass == pytest.approx(1.5, rel=0.03)


def test_a_real_load_that_comes_on_slowly_is_followed(real_arms):
    """The UR10e starts upright, where the load hardly shows."""
    logs = [ur10e_log("19_14harm50sec"), ur10e_log("19_14harm50secLoad")]
    model = fit_case("ur10e_one_run", None)
    found = tf.adapt(model, logs)
    assert found["mass"] == pytest.approx(tf.payload(model, logs[1])["mass"], rel=0.1)
    assert found["error"]["adapted"][1] < 0.25 * found["error"]["fitted"][1]
