"""Faults put into sound logs, and how a list of findings is judged against them."""

import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pinocchio as pin

import torquefit as tf
from tests.arms import TrueArm, multisine, random_urdf, write_log
from tests.shared import ARMS, scorer
from torquefit.prepare.signals import Samples

OUTCOMES = ("named", "undecided", "missed", "misnamed")
SIGNALS = ("position", "velocity", "torque")


@dataclass(frozen=True)
class Subject:
    """A robot and some logs of it, by name."""

    robot: tf.Robot
    joints: tuple[str, ...]
    logs: dict[str, Samples]

    @property
    def arm(self):
        return self.robot._arm.with_only(self.joints)

    def episodes(self):
        return [
            tf.Episode(self.joints, log.time, **_logged(log), name=name) for name, log in self.logs.items()
        ]

    def write(self, folder):
        return [
            write_log(folder / f"{name}.csv", self.joints, log.time, **_logged(log))
            for name, log in self.logs.items()
        ]

    def check(self):
        return tf.check(self.episodes(), self.robot)


def _logged(log):
    return {signal: getattr(log, signal) for signal in SIGNALS if getattr(log, signal) is not None}


def real_robot(case):
    setup = ARMS / "cases" / case / "setup.toml"
    return tf.Robot.load(setup.with_name("robot.urdf"), setup=setup if setup.exists() else None)


def real(case, part):
    """The logs row for row as they were saved, so that the check meets their own flaws too."""
    robot = real_robot(case)
    tables = {p.name: scorer().read_table(p) for p in sorted((ARMS / "cases" / case / part).glob("*.csv"))}
    joints = tuple(j for j in robot._arm.names if all(f"{j}_position" in table for table in tables.values()))

    def columns(table, signal):
        logged = f"{joints[0]}_{signal}" in table
        return np.column_stack([table[f"{joint}_{signal}"] for joint in joints]) if logged else None

    logs = {
        name: Samples(t["time"], *(columns(t, signal) for signal in SIGNALS)) for name, t in tables.items()
    }
    return Subject(robot, joints, logs)


@dataclass(frozen=True)
class Injection:
    kind: str
    code: str
    joints: tuple[str, ...]  # none for a fault of the whole arm
    spoil: Callable[[Samples], Samples]

    def into(self, subject):
        return replace(subject, logs={name: self.spoil(log) for name, log in subject.logs.items()})


def _changed(signals, change):
    def spoil(samples):
        return replace(
            samples, **{name: change(x) for name, x in _logged(samples).items() if name in signals}
        )

    return spoil


def _only(arm, joint, value, elsewhere):
    return np.where([joint in (None, name) for name in arm.names], value, elsewhere)


def in_degrees(arm):
    spoil = _changed(("position", "velocity"), lambda x: np.where(arm.tree.slides, x, np.degrees(x)))
    return Injection("degrees", "degrees", (), spoil)


def dead(arm, joint):
    spoil = _changed(["torque"], lambda x: x * _only(arm, joint, 0, 1))
    return Injection("dead torque channel", "dead-channel", (joint,), spoil)


def flipped(arm, joint, signals=("torque",)):
    """`joint` is None for every joint."""
    kind = f"sign of {' and '.join(s for s in signals if s != 'velocity')}{'' if joint else ', every joint'}"
    spoil = _changed(signals, lambda x: x * _only(arm, joint, -1, 1))
    return Injection(kind, "sign", (joint,) if joint else (), spoil)


def swapped(arm, a, b, signals=SIGNALS):
    order = [arm.names.index({a: b, b: a}.get(name, name)) for name in arm.names]
    kind = "swapped neighbours" + (", torque alone" if len(signals) == 1 else "")
    return Injection(kind, "joint-order", (a, b), _changed(signals, lambda x: x[:, order]))


def turned(arm, joint, angle):
    spoil = _changed(["position"], lambda x: x + _only(arm, joint, angle, 0))
    return Injection("zero a quarter turn off", "zero-offset", (joint,), spoil)


def scaled(arm, joint, factor):
    kind = f"torque × {factor:g}, {'one joint' if joint else 'every joint'}"
    spoil = _changed(["torque"], lambda x: x * _only(arm, joint, factor, 1))
    return Injection(kind, "torque-scale", (joint,) if joint else (), spoil)


def delayed(seconds):
    def spoil(samples):
        late = [np.interp(samples.time - seconds, samples.time, column) for column in samples.torque.T]
        return replace(samples, torque=np.column_stack(late))

    return Injection(f"torque {1000 * seconds:g} ms late", "delay", (), spoil)


def _weight(arm, samples, gravity):
    rest = np.zeros_like(samples.position)
    return replace(arm.tree, gravity=gravity).torque(arm.written, samples.position, rest, rest)


def without_gravity(arm):
    def spoil(samples):
        return replace(samples, torque=samples.torque - _weight(arm, samples, arm.tree.gravity))

    return Injection("gravity removed", "no-gravity", (), spoil)


