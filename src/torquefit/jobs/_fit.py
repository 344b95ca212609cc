"""The main job: from a robot and its logs to a model, a report and simulator files."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from torquefit.base.cluster import using
from torquefit.base.errors import DataError, InputError
from torquefit.base.files import PathLike, check_outputs, read_bytes
from torquefit.base.findings import Finding, setup_lines
from torquefit.base.progress import notify
from torquefit.diagnose import implausibility, odd_scales
from torquefit.export import mjcf_files, urdf_files
from torquefit.family import prior_files, read_prior
from torquefit.identify import Excerpt, assess, identify, left_out_run
from torquefit.jobs._method import Method
from torquefit.jobs._outputs import write_results
from torquefit.jobs._prepare import (
    effort_keys,
    gain_notices,
    gains_from_gravity,
    has_only_efforts,
    prepare_for_fit,
    prepare_for_test,
    trusted,
    without_torques,
)
from torquefit.jobs._residual import identify_with_formulas, identify_with_network
from torquefit.logs import Episodes, Recording, as_episodes, recordings
from torquefit.model import Fitted, Gain, Input, Model, encode
from torquefit.prepare import Prepared, Split, accepted, logged_arm, shared_factors, split
from torquefit.prepare.checks import with_keys
from torquefit.report import as_json, render, summary_data
from torquefit.robot import Arm, Robot

OUTPUTS = ("model.tfit", "report.html", "summary.json", "robot.urdf", "robot.xml")


@dataclass(frozen=True, eq=False)
class FitResult:
    """A fitted model, and the held-out rows that its report plots."""

    fitted: Fitted
    excerpts: list[Excerpt]

    def noting(
        self, notices: Iterable[str] = (), findings: Iterable[Finding] = (), inputs: Iterable[Input] = ()
    ) -> "FitResult":
        """Return it with more notices, findings and inputs in its results."""
        old, order = self.fitted.results, ("urdf", "prior", "train", "test")
        return self.changing(
            notices=list(dict.fromkeys([*notices, *old.notices])),
            findings=[*(finding for finding in findings if finding not in old.findings), *old.findings],
            inputs=sorted([*old.inputs, *inputs], key=lambda source: order.index(source.role)),
        )

    def changing(self, **fields: object) -> "FitResult":
        """Return it with these fields of its results replaced."""
        results = msgspec.structs.replace(self.fitted.results, **fields)
        return replace(self, fitted=replace(self.fitted, results=results))

    def judged(self, accept: Sequence[str]) -> "FitResult":
        """Return it if an arm could have its parameters, or `accept` has "implausible".

        Raises:
            DataError: With that code, otherwise.
        """
        finding = implausibility(self.fitted)
        if finding and finding.code not in accept:
            mend = f"(If the fit is right as it is, pass --accept {finding.code}.)"
            raise DataError(finding.file, finding.evidence, mend, code=finding.code)
        findings = [*filter(None, [finding]), *odd_scales(self.fitted)]
        notify(map(str, findings))
        return self.noting(findings=findings)

    def tested_on(self, logs: Sequence[Recording], accept: Sequence[str]) -> "FitResult":
        """Return it with its errors on test logs, which this prepares. With no logs it is unchanged."""
        return self.scored(_prepare_tests(self.fitted.arm, logs, accept, self.fitted.results.used_gains))

    def scored(self, tests: Prepared[Arm] | None) -> "FitResult":
        """Return it with its errors on prepared test logs, whose rows the report then plots."""
        if tests is None:
            return self
        errors, excerpts, notices = assess(self.fitted, tests.logs)
        notify(notices)
        inputs = [Input("test", log.name, log.digest) for log in tests.logs]
        result = FitResult(self.fitted, excerpts).changing(test=errors)
        return result.noting([*tests.notices, *notices], tests.faults, inputs)

    def write(
        self, folder: Path, inputs: Iterable[Path] = (), truth: Mapping[str, float] | None = None
    ) -> None:
        """Write `OUTPUTS` in `folder`. `truth` is a simulated arm's parameters.

        Raises:
            InputError: If a simulator file is refused. The others are written first, so the fit is not lost.
        """
        contents = (
            encode(self.fitted),
            render(self.fitted, self.excerpts, truth),
            as_json(summary_data(self.fitted)),
        )
        files = {folder / name: content for name, content in zip(OUTPUTS[:3], contents, strict=True)}
        exports = {
            folder / name: partial(export, self.fitted.variants[f"{kind}_export"])
            for export, kind, name in zip(
                (urdf_files, mjcf_files), ("urdf", "mjcf"), OUTPUTS[3:], strict=True
            )
        }
        write_results("model", files, exports, inputs)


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
    """Identify the dynamics of the joints that `episodes` logged.

    A joint with positions and no torque moves in the model, and only its own equation is left out.

    Args:
        robot: The arm's description and setup.
        episodes: The logs to fit. They are checked first.
        test: Logs that are only scored: they choose nothing.
        seed: Varies how the motion is cut into folds.
        output: A folder for the model, the report, the summary and the simulator files.
        accept: Codes of findings that should not stop the fit.
        estimate_gains: Whether to turn logged currents into torques by the URDF's links. A log with no
            currents has its torque columns taken for them.
        residual: "none", or "formula" or "neural" to add that to the physical model.
        derivatives: "filter" or "tv", for total variation.
        minutes: About how long the residual's search or training may take.
        architecture: The network: "mlp", "gru", "transformer" or "bigru".
        start_from: An earlier model to continue.
        device: Where a network is trained: "auto", "cpu" or a CUDA device.
        scheduler: The address of a Dask scheduler, whose workers summarise the logs with the same result.
        prior: What `torquefit family estimate` wrote. Its links replace the URDF's as the prior.

    Returns:
        The fitted model.

    Raises:
        InputError: If an argument is wrong, a signal is missing, or an output cannot be written.
        DataError: If a check finds an error that is not accepted, or there is too little motion.
    """
    folder = None if output is None else Path(output)
    estimated = [] if prior is None else prior_files(Path(prior))
    estimate = estimated[0] if estimated else None
    method = Method(
        seed, residual, derivatives, minutes, architecture, start_from, device, folder, scheduler, estimate
    )
    with using(method.scheduler):
        episodes, test = as_episodes(episodes, robot), as_episodes(test, robot)
        logs = [*recordings(episodes), *(recordings(test) if test else [])]
        earlier = start_from._files if start_from else estimated
        inputs = (*robot._inputs, *earlier, *(file for log in logs for file in log.files))
        if output is not None:
            check_outputs([Path(output) / name for name in OUTPUTS], inputs)
        result = run_fit(robot, episodes, test, method, accepted(accept), estimate_gains)
    if output is not None:
        result.write(Path(output), inputs)
    return Model(result.fitted, inputs)


def run_fit(
    robot: Robot,
    episodes: Episodes,
    test: Episodes | None,
    method: Method = Method(),
    accept: Sequence[str] = (),
    estimate_gains: bool = False,
) -> FitResult:
    """Prepare the logs, identify the model and score it. `fit` explains the arguments."""
    logs = split(episodes, test, robot._arm)
    start = _starting_point(robot._arm, logs.train, method.prior)
    logs, gains = _motor_gains(start.arm, logs, method.start_from, accept, estimate_gains)
    train = prepare_for_fit(gains.noted_in(start.arm), logs.train, accept, gains.used)
    tests = _prepare_tests(train.arm, logs.test, accept, gains.used)  # a bad one should not wait for the fit
    result = _identify(train.arm, train.logs, replace(method, accept=accept))
    runs = [*result.fitted.results.runs, *(left_out_run(result.fitted, log) for log in train.left_out)]
    factors = result.fitted.results.effort_factors or shared_factors(train.logs)
    result = result.changing(estimated_gains=gains.estimated, effort_factors=factors, runs=runs)
    notices = logs.notices + start.notices + train.notices + gains.notices
    return result.judged(accept).scored(tests).noting(notices, train.faults, start.inputs)


@dataclass(frozen=True, eq=False)
class _StartingPoint:
    """The arm whose links are the prior, and the files that it came from."""

    arm: Arm
    inputs: list[Input]
    notices: list[str]


def _starting_point(arm: Arm, logs: Sequence[Recording], prior: Path | None) -> _StartingPoint:
    if prior is None:
        return _StartingPoint(arm, [description_input(arm)], [])
    reduced, notices = logged_arm(arm, logs)
    assert reduced
    content = read_bytes(prior)
    links, warnings = read_prior(content, prior, reduced)
    effect = "Link parameters that the logs do not determine stay at this estimate, not the URDF's."
    notices += [f"{prior.name}: {remark}" for remark in (effect, *warnings)]
    notify(notices)
    inputs = [description_input(arm), Input("prior", prior.name, hashlib.sha256(content).hexdigest())]
    return _StartingPoint(reduced.with_prior(links), inputs, notices)


def description_input(arm: Arm) -> Input:
    """Return the name and digest of an arm's description, as results list it."""
    return Input("urdf", Path(arm.urdf.source).name, hashlib.sha256(arm.urdf.content).hexdigest())


