"""A check sees a log through the user's setup, so its mend must be joined to that setup."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from torquefit.base.findings import Finding
from torquefit.base.setup import LogSetup, SignalSetup
from torquefit.logs import Recording

_Spread = Callable[[Any, float, str], dict[str, float]]  # a setup value, its default and key → by joint
_ADD_AGAIN = (
    " A dataset's episode is not converted twice: add its raw log again, "
    "with the setup that it had and these lines, and exclude this one."
)


def composed(finding: Finding, recording: Recording) -> Finding:
    """Return a finding with the values that the setup file should hold from now on."""
    if "log" not in finding.setup:
        return finding
    keys = {}
    for name, value in finding.setup["log"].items():
        if name == "torque" and "rename" in value and recording.setup.current.gain is not None:
            name = "current"  # whose columns the torques come from
        old, spread = getattr(recording.setup, name), partial(recording.per_joint, name)
        if isinstance(old, SignalSetup):
            joints = [joint for joint in recording.joints if recording.has(name, [joint])]
            sign = value.get("sign", 1.0)
            if isinstance(sign, dict) and not set(sign) <= set(joints):
                continue  # A reversed joint's velocity need not have been logged.
            keys[name] = {key: _joined(key, getattr(old, key), new, spread) for key, new in value.items()}
            if offset := _reversed_offset(old.offset or 0.0, sign, spread):
                keys[name]["offset"] = offset
        else:
            keys[name] = _joined(name, old, value, spread)
    stored = recording.source.applied and not finding.repaired and set(keys) != {"ignore"}
    evidence = finding.evidence + _ADD_AGAIN if stored else finding.evidence
    return replace(finding, evidence=evidence, setup={**finding.setup, "log": keys})


def _reversed_offset(offset: Any, sign: Any, spread: _Spread) -> dict[str, float]:
    """An offset is added after the sign, so it must turn round with its joint. Empty if none does."""
    offsets, signs = spread(offset, 0.0, "offset"), spread(sign, 1.0, "sign")
    turned = {joint: signs[joint] * value for joint, value in offsets.items() if value}
    return turned if any(signs[joint] < 0 for joint in turned) else {}


def _joined(key: str, old: Any, new: Any, spread: _Spread) -> Any:
    if key == "ignore":
        return [*old, *new]
    if key == "rename":
        return {
            **{k: v for k, v in new.items() if k not in old.values()},
            **{k: new.get(v, v) for k, v in old.items()},
        }
    if key == "delay":
        return old + new
    if key == "limit" and old is not None:
        return {j: x for j, x in (spread(old, 0.0, key) | new).items() if x}
    neutral = {"sign": 1.0, "scale": 1.0, "offset": 0.0}.get(key)
    if neutral is None or old == neutral:
        return new
    before, after = (spread(value, neutral, key) for value in (old, new))
    joined = {
        joint: before[joint] + after[joint] if key == "offset" else before[joint] * after[joint]
        for joint in before
    }
    return {joint: value for joint, value in joined.items() if value != neutral}


def repaired(recording: Recording, finding: Finding) -> Recording:
    """Return the recording with the repair of a composed finding, if it has one."""
    if finding.repaired and finding.code == "dead-channel" and finding.subject != "velocity":
        return replace(recording, unmeasured=recording.unmeasured | _spoiled(recording, finding))
    return with_keys(recording, finding.setup["log"]) if finding.repaired and finding.setup else recording


def with_keys(recording: Recording, log: Mapping[str, Any]) -> Recording:
    """Return the recording as it is read with these `[log]` keys too, such as a composed finding's."""
    keys = msgspec.to_builtins(recording.setup)
    for name, value in log.items():
        keys[name] = {**keys.get(name, {}), **value} if isinstance(value, Mapping) else value
    return recording.with_setup(msgspec.convert(keys, LogSetup))


def _spoiled(recording: Recording, finding: Finding) -> set[str]:
    """The joints whose torque is unknown for a dead channel. A motor's spoils every joint that it turns."""
    arm, joint = recording.arm, finding.joint
    if not (joint and recording.has(finding.subject, [joint])):
        return set()
    if arm is None or joint not in arm.names or getattr(recording.setup, finding.subject).side == "joint":
        return {joint}
    turns = arm.coupling != 0
    spoiled = turns[turns[:, arm.names.index(joint)]].any(axis=0)
    return {name for name, own in zip(arm.names, spoiled, strict=True) if own}