def mounted(arm, gravity):
    """The torque changes as the URDF's would; what the URDF misses stays as it was."""

    def spoil(samples):
        change = _weight(arm, samples, np.array(gravity) - arm.tree.gravity)
        return replace(samples, torque=samples.torque + change)

    return Injection("wall or ceiling mount", "mounting", (), spoil)


def common_faults(arm):
    return [
        in_degrees(arm),
        *(flipped(arm, joint) for joint in arm.names),
        *(swapped(arm, a, b) for a, b in zip(arm.names, arm.names[1:], strict=False)),
        delayed(0.04),
        dead(arm, arm.names[len(arm.names) // 2]),
        *([without_gravity(arm)] if arm.written.any() else []),
    ]


def rarer_faults(arm):
    """Those of one joint go into every second joint, from the second."""
    motion, joints = ("position", "velocity"), arm.names[1::2]
    return [
        flipped(arm, None),
        *(flipped(arm, joint, motion) for joint in joints),
        *(flipped(arm, joint, SIGNALS) for joint in joints),
        *(swapped(arm, a, b, ("torque",)) for a, b in zip(arm.names[::2], joints, strict=False)),
        *(turned(arm, joint, np.pi / 2) for joint in joints),
        mounted(arm, (0, 0, 9.81)),
        mounted(arm, (9.81, 0, 0)),
        scaled(arm, None, 0.1),
        scaled(arm, None, 1000),
        *(scaled(arm, joint, 0.1) for joint in joints),
    ]


def alarms(findings):
    return [finding for finding in findings if finding["severity"] != "info"]


def mend_in(finding):
    lines = re.split(r"(?:setup file|lines would):  ", finding["message"])[1]
    return tomllib.loads(lines.replace("  ", "\n"))


def outcome(injection, findings, before=()):
    """One of OUTCOMES. `before` holds the findings of the logs as they were."""
    known = {(finding["code"], finding["joint"]) for finding in alarms(before)}
    new = [finding for finding in alarms(findings) if (finding["code"], finding["joint"]) not in known]

    def mentions(text):
        return all(re.search(rf"\b{re.escape(joint)}\b", text) for joint in injection.joints)

    def is_right(finding):
        placed = finding["joint"] in (injection.joints or (None,))
        return finding["code"] == injection.code and placed and mentions(finding["message"].split(". ")[0])

    def admits(finding):
        text = finding["message"]
        listed = finding["code"] == injection.code and mentions(text)
        doubts = "cannot" in text or "may be logged" in text
        return doubts and (listed or text.startswith(("No arm near the URDF", "Signs, order")))

    if new:
        return "named" if any(map(is_right, new)) and len(new) <= 2 else "misnamed"
    return "undecided" if any(map(admits, findings)) else "missed"


ODDITIES = ("plain", "payload", "no inertias", "spring", "offsets", "friction", "memory", "gains", "still")


def simulated(folder, seed, oddity="plain", joints=6, kinds=("revolute",), urdf=None, seconds=20):
    """An arm whose links are up to 35% off its URDF, with one more oddity; and a sound log of it."""
    urdf = urdf or random_urdf(seed, joints, kinds)
    true, random = TrueArm.near(urdf, seed), np.random.default_rng([seed, 3])
    count, time = true.model.nv, np.arange(100 * seconds) / 100
    q, dq, ddq = multisine(time, count, seed, top=random.uniform(0.3, 0.9))
    if oddity == "still":
        rests = random.permutation(count)[: count // 2]
        q[:, rests], dq[:, rests], ddq[:, rests] = q[0, rests], 0, 0
    if oddity == "payload":
        true.model.inertias[count] += pin.Inertia(3.0, random.normal(0, 0.08, 3), 0.01 * np.eye(3))
    if oddity == "no inertias":
        urdf = re.sub(r"<inertial>.*?</inertial>", "", urdf, flags=re.DOTALL)
    torque = true.torque(q, dq, ddq)
    size, direction = torque.std(axis=0), np.tanh(dq / 0.01)
    if oddity == "spring":
        joint = size.argmax()
        torque[:, joint] += size[joint] * (q[:, joint] - random.normal()) - torque[:, joint].mean()
    if oddity == "offsets":
        torque += size * random.normal(0, 3, count)
    if oddity == "friction":
        torque += 0.3 * np.abs(torque) * direction + size * (2 * direction + dq)
    if oddity == "memory":
        state = np.zeros(count)
        for row in range(len(time)):
            state += (direction[row] - state) * -np.expm1(-np.abs(dq[row]) / 100 / 0.02)
            torque[row] += size * state
        torque = np.column_stack([np.interp(time - 0.015, time, column) for column in torque.T])
    if oddity == "gains":
        torque *= random.uniform(0.65, 1.5, count)
    (folder / "arm.urdf").write_text(urdf, encoding="utf-8")
    samples = Samples(time, q, dq, torque + random.normal(0, 0.05, torque.shape))
    return Subject(tf.Robot.load(folder / "arm.urdf"), tuple(true.joints), {"run": samples})
