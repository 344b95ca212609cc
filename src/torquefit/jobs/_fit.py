"""The main job: from a robot and its logs to a model, a report and simulator files."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from torquefit.base.cluster import using
from torquefit.base.errors import InputError
from torquefit.base.files import PathLike, check_outputs, read_bytes, write_files
from torquefit.base.progress import notify
from torquefit.base.setup import LogSetup, TorqueSetup
from torquefit.diagnose import review
from torquefit.export import to_mjcf, to_urdf
from torquefit.family import prior_files, read_prior
from torquefit.identify import Excerpt, assess, identify
from torquefit.jobs._formula import identify_with_formulas
from torquefit.jobs._gains import gains_from_gravity, with_gains
from torquefit.jobs._match import apart, held_out, logged_arm, require_signals
from torquefit.jobs._method import Method
from torquefit.jobs._neural import identify_with_network
from torquefit.jobs._screen import accepted, screen, stop_on_errors
from torquefit.logs import Episodes, Recording, recordings
from torquefit.model import Fitted, Gain, Input, Model, encode
from torquefit.prepare.checks import guesses
from torquefit.report import as_json, render, summary_data
from torquefit.robot import Arm, Robot, arm_of

OUTPUTS = ("model.tfit", "report.html", "summary.json", "robot.urdf", "robot.xml")


@dataclass(frozen=True, eq=False)
class Outcome:
    fitted: Fitted
    excerpts: list[Excerpt]

    def files(self, folder: Path, truth: Mapping[str, float] | None = None) -> dict[Path, bytes]:
        contents = (
            encode(self.fitted),
            render(self.fitted, self.excerpts, truth),
            as_json(summary_data(self.fitted)),
            to_urdf(self.fitted.variants["urdf_export"]),
            to_mjcf(self.fitted.variants["mjcf_export"]),
        )
        return {folder / name: content for name, content in zip(OUTPUTS, contents, strict=True)}


def fit(
    robot: Robot,
    episodes: Episodes,
    *,
    test: Episodes | None = None,
    seed: int = 0,
    output: PathLike | None = None,
    accept: str | Sequence[str] = (),
    estimate_gains: bool = False,
    residual: str = "none",
    derivatives: str | None = None,
    minutes: float | None = None,
    architecture: str | None = None,
    start_from: Model | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    prior: PathLike | None = None,
) -> Model:
    """Identifies the dynamics of the joints that `episodes` logged.

    `test` episodes are only scored: they choose nothing. With `output`, that folder gets the model,
    the report, the summary and the simulator files. `seed` varies how the motion is cut into folds.
    The logs are checked first, and an error stops the fit unless `accept` has its code.
    `estimate_gains` turns logged currents into torques by the URDF's gravity.

    `residual` adds "formula" or "neural" to the physical model, within about `minutes`.
    `derivatives` is "filter" or "tv". A network has an `architecture` and is trained on `device`;
    `start_from` continues an earlier model.

    With the address of a Dask `scheduler`, its workers summarise the logs, with the same result.
    `prior` is what `torquefit family estimate` wrote: its links take the place of the URDF's as the prior.
    """
    folder = None if output is None else Path(output)
    estimated = [] if prior is None else prior_files(Path(prior))
    estimate = estimated[0] if estimated else None
    method = Method(
        seed, residual, derivatives, minutes, architecture, start_from, device, folder, scheduler, estimate
    )
    arm_of(robot)
    logs = [*recordings(episodes), *(recordings(test) if test else [])]
    earlier = start_from._files if start_from else estimated
    inputs = (*robot._inputs, *earlier, *(file for log in logs for file in log.files))
    if output is not None:
        check_outputs([Path(output) / name for name in OUTPUTS], inputs)
    with using(method.scheduler):
        outcome = run_fit(robot, episodes, test, method, accepted(accept), estimate_gains)
    if output is not None:
        write_files(outcome.files(Path(output)), inputs)
    return Model(outcome.fitted, inputs)


def run_fit(
    robot: Robot,
    episodes: Episodes,
    test: Episodes | None,
    method: Method = Method(),
    accept: Sequence[str] = (),
    estimate_gains: bool = False,
) -> Outcome:
    given, extra = (
        [log.on(robot._arm, robot._arm.setup) for log in recordings(x)] if x else [] for x in (episodes, test)
    )
    test_logs = [*held_out(extra), *(log for log in given if log.source.facts.get("role") == "test")]
    test_logs = list({log.digest: log for log in test_logs}.values())
    logs, notices = apart(given, test_logs)
    notices += guesses([*logs, *test_logs])
    notify(notices)
    arm, remarks = logged_arm(robot._arm, logs)
    priors = []
    if method.prior:
        content = read_bytes(method.prior)
        links, warnings = read_prior(content, method.prior, arm)
        arm = arm.with_prior(links)
        priors.append(Input("prior", str(method.prior), hashlib.sha256(content).hexdigest()))
        effect = "Where the logs say nothing, the links stay at this estimate, not the URDF's."
        remarks += [f"{method.prior}: {remark}" for remark in (effect, *warnings)]
    gains: list[Gain] = method.start_from._fitted.results.estimated_gains if method.start_from else []
    if method.start_from and estimate_gains:
        raise InputError(
            "--estimate-gains", "A model that is continued keeps its own gains.", "Leave it out."
        )
    logs, test_logs = ([with_gains(log, gains) for log in group] for group in (logs, test_logs))
    require_signals([*logs, *test_logs], arm, "current" if estimate_gains else "torque")
    notify(remarks)
    notices += remarks

    if estimate_gains:
        currents = [log.with_setup(_without_torque(log.setup)) for log in logs]
        first_look = review(currents, arm, accept)
        stop_on_errors(first_look.findings, accept)
        gains, remarks = gains_from_gravity(arm, first_look)
        logs, test_logs = (
            [with_gains(log.with_setup(_without_torque(log.setup)), gains) for log in group]
            for group in (logs, test_logs)
        )
        notify(remarks)
        notices += remarks
    checked, remarks = screen(logs, arm, accept)
    notices += remarks
    if test_logs:
        checked_test, remarks = screen(test_logs, arm, accept, fitting=False)
        notices, test_logs = notices + remarks, checked_test.recordings

    fitted, excerpts = _identify(arm, checked.recordings, method)
    errors, remarks = None, fitted.results.notices
    if test_logs:
        errors, excerpts, test_remarks = assess(fitted, test_logs)
        remarks = remarks + test_remarks
    notify(remarks)

    urdf = Input("urdf", arm.urdf.source, hashlib.sha256(arm.urdf.content).hexdigest())
    inputs = [
        urdf,
        *priors,
        *fitted.results.inputs,
        *(Input("test", log.name, log.digest) for log in test_logs),
    ]
    changes = {
        "test": errors,
        "inputs": inputs,
        "notices": [*dict.fromkeys(notices + remarks)],
        "estimated_gains": gains,
    }
    return Outcome(replace(fitted, results=msgspec.structs.replace(fitted.results, **changes)), excerpts)


def _identify(arm: Arm, logs: Sequence[Recording], method: Method) -> tuple[Fitted, list[Excerpt]]:
    if method.residual == "neural" or method.start_from is not None:
        return identify_with_network(arm, logs, method)
    if method.residual == "formula":
        return identify_with_formulas(arm, logs, method)
    return identify(arm, logs, method.seed, method.derivatives)


def _without_torque(setup: LogSetup) -> LogSetup:
    return msgspec.structs.replace(setup, torque=TorqueSetup(ignore=True))