class _Gains(NamedTuple):
    """The N·m/A of logs that have currents in place of torques."""

    estimated: list[Gain]
    used: list[Gain]
    notices: list[str]
    scales: Mapping[str, float] | None = None  # of torque columns that hold the currents

    def noted_in(self, arm: Arm) -> Arm:
        """The arm with any scales in its setup, by which the model knows to convert later logs."""
        if self.scales is None:
            return arm
        change, log = msgspec.structs.replace, arm.setup.log
        log = change(log, torque=change(log.torque, scale=dict(self.scales)))
        return arm.with_setup(change(arm.setup, log=log)).with_prior(arm.prior)


def _motor_gains(
    arm: Arm, logs: Split, earlier: Model | None, accept: Sequence[str], estimate: bool
) -> tuple[Split, _Gains]:
    """The logs, and gains that are estimated now, or an earlier model's, or none."""
    if earlier and estimate:
        cause = "A model that is continued keeps its own gains."
        raise InputError("--estimate-gains", cause, "Leave it out.", code="bad-argument")
    if earlier:
        return logs, _Gains(earlier._fitted.results.estimated_gains, earlier._fitted.results.used_gains, [])
    if not estimate:
        return logs, _Gains([], [], [])
    if not has_only_efforts(logs.train):
        logs = Split(without_torques(logs.train), without_torques(logs.test), logs.notices)
    gains = gains_from_gravity(arm, logs.train, accept)
    notices = gain_notices(gains, accept)
    if has_only_efforts(logs.train):
        keys = effort_keys(gains, accept)
        lines = "  ".join(setup_lines({"log": keys}))
        cause = "The torque columns are taken for currents, as this model will take those of later logs."
        notices.append(f"{cause} Another fit needs:  {lines}")
        notify(notices[-1:])
        train, test = (
            [with_keys(x, keys) if has_only_efforts([x]) else x for x in own]
            for own in (logs.train, logs.test)
        )
        scales = keys["torque"]["scale"]
        return Split(train, test, logs.notices), _Gains(gains, trusted(gains, accept), notices, scales)
    return logs, _Gains(gains, trusted(gains, accept), notices)


def _prepare_tests(
    arm: Arm, logs: Sequence[Recording], accept: Sequence[str], gains: Sequence[Gain]
) -> Prepared[Arm] | None:
    return prepare_for_test(arm, logs, accept, gains) if logs else None


def _identify(arm: Arm, logs: Sequence[Recording], method: Method) -> FitResult:
    if method.residual == "neural" or method.start_from is not None:
        result = FitResult(*identify_with_network(arm, logs, method))
    elif method.residual == "formula":
        result = FitResult(*identify_with_formulas(arm, logs, method))
    else:
        result = FitResult(*identify(arm, logs, method.seed, method.derivatives, method.accept))
    found = result.fitted.results
    notify([*(str(x) for x in found.findings if x.code in ("logs-differ", "drift")), *found.notices])
    return result
