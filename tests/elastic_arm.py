"""An arm in MuJoCo with a spring and backlash between each motor and its link."""

import mujoco
import numpy as np
from mujoco import rollout

import torquefit as tf

JOINTS = ["yaw", "shoulder", "elbow"]
_TIMESTEP = 0.001
# Per link: its joint's place and axis, its mass and its length along x.
_LINKS = [("0 0 0.3", "0 0 1", 4.0, 0.1), ("0.1 0 0", "0 1 0", 4.0, 0.4), ("0.4 0 0", "0 1 0", 2.5, 0.4)]
# About those of an arm with series-elastic drives: the lowest resonance is near 3 Hz.
_STIFFNESS = (500.0, 600.0, 150.0)  # N·m/rad
_DAMPING = (8.0, 8.0, 1.5)  # N·m·s/rad, across the spring
_BACKLASH = 0.003  # rad, to each side
_NOISE = 0.03  # N·m


def _inertia(mass, length):
    across = mass * (length**2 / 12 + 0.0006)
    return mass * 0.0012, across, across


def urdf(tip=False):
    """The arm as if it were rigid. With `tip`, a frame marks the end of its last link."""
    parts, parent = ['<robot name="elastic"><link name="base"/>'], "base"
    for name, (place, axis, mass, length) in zip(JOINTS, _LINKS, strict=True):
        ixx, iyy, izz = _inertia(mass, length)
        parts.append(f"""
<joint name="{name}" type="revolute">
  <parent link="{parent}"/> <child link="{name}_link"/> <origin xyz="{place}"/> <axis xyz="{axis}"/>
  <limit lower="-6" upper="6" effort="300" velocity="20"/>
</joint>
<link name="{name}_link"><inertial>
  <origin xyz="{length / 2} 0 0"/> <mass value="{mass}"/>
  <inertia ixx="{ixx}" iyy="{iyy}" izz="{izz}" ixy="0" ixz="0" iyz="0"/>
</inertial></link>""")
        parent = f"{name}_link"
    if tip:
        parts.append(f"""<link name="tip"/><joint name="tip_joint" type="fixed">
  <parent link="{parent}"/> <child link="tip"/> <origin xyz="{length} 0 0"/></joint>""")
    return "".join([*parts, "</robot>"])


def _engine():
    """The motors are bodies of their own. A tendon with a slack length ties each to its link."""
    motors = links = springs = servos = sensors = ""
    for name, link, stiffness, damping in zip(JOINTS, _LINKS, _STIFFNESS, _DAMPING, strict=True):
        place, axis, mass, length = link
        inertia = " ".join(map(str, _inertia(mass, length)))
        motors += f"""<body><inertial pos="0 0 0" mass="1" diaginertia="0.2 0.2 0.2"/>
          <joint name="{name}_motor" damping="1" frictionloss="0.5"/></body>"""
        links += f"""<body pos="{place}"><joint name="{name}" axis="{axis}"/>
          <inertial pos="{length / 2} 0 0" mass="{mass}" diaginertia="{inertia}"/>"""
        springs += f"""
          <fixed stiffness="{stiffness}" damping="{damping}" springlength="{-_BACKLASH} {_BACKLASH}">
          <joint joint="{name}" coef="1"/> <joint joint="{name}_motor" coef="-1"/></fixed>"""
        servos += f'<position name="{name}" joint="{name}_motor" kp="2000" kv="60"/>'
        sensors += f'<actuatorfrc actuator="{name}"/>'
    return mujoco.MjModel.from_xml_string(f"""
      <mujoco>
        <option timestep="{_TIMESTEP}"/> <worldbody>{motors}{links}{"</body>" * len(JOINTS)}</worldbody>
        <tendon>{springs}</tendon> <actuator>{servos}</actuator> <sensor>{sensors}</sensor>
      </mujoco>""")


def record(seed, seconds=30, rate=200, speed=1.0, centre=(0.0, 0.0, 0.8)):
    """A random sum of sines round `centre`, as the motors' encoders and torques show it."""
    random, engine = np.random.default_rng(seed), _engine()
    time = np.arange(round((seconds + 2) / _TIMESTEP)) * _TIMESTEP
    hertz = np.geomspace(0.1, 1.5, 6)[:, None] * random.uniform(0.8, 1.2, (6, len(JOINTS)))
    phase = 2 * np.pi * (speed * time[:, None, None] * hertz + random.random(hertz.shape))
    fade = np.sin(np.pi / 2 * np.minimum(time, 1))[:, None] ** 2
    wanted = centre + fade * (0.07 * np.sin(phase) / (0.15 + hertz)).sum(axis=1)
    start = np.concatenate([[0.0], centre, centre, np.zeros(engine.nv)])
    states, torque = (x[0] for x in rollout.rollout(engine, mujoco.MjData(engine), start, wanted))
    # A step's sensors belong to the state before it. The first two seconds let the arm settle.
    rows = np.arange(round(2 / _TIMESTEP), len(time), round(1 / (rate * _TIMESTEP)))
    position = states[rows - 1, 1 : 1 + len(JOINTS)]
    noisy = torque[rows] + random.normal(0, _NOISE, position.shape)
    return tf.Episode(JOINTS, (time[rows] - 2).round(6), position, torque=noisy, name=f"run {seed}")
