"""Seeded URDFs and MJCFs that use what their specifications allow, and a model for any arm."""

from dataclasses import replace

import numpy as np

import torquefit as tf
from tests.arms import words
from torquefit.model import Drive, Dynamics, terms, urdf_dynamics

TETRAHEDRON = "v 0 0 0\nv .1 0 0\nv 0 .2 0\nv 0 0 .3\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def model_of(robot, fitted, seed=0):
    """Links 20% heavier than the robot's, and all that each format can hold. `fitted` lends the rest."""
    arm, random = robot._arm, np.random.default_rng(seed)
    count, links = len(arm.names), 1.2 * arm.prior
    kinds = terms.RotorInertia(side="motor"), terms.Viscous(side="motor"), terms.Coulomb(side="motor")
    kinds += terms.Spring(side="joint"), terms.Offset(side="joint")
    drive = Drive(arm, kinds, links, random.normal(0, 0.1, count))
    rich = Dynamics(drive, links, random.uniform(0.05, 0.5, (len(kinds), count)))
    plain = urdf_dynamics(arm, links, random.uniform(0.05, 0.5, (count, 2)))
    variants = dict.fromkeys(("model", "mjcf_export", "plain_mjcf_export"), rich)
    return tf.Model(replace(fitted, variants=variants | {"urdf_export": plain}))


class Dice:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def numbers(self, count=3, low=-0.3, high=0.3):
        return words(self.random.uniform(low, high, count))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def maybe(self, text, chance=0.25):
        return text if self.random.random() < chance else ""

    def tensor(self):
        """The xx, yy, zz, xy, xz and yz of a possible body."""
        shape = self.random.normal(0, 0.08, (3, 6))
        tensor = np.sum(shape**2) * np.eye(3) - shape @ shape.T
        return tensor[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]


def any_urdf(seed):
    dice = Dice(seed)
    version = dice.pick("", "1.0", "1.1", "1.1", "1.2", "1.2")

    def origin():
        turn = dice.pick("", f'rpy="{dice.numbers(3, -4, 4)}"', 'rpy="0 1.5707963267948966 1"')
        if dice.maybe("yes", 0.5 if version > "1.0" else 0.01):
            turn = f'quat_xyzw="{dice.pick(dice.numbers(4, -2, 2), "0 1 0 1", "1 0 0 0", "0 0 0 -1")}"'
        place = dice.maybe(f'xyz="{dice.numbers()}"', 0.9)
        return dice.maybe(f"<origin {place} {turn}/>", 0.9)

    def link(name):
        keys = "ixx", "iyy", "izz", "ixy", "ixz", "iyz"
        tensor = dice.pick(*[dice.tensor()] * 6, np.zeros(6), [1, 0.1, 0.1, 0, 0, 0])
        entries = " ".join(f'{key}="{x:.9e}"' for key, x in zip(keys, tensor, strict=True))
        mass = dice.pick(*[dice.numbers(1, 0.5, 4)] * 9, "0")
        inertial = f'<inertial>{origin()}<mass value="{mass}"/><inertia {entries}/></inertial>'
        shapes = ['<box size=".1 .2 .3"/>', '<sphere radius=".1"/>', '<mesh filename="package://a/b.stl"/>']
        shapes += ['<capsule radius=".1" length=".2"/>'] * (version > "1.0")
        drawn = [
            f"<{x}>{origin()}<geometry>{dice.pick(*shapes)}</geometry></{x}>" for x in ("visual", "collision")
        ]
        return f'<link name="{name}">{dice.maybe(inertial, 0.9)}{"".join(map(dice.maybe, drawn))}</link>'

    links, parts = [dice.pick("base", "world")], []
    for k in range(dice.pick(1, 3, 5, 8)):
        kinds = ["revolute", "continuous", "prismatic"] * 3 + ["fixed", "fixed", "floating", "planar"] * (
            k > 0
        )
        kind, name = dice.pick(*kinds), f"{dice.pick('a', 'z', 'gelenk_ü', 'arm/j')}{k}"
        parent = dice.pick(links[-1], links[-1], *links)
        links.append(dice.pick(f"l{k}", f"l{k}", name))
        axis = dice.pick("0 0 1", "0 -1 0", "2 0 0", dice.numbers(3, -1, 1))
        rates = 'acceleration="5" deceleration="4" jerk="90"' * (version == "1.2")
        inside = [
            f'<parent link="{parent}"/><child link="{links[-1]}"/>{origin()}',
            dice.maybe(f'<axis xyz="{axis}"/>', 0.9) or dice.maybe("<axis/>", 0.1),
            f'<limit lower="-2" upper="3" effort="50" velocity="2" {rates}/>',
            dice.maybe(f'<dynamics damping="{dice.numbers(1, 0, 1)}"/>'),
            dice.maybe('<calibration rising="0.3"/><safety_controller k_velocity="10"/>'),
            dice.maybe('<mimic joint="a0" multiplier="-2" offset="0.1"/>', 0.1 * (k > 0)),
        ]
        parts += [f'<joint name="{name}" type="{kind}">{"".join(dice.random.permutation(inside))}</joint>']
    parts += [*map(link, links), dice.maybe("<!-- ---- tool ---- -->")]
    parts += [dice.maybe('<gazebo><controller:arm topic="a&b"/></gazebo>')]
    top = (f' version="{version}"' if version else "") + dice.maybe(' xmlns="http://www.ros.org"')
    head = dice.pick("", '<?xml version="1.0"?>\n', '\n <?xml version="1.0"?>\n')
    return f'{head}<robot name="any"{top}>\n' + "\n".join(dice.random.permutation(parts)) + "\n</robot>\n"


