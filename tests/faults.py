"""Faults put into sound logs, and how a list of findings is judged against them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pinocchio as pin

import torquefit as tf
from tests.arms import TrueArm, multisine, random_urdf
from tests.shared import ARMS, scorer
from torquefit.signals import Samples

OUTCOMES = ("named", "undecided", "missed", "misnamed")


def load_case(name, part):
    """A real arm, reduced to its logged joints, and its (name, samples) logs."""
    folder, logs = ARMS / "cases" / name, []
    for path in sorted((folder / part).glob("*.csv")):
        table = scorer().read_table(path)
        if not logs:
            setup = folder / "setup.toml"
            arm = tf.Robot.load(folder / "robot.urdf", setup=setup if setup.exists() else None)._arm
            arm = arm.with_only([joint for joint in arm.names if f"{joint}_position" in table])
        signals = [
            np.column_stack([table[f"{joint}_{signal}"] for joint in arm.names])
            if f"{arm.names[0]}_{signal}" in table
            else None
            for signal in ("position", "velocity", "torque")
        ]
        logs.append((path.name, Samples(table["time"], *signals)))
    return arm, logs


@dataclass(frozen=True)
class Injection:
    kind: str
    code: str
    joints: tuple[str, ...]  # none for a fault of the whole arm
    spoil: Callable[[Samples], Samples]

    def into(self, logs):
        return [(name, self.spoil(samples)) for name, samples in logs]


def _changed(signals, change):
    def spoil(samples):
        present = [signal for signal in signals if getattr(samples, signal) is not None]
        return replace(samples, **{signal: change(getattr(samples, signal)) for signal in present})

    return spoil


def _only(arm, joint, value, elsewhere):
    return np.where([joint in (None, name) for name in arm.names], value, elsewhere)


def flipped(arm, joint, signals=("torque",)):
    """`joint` is None for every joint."""
    kind = f"sign of {' and '.join(s for s in signals if s != 'velocity')}{'' if joint else ', every joint'}"
    spoil = _changed(signals, lambda x: x * _only(arm, joint, -1, 1))
    return Injection(kind, "sign", (joint,) if joint else (), spoil)


def swapped(arm, a, b, signals=("position", "velocity", "torque")):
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
        *(flipped(arm, joint) for joint in arm.names),
        *(swapped(arm, a, b) for a, b in zip(arm.names, arm.names[1:], strict=False)),
        delayed(0.04),
        without_gravity(arm),
    ]


def rarer_faults(arm):
    motion = ("position", "velocity")
    return [
        flipped(arm, None),
        *(flipped(arm, joint, motion) for joint in arm.names),
        *(flipped(arm, joint, (*motion, "torque")) for joint in arm.names),
        *(swapped(arm, a, b, ("torque",)) for a, b in zip(arm.names, arm.names[1:], strict=False)),
        # The first axis is upright on most arms, and then no torque depends on its zero.
        *(turned(arm, joint, np.pi / 2) for joint in arm.names[1:]),
        mounted(arm, (0, 0, 9.81)),
        mounted(arm, (9.81, 0, 0)),
        scaled(arm, None, 0.1),
        scaled(arm, None, 1000),
        *(scaled(arm, joint, 0.1) for joint in arm.names),
    ]


def alarms(findings):
    return [finding for finding in findings if finding.severity != "info"]


def outcome(injection, findings, before=()):
    """One of OUTCOMES. `before` holds the findings of the logs as they were."""
    known = {(finding.code, finding.joint) for finding in alarms(before)}
    new = [finding for finding in alarms(findings) if (finding.code, finding.joint) not in known]

    def is_right(finding):
        return finding.code == injection.code and finding.joint in (injection.joints or (None,))

    def admits(finding):
        """Whether it says that it cannot decide, and lists the fault."""
        listed = finding.code == injection.code or f"[{injection.code}]" in finding.evidence
        return (
            "cannot" in finding.evidence and listed and all(j in finding.evidence for j in injection.joints)
        )

    if any(map(is_right, new)) and len(new) <= 2:
        return "named"
    if any(map(admits, new or findings)):
        return "undecided"
    return "misnamed" if new else "missed"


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
    return tf.Robot.load(folder / "arm.urdf")._arm, [("run", samples)]
