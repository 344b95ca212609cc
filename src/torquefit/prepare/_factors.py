"""The gains or scales that turn a log's efforts into torques, and whether they are a model's own."""

from collections.abc import Iterable, Mapping, Sequence

from torquefit.base.errors import DataError
from torquefit.logs import Recording

_SAME_FACTOR, _OTHER_UNIT = 1.005, 2.0  # ratios of two gains


def effort_factors(log: Recording) -> tuple[str, str, dict[str, float]]:
    """Return the signal and the setup's key that give a log's torques, and that key's value by joint."""
    signal, key = ("current", "gain") if log.setup.current.gain is not None else ("torque", "scale")
    return signal, key, log.per_joint(signal, getattr(getattr(log.setup, signal), key), 1.0, key)


def shared_factors(logs: Iterable[Recording]) -> dict[str, dict[str, float]]:
    """Return those values under their signal, if all the logs have the same. A dataset's are not known."""
    found = [None if log.source.applied else effort_factors(log) for log in logs]
    return {found[0][0]: found[0][2]} if found[0] and found.count(found[0]) == len(found) else {}


def require_same_factors(
    log: Recording, fitted: Mapping[str, Mapping[str, float]], accept: Sequence[str]
) -> None:
    """Stop at other gains than the `fitted`: the arm's weight would pass for a payload, push or offset."""
    if log.source.applied or "torque-scale" in accept:
        return
    signal, key, factors = effort_factors(log)
    for joint, before in fitted.get(signal, {}).items():
        now = factors.get(joint, before)
        if now * before > 0 and _SAME_FACTOR < max(now / before, before / now) < _OTHER_UNIT:
            cause = f"Its [log.{signal}] {key} of {joint} is {now:.4g}, and the fit's was {before:.4g}."
            mend = (
                "Give the setup that the model was fitted with, or fit again with this one. "
                "(If this arm or logger really needs another value, pass --accept torque-scale.)"
            )
            raise DataError(log.source.name, cause, mend, code="torque-scale")