def any_mjcf(seed):
    """The files by name, the main one first."""
    dice, joints, sites = Dice(seed), [], []

    def some(*settings, chance=0.12):
        return " ".join(dice.maybe(x, chance) for x in settings)

    def pose():
        turns = [
            f'quat="{dice.numbers(4)}"',
            f'euler="{dice.numbers(3, -3, 3)}"',
            f'zaxis="{dice.numbers()}"',
        ]
        turns += [f'axisangle="{dice.numbers(4, -2, 2)}"', f'xyaxes="{dice.numbers(6)}"', ""]
        return f'pos="{dice.numbers()}" {dice.pick(*turns)}'

    def drive():
        damping = dice.pick('damping="0.4"', 'damping="0.4 0.2 0.1"')
        spring = dice.pick('stiffness="2"', 'stiffness="2 0 1"')
        return some(damping, spring, 'frictionloss="0.3"', 'armature="0.05"', chance=0.3)

    def joint_settings():
        return drive() + " " + some('springdamper="0.4 1"', 'springref="0.5"', 'springyield="0.1"')

    def geom():
        kinds = ['size=".05"', 'type="box" size=".03 .05 .08"', 'type="cylinder" size=".03 .1"']
        kinds += ['type="ellipsoid" size=".03 .05 .08"', 'type="mesh" mesh="tip"']
        return f"<geom {dice.pick(*kinds)} {pose()} {some('''mass='0.7' ''', '''density='300' ''')}/>"

    def joint():
        joints.append(f"{dice.pick('a', 'z')}{len(joints)}")
        kind = dice.pick("", "", 'type="hinge"', 'type="slide"')
        place = some(f'pos="{dice.numbers()}"', 'ref="0.2"', 'range="-1 2"', 'class="geared"', chance=0.3)
        return f'<joint name="{joints[-1]}" axis="{dice.numbers()}" {kind} {place} {joint_settings()}/>'

    def framed(text, chance):
        return dice.maybe(f"<frame {pose()}><frame>{text}</frame></frame>", chance) or text

    def body(depth):
        count = dice.pick(*[1] * 18, 0, 0, 0, 2) if joints else 1
        inside = framed("".join(joint() for _ in range(count)), 0.02 * count)
        tensor = dice.pick(f'fullinertia="{words(dice.tensor())}"', 'diaginertia=".02 .03 .04"')
        inertial = f'<inertial pos="{dice.numbers()}" mass="{dice.numbers(1, 0.5, 3)}" {tensor}/>'
        sites.append(f"s{len(sites)}")
        inside += (
            dice.maybe(inertial, 0.6)
            + geom()
            + dice.maybe(geom())
            + f'<site name="{sites[-1]}" pos=".1 0 0"/>'
        )
        inside += dice.maybe(f'<replicate count="2" offset="0 .1 0">{geom()}</replicate>', 0.02)
        inside += "".join(framed(body(depth - 1), 0.02) for _ in range(dice.pick(1, 1, 1, 2) * (depth > 0)))
        named = some(f'name="b{len(sites)}_{depth}"', chance=0.7)
        return (
            f"<body {named} {pose()} {some('''gravcomp='1' ''', '''childclass='geared' ''')}>{inside}</body>"
        )

    arm = body(dice.pick(0, 1, 2, 3))
    arm = dice.maybe(f"<body {pose()}>{dice.maybe('<freejoint/>')}{geom()}{arm}</body>", 0.4) or arm
    scene = dice.maybe(f"<body><freejoint/>{geom()}</body>") + dice.maybe('<geom type="plane" size="1 1 1"/>')
    scene += '<site name="post" pos="1 1 1"/>'
    rare = 'boundmass="2"', 'boundinertia="0.05"', 'settotalmass="9"', 'inertiafromgeom="true"'
    usual = 'angle="radian"', 'eulerseq="ZYX"', 'balanceinertia="true"', 'fusestatic="true"'
    gravity = some(f'gravity="{dice.numbers(3, -9, 9)}"', chance=0.3)
    flags = some(*(f'{x}="disable"' for x in ("damper", "spring", "gravity", "frictionloss")), chance=0.02)
    flags += " " + some('invdiscrete="enable"', 'energy="enable"')
    rotor = some('armature="1e-3"', 'damping="1e-2 1e-3"', chance=0.2)
    tendon = "".join(f'<joint joint="{x}" coef="{dice.numbers(1, 0.5, 2)}"/>' for x in joints[:2])
    tendons = dice.maybe(f'<fixed name="belt" {drive()}>{tendon}</fixed>', 0.4)
    actuators = dice.maybe('<motor tendon="belt" armature="0.01"/>', 0.3 * bool(tendons))
    cable = '<spatial stiffness="30"><site site="post"/><site site="s0"/></spatial>'
    tendons += dice.maybe(cable, 0.05)
    for name in joints:
        kind, target = dice.pick("motor", "position", "general"), dice.pick("joint", "joint", "jointinparent")
        own = some('armature="2e-3"', 'damping="0.02"')
        actuators += dice.maybe(f'<{kind} {target}="{name}" gear="10" {own}/>', 0.7)
    sections = {
        "compiler": f"<compiler {some(*rare, chance=0.04)} {some(*usual, chance=0.3)}/>",
        "option": f"""<option {gravity} {some("viscosity='2'", chance=0.03)}><flag {flags}/></option>""",
        "default": f"<default><joint {joint_settings()}/><tendon {drive().replace('armature', 'margin')}/>"
        f'<general {rotor}/><default class="geared"><joint {joint_settings()}/></default></default>',
        "asset": '<asset><mesh name="tip" file="tip.obj"/></asset>',
        "worldbody": f"<worldbody>{dice.pick(scene + arm, arm + scene)}</worldbody>",
        "tendon": f"<tendon>{tendons}</tendon>",
        "actuator": f"<actuator>{actuators}</actuator>",
    }
    files = {}
    for name in ("compiler", "option", "default", "asset", "actuator"):
        if dice.maybe("yes", 0.2):
            files[f"parts/{name}.xml"] = f"<mujoco>{sections[name]}</mujoco>"
            sections[name] = f'<include file="parts/{name}.xml"/>'
    files[dice.pick("tip.obj", "parts/tip.obj" if "parts/asset.xml" in files else "tip.obj")] = TETRAHEDRON
    return {"arm.xml": "<mujoco>\n" + "\n".join(sections.values()) + "\n</mujoco>\n"} | files
