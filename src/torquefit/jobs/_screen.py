"""The checks as other jobs run them: report, repair, and stop where the meaning is in doubt."""

from collections.abc import Sequence

from torquefit.base.errors import DataError, InputError, suggest
from torquefit.base.findings import CODES, Finding
from torquefit.base.progress import notify
from torquefit.diagnose import Review, review
from torquefit.logs import Recording
from torquefit.robot import Arm


def screen(
    logs: Sequence[Recording], arm: Arm, accept: Sequence[str], fitting: bool = True
) -> tuple[Review, list[str]]:
    """The review, and its findings as notices. Excitation matters only in logs that are fitted."""
    result = review(logs, arm, accept)
    findings = [finding for finding in result.findings if fitting or finding.code != "excitation"]
    stop_on_errors(findings, accept)
    # What a fit cannot see is in its report, and what could not be checked is for `check` to say.
    notices = [str(finding) for finding in findings if finding.severity != "info" or finding.repaired]
    notify(notices)
    return result, notices


def accepted(codes: str | Sequence[str]) -> list[str]:
    listed = [codes] if isinstance(codes, str) else list(codes)
    for code in listed:
        if code not in CODES:
            raise InputError("--accept", f"'{code}' is not a finding's code.", suggest(code, CODES))
    return listed


def stop_on_errors(findings: Sequence[Finding], accept: Sequence[str]) -> None:
    errors = [finding for finding in findings if finding.severity == "error" and finding.code not in accept]
    if errors:
        first, *others = errors
        cause = "\n".join([f"[{first.code}] {first.message}", *map(str, others)])
        flags = " ".join(f"--accept {code}" for code in dict.fromkeys(finding.code for finding in errors))
        raise DataError(first.file, cause, f"(If the log is right as it is, pass {flags}.)")
