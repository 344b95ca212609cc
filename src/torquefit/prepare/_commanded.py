"""`prepare` for a twin: only logs whose commands led the motion, and with absolute ones."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from torquefit.base.errors import DataError, InputError
from torquefit.base.findings import Finding
from torquefit.base.progress import notify
from torquefit.logs import Recording
from torquefit.prepare._prepare import Prepared, prepare
from torquefit.prepare.checks import View, commands, with_keys
from torquefit.robot import Arm

_MENDS = {
    "copy": "Record the arm while it follows a leader arm or a program.",
    "sum": "If the first, add them up from each log's first target, and give those sums as the commands. "
    "If the second, set  [log.command]  relative = true",
    "early": "Check that the commands are the leader's and the positions the follower's. If they were saved "
    "late, set [log.command] delay.",
}


def prepare_commanded(
    logs: Sequence[Recording], arm: Arm, accept: Sequence[str], new_twin: bool
) -> Prepared[Arm]:
    """Return `prepare`'s result. Relative commands are made absolute, and hand-guided logs are left out.

    Raises:
        DataError: With the code `command-mismatch`, if the commands of most logs cannot show a servo.
    """
    having = _symptoms(logs)
    logs, notices = _made_absolute(logs, having)
    for kind in _MENDS:
        if 2 * len(having[kind]) > len(logs) and (kind != "early" or "command-mismatch" not in accept):
            raise _refusal(logs, having[kind][0])
    notices += [f"{x.file}: It is left out. {x.evidence}" for x in having["copy"]]
    notify(notices)
    logs = [log for log in logs if log.name not in {x.file for x in having["copy"]}]
    prepared = prepare(logs, arm, "some command", new_model=new_twin, accept=accept, quiet=True)
    # How closely the joints follow is what the twin is about to explain, and it uses no camera.
    findings = [x for x in prepared.findings if x.code not in ("camera", "command-mismatch")]
    prepared = replace(prepared, findings=findings)
    notify([*prepared.notices, *map(str, prepared.faults)])
    return replace(prepared, notices=[*notices, *prepared.notices])


def with_absolute_commands(log: Recording) -> Recording:
    """Return a log to play, with its commands converted as a fit's are.

    Raises:
        DataError: If each is a step from the one before.
    """
    if (having := _symptoms([log]))["sum"]:
        raise _refusal([log], having["sum"][0])
    (log,), notices = _made_absolute([log], having)
    notify(notices)
    return log


def _made_absolute(
    logs: Sequence[Recording], having: dict[str, list[Finding]]
) -> tuple[list[Recording], list[str]]:
    """A short or still log may show nothing, so the mend goes to all of them or to none."""
    if 2 * len(having["relative"]) <= len(logs) or logs[0].setup.command.relative:
        return list(logs), []
    mends = [finding.setup["log"] for finding in having["relative"]]
    notice = "The commands are steps from the logged position, and that position was added to each."
    return [with_keys(log, max(mends, key=mends.count)) for log in logs], [notice]


def _refusal(logs: Sequence[Recording], finding: Finding) -> DataError:
    path = next(log.source.name for log in logs if log.name == finding.file)
    return DataError(path, finding.evidence, _MENDS[_kind(finding)], code=finding.code)


def _symptoms(logs: Sequence[Recording]) -> dict[str, list[Finding]]:
    found = list(filter(None, map(_symptom, logs)))
    return {kind: [x for x in found if _kind(x) == kind] for kind in ("relative", *_MENDS)}


def _kind(finding: Finding) -> str:
    return finding.subject.partition(":")[0]


def _symptom(log: Recording) -> Finding | None:
    """Without the robot if need be, so that a hand-guided log is refused before its names are asked for."""
    for own in (log, replace(log, arm=None)):
        with suppress(InputError):
            return next(commands(View(own, None)), None)
    return None
