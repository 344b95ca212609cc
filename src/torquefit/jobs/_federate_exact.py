"""The three jobs of exact federation: make a recipe, summarise a site under it, and merge the sites."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from torquefit.base.errors import DataError, InputError
from torquefit.base.files import check_outputs, write_files
from torquefit.base.progress import notify, printable
from torquefit.federate.exact import (
    ROWS_PER_CYCLE,
    Share,
    SharedRecipe,
    make_recipe,
    make_share,
    merge,
    read_recipe,
    read_share,
)
from torquefit.identify import Excerpt, assess
from torquefit.jobs._fit import OUTPUTS, Outcome
from torquefit.jobs._match import apart, held_out, logged_arm, require_signals
from torquefit.jobs._method import Method
from torquefit.jobs._ready import ready
from torquefit.jobs._screen import accepted, screen
from torquefit.logs import Episodes, Recording, mean_step, recordings
from torquefit.model import Fitted, Input, Model
from torquefit.prepare.checks import guesses
from torquefit.robot import Arm, Robot


def agree(robot: Robot, episodes: Episodes, accept: Sequence[str] = (), seed: int = 0) -> SharedRecipe:
    method = Method(seed)
    arm, logs = _training_logs(robot, episodes)
    return make_recipe(arm, screen(logs, arm, accepted(accept))[0].recordings, method.seed)


def summarise_site(
    robot: Robot, episodes: Episodes, shared: SharedRecipe, accept: Sequence[str] = (), place: str = "recipe"
) -> Share:
    """`place` is what messages call the recipe."""
    arm, logs = _training_logs(robot, episodes)
    recipe = shared.on(arm, place)
    checked, _ = screen(logs, arm, accepted(accept))
    needed = ROWS_PER_CYCLE * recipe.smoothing.band
    for name, samples in checked.excerpts:
        if len(samples.time) > 1 and (rate := 1 / mean_step(samples.time)) < needed:
            cause = f"Its rate is {rate:.3g} Hz, and the recipe's band needs {needed:.3g} Hz."
            raise DataError(name, cause, "Let the site with the slowest logs make the recipe.")
    share, notices = make_share(shared, recipe, checked.recordings)
    notify(notices)
    return share


def write_recipe(
    robot: Robot, episodes: Episodes, output: Path, accept: Sequence[str], seed: int
) -> SharedRecipe:
    inputs = _inputs(robot, episodes)
    check_outputs([output], inputs)
    recipe = agree(robot, episodes, accept, seed)
    write_files({output: recipe.encode()}, inputs)
    return recipe


def write_share(robot: Robot, episodes: Episodes, recipe: Path, output: Path, accept: Sequence[str]) -> Share:
    inputs = [*_inputs(robot, episodes), recipe]
    check_outputs([output], inputs)
    share = summarise_site(robot, episodes, read_recipe(recipe), accept, str(recipe))
    write_files({output: share.encode()}, inputs)
    return share


def write_merged(
    robot: Robot, files: Sequence[Path], output: Path, test: Episodes | None, accept: Sequence[str]
) -> Fitted:
    inputs, accept = [*_inputs(robot, test), *files], accepted(accept)
    check_outputs([output / name for name in OUTPUTS], inputs)
    shares: dict[str, Share] = {}
    for path in files:
        name = printable(str(path))  # A path may hold bytes that JSON cannot.
        if name in shares:
            raise InputError(path, "It is given twice, and would count twice.", "Give each summary once.")
        shares[name] = read_share(path, robot._arm)
    fitted = merge(shares)
    urdf, results = fitted.arm.urdf, fitted.results
    notices = [*fitted.arm.repairs, *results.notices]
    sources = [Input("urdf", urdf.source, hashlib.sha256(urdf.content).hexdigest()), *results.inputs]
    errors = None
    excerpts: list[Excerpt] = []
    if test:
        once = {log.digest: log for log in held_out(list(recordings(test)))}
        logs = ready(Model(fitted), once.values(), accept)
        errors, excerpts, remarks = assess(fitted, logs)
        notices += remarks
        sources += [Input("test", log.name, log.digest) for log in logs]
    notify(notices)
    fitted = replace(
        fitted, results=msgspec.structs.replace(results, test=errors, inputs=sources, notices=notices)
    )
    write_files(Outcome(fitted, excerpts).files(output), inputs)
    return fitted


def _training_logs(robot: Robot, episodes: Episodes) -> tuple[Arm, list[Recording]]:
    """Those that `fit` would use, and the arm as they logged it."""
    given = [log.on(robot._arm, robot._arm.setup) for log in recordings(episodes)]
    logs, notices = apart(given, [log for log in given if log.source.facts.get("role") == "test"])
    notify(notices + guesses(logs))
    arm, notices = logged_arm(robot._arm, logs)
    require_signals(logs, arm)
    notify(notices)
    return arm, logs


def _inputs(robot: Robot, episodes: Episodes | None) -> list[Path]:
    return [
        *robot._inputs,
        *(file for log in (recordings(episodes) if episodes else ()) for file in log.files),
    ]
