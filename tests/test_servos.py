"""The servo kernels, against MuJoCo and against formulas."""

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.servo_arm import ServoArm, teleoperation, urdf
from torquefit.kernels.servos import SETTINGS
from torquefit.twin import Plant, Stretch
from torquefit.twin._pieces import JointMotion, cut
from torquefit.twin._settings import ABSENT

MASS, LENGTH = 0.5, 0.1
WEIGHT = MASS * 9.81 * LENGTH
PENDULUM = f"""<robot name="pendulum"><link name="stand"/>
<joint name="hinge" type="continuous"><parent link="stand"/><child link="rod"/><axis xyz="0 1 0"/></joint>
<link name="rod"><inertial><origin xyz="0 0 -{LENGTH}"/><mass value="{MASS}"/>
<inertia ixx="1e-4" iyy="1e-4" izz="1e-4" ixy="0" ixz="0" iyz="0"/></inertial></link></robot>"""
TIME = np.arange(0, 6, 0.01)


def plant_of(robot, compensated=False, impedance=(0, 0, 0, 0), stops=(-9, 9), **settings):
    arm = robot._arm
    servos = np.tile(ABSENT, (len(arm.names), 1))
    for name, value in ({"gain": 5.0, "damping": 0.4, "armature": 0.004} | settings).items():
        servos[:, SETTINGS.index(name)] = value
    ends = np.tile(np.array(stops, dtype=float), (len(servos), 1))
    return Plant(arm, arm.written, servos, compensated, ends, np.array(impedance, dtype=float))


@pytest.fixture
def swing(load_urdf):
    def swing(command, start=0.0, **settings):
        command = np.broadcast_to(command, TIME.shape)[:, None]
        stretch = Stretch("", TIME, np.full(command.shape, start), command)
        return plant_of(load_urdf(PENDULUM), **settings).play(stretch)[:, 0]

    return swing


@pytest.mark.parametrize(
    "changes",
    [{}, {"torque_limit": 0.8}, {"compensated": True}, {"compensated": True, "impedance": (300, 2, 10, 0.1)}],
    ids=str,
)
def test_the_coupled_arm_moves_as_in_mujoco(load_urdf, changes):
    true, (time, command) = ServoArm(tick=1e-9, **changes), teleoperation(0, seconds=4)
    names = ("gain", "damping", "armature", "friction", "delay", *changes)
    plant = plant_of(load_urdf(urdf()), **{name: getattr(true, name) for name in names})
    expected = true.positions(time, command)
    played = plant.play(Stretch("", time, expected, command))
    assert np.abs(expected - command).max() > 0.1
    assert np.sqrt(np.mean((played - expected) ** 2, axis=0)).max() < 2e-3


@pytest.mark.parametrize("seed", range(4))
def test_one_joint_among_the_logged_others_moves_as_in_the_coupled_arm(load_urdf, seed):
    random, (time, command) = np.random.default_rng(seed), teleoperation(seed, seconds=5)
    usual = {"friction": 0.05, "delay": 0.03, "offset": 0.02, "torque_limit": 2.0, "load_friction": 0.2}
    usual |= {"drive_friction": 0.1, "deadband": 0.003, "speed_limit": 3.0, "acceleration_limit": 40.0}
    usual |= {"command_lag": 0.02, "feedforward": 0.1, "derivative_gain": 0.2, "backlash": 0.01}
    settings = {name: value * random.uniform(0.7, 1.4) for name, value in usual.items()}
    plant = plant_of(load_urdf(urdf()), bool(seed % 2), gain=12.0, **settings)
    logged = Stretch("", time, plant.play(Stretch("", time, command, command)), command)
    for j, pieces in enumerate(cut(plant.arm, plant.links, [logged] * 3)):
        motion = JointMotion(pieces[:1], plant.stops[j], plant.compensated)
        assert np.std(motion.play(plant.servos[j : j + 1])[:, 0] - motion.logged) < 2.5e-3


def test_friction_that_grows_with_the_load_stalls_a_slow_lift_where_the_torques_balance(swing):
    q = swing(np.minimum(TIME / 3, 1.2), friction=0.02, load_friction=0.3, drive_friction=0.2)[-1]
    motor, load = 5 * (1.2 - q), WEIGHT * np.sin(q)
    assert motor - load == pytest.approx(0.02 + 0.2 * motor + 0.3 * load, abs=2e-3)


def test_stiction_holds_until_its_whole_torque_is_reached(swing):
    q = swing(0.02 * TIME, compensated=True, friction=0.1, stiction=1.5, stiction_speed=0.02)
    assert 5 * 0.02 * TIME[np.argmax(q > 1e-9)] == pytest.approx(0.1 * 2.5, abs=3e-3)


def test_a_profile_is_a_trapezoid_of_its_speed_and_acceleration(swing):
    stiff = {"gain": 500.0, "damping": 2.0, "compensated": True}
    q = swing(3.0 * (TIME >= 0.5), speed_limit=1.0, acceleration_limit=2.0, **stiff)
    speed = np.clip(np.minimum(2 * (TIME - 0.5), 2 * (4.0 - TIME)), 0, 1)
    assert_allclose(q, np.cumsum(speed) * 0.01, atol=0.012)


@pytest.mark.parametrize(
    ("settings", "trailing"),
    [({}, 0.08), ({"delay": 0.033}, 0.113), ({"command_lag": 0.1}, 0.18), ({"feedforward": 0.25}, 0.03)],
    ids=str,
)
def test_a_ramp_is_followed_after_the_sum_of_the_lags(swing, settings, trailing):
    q = swing(0.2 * TIME, compensated=True, **settings)
    # Half a row more, since each command is held.
    assert TIME[-1] - q[-1] / 0.2 == pytest.approx(trailing + 0.005, abs=3e-3)


def test_where_a_joint_settles(swing):
    assert swing(1.0, integral_gain=15.0)[-1] == pytest.approx(1.0, abs=1e-4)
    assert swing(1.0, compensated=True, deadband=0.05, offset=0.02, damping=1.0)[-1] == pytest.approx(0.97)
    assert swing(1.0, stops=(-1, 0.6))[-1] == pytest.approx(0.6)
    assert swing(1.5, torque_limit=0.3, damping=0.2)[-1] == pytest.approx(np.arcsin(0.3 / WEIGHT), abs=1e-3)


def test_backlash_moves_as_a_second_joint_with_stops_does_in_mujoco(swing):
    model = mujoco.MjModel.from_xml_string(f"""<mujoco><compiler angle="radian"/><option timestep="1e-4"/>
    <worldbody><body><joint axis="0 1 0" armature="0.004" damping="0.4"/>
      <joint axis="0 1 0" range="-0.04 0.04" solreflimit="4e-4 1" solimplimit="0.999 0.999 0.001"/>
      <inertial pos="0 0 -{LENGTH}" mass="{MASS}" diaginertia="1e-4 1e-4 1e-4"/>
    </body></worldbody></mujoco>""")
    data, command, expected = mujoco.MjData(model), 0.3 * np.sin(3 * TIME), []
    for target in command:
        expected.append(data.qpos.sum())
        for _ in range(100):
            data.qfrc_applied[0] = 5 * (target - data.qpos.sum())
            mujoco.mj_step(model, data)
    assert np.std(swing(command, backlash=0.08) - expected) < 0.2 * np.std(swing(command) - expected)
